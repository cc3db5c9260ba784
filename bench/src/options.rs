//! The command line.

use crate::contestant::PEERS;
use crate::suites::{SUITES, Suite};
use crate::{Result, paths};

pub const USUAL_ROUNDS: usize = 5;

pub struct Options {
    pub suites: Vec<&'static Suite>,
    /// Empty means every workload.
    pub only: Vec<String>,
    /// `None` leaves the choice to each suite.
    pub peers: Option<Vec<String>>,
    pub libraries: Vec<String>,
    /// `None` leaves the choice to each suite.
    pub rounds: Option<usize>,
    pub alone: bool,
    pub control: bool,
    pub core: Option<usize>,
}

pub fn usage() -> String {
    let suites: String = SUITES.iter().map(|suite| format!("  {:<16} {}\n", suite.name, suite.summary)).collect();
    format!(
        "Usage: make bench BENCH=\"[SUITE]... [OPTION]...\"

Suites (default: all):
{suites}
Options:
  --only A,B       Run only these workloads, named as in the tables
  --peers A,B      Allocators to run beside: {}
  --library PATH   A build of hunkgc (default: {}); with two, the run ends with
                   the rows in which the second is worse
  --rounds N       Runs of each contestant, of which the median counts (default: {USUAL_ROUNDS}; footprint: 1)
  --alone          Run all contestants one at a time, and compare wall time
  --no-control     Do not run the baseline a second time
  --core N         The core for single-threaded workloads (default: the last)
",
        peer_names().join(", "),
        paths::LIBRARY
    )
}

fn peer_names() -> Vec<&'static str> {
    PEERS.iter().map(|peer| peer.name).collect()
}

fn list(value: &str) -> Vec<String> {
    value.split(',').map(String::from).collect()
}

fn number(option: &str, value: &str, least: usize) -> Result<usize> {
    let parsed = value.parse().ok().filter(|&number| number >= least);
    parsed.ok_or_else(|| format!("{option} takes a number from {least} up, not '{value}'").into())
}

impl Options {
    pub fn parse(arguments: &[&str]) -> Result<Self> {
        let mut options = Self {
            suites: Vec::new(),
            only: Vec::new(),
            peers: None,
            libraries: Vec::new(),
            rounds: None,
            alone: false,
            control: true,
            core: None,
        };
        let mut arguments = arguments.iter().copied();
        while let Some(argument) = arguments.next() {
            let mut value = || arguments.next().ok_or_else(|| format!("{argument} needs a value"));
            match argument {
                "--only" => options.only.extend(list(value()?)),
                "--peers" => options.peers = Some(list(value()?)),
                "--library" => options.libraries.push(value()?.into()),
                "--rounds" => options.rounds = Some(number(argument, value()?, 1)?),
                "--core" => options.core = Some(number(argument, value()?, 0)?),
                "--alone" => options.alone = true,
                "--no-control" => options.control = false,
                name => match SUITES.iter().find(|suite| suite.name == name) {
                    Some(suite) => options.suites.push(suite),
                    None => return Err(format!("'{name}' is no suite or option; see --help").into()),
                },
            }
        }
        if let Some(unknown) = options.peers.iter().flatten().find(|name| !peer_names().contains(&name.as_str())) {
            return Err(format!("'{unknown}' is no peer; choose from {}", peer_names().join(", ")).into());
        }
        if options.suites.is_empty() {
            options.suites.extend(SUITES);
        }
        if options.libraries.is_empty() {
            options.libraries.push(paths::LIBRARY.into());
        }
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_and_libraries_are_read() {
        let options = Options::parse(&["malloc", "--only", "lifo,lua", "--library", "a", "--library", "b"]).unwrap();
        assert_eq!(options.suites.len(), 1);
        assert_eq!(options.only, ["lifo", "lua"]);
        assert_eq!(options.libraries, ["a", "b"]);
    }

    #[test]
    fn mistakes_are_refused() {
        for arguments in [&["maloc"][..], &["--rounds", "0"], &["--rounds"], &["--peers", "dlmalloc"]] {
            assert!(Options::parse(arguments).is_err(), "{arguments:?}");
        }
    }
}
