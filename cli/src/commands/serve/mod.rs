//! `hunkgc serve`: heap profiles and metrics over HTTP. [`http`] speaks the protocol, and [`sources`] makes the answers.

mod http;
mod sources;

use super::targets::{TargetOptions, Targets};
use crate::terminal::say;
use anyhow::{Context, Result};
use sources::Sources;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

/// Serve heap profiles and metrics over HTTP, for pprof, profiling servers and Prometheus
///
/// /debug/pprof/heap is the sum of the heap profiles, or with ?pid=N that of one process. /metrics has the figures of
/// `hunkgc stats` and each profile's totals. Every request reads them anew, and no process is stopped or changed. There
/// is no authentication.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").args(["pid", "profiles"]).required(true))]
#[command(mut_arg("pid", |pid| pid.required(false)), mut_arg("children", |children| children.conflicts_with("profiles")))]
pub struct Arguments {
    #[command(flatten)]
    targets: Option<TargetOptions>,
    /// Profiles to serve in place of a process. That needs no right to trace, and outlasts a restart
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    /// The address and port; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:6060")]
    listen: SocketAddr,
}

pub fn execute(arguments: Arguments) -> Result<u8> {
    let mut sources = Sources::new(arguments.targets.as_ref().map(Targets::new).transpose()?, arguments.profiles)?;
    let listener = TcpListener::bind(arguments.listen);
    let listener =
        listener.with_context(|| format!("cannot listen on {}; --listen names another", arguments.listen))?;
    let address = listener.local_addr()?;
    say(format_args!("serving http://{address}/metrics and http://{address}/debug/pprof/heap"));
    http::serve(listener, move |path, query| sources.answer(path, query))
}
