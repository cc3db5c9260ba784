//! Handing findings and profiles to the `hunkgc` command, as `hunkgc_report_format::delivery` describes.

use core::ffi::CStr;

use hunkgc_report_format::delivery::{COMMAND_PATH, Ending, PPROF_SUBCOMMAND, SUBCOMMAND, Verdict};
use hunkgc_report_format::{Findings, Format, Module, Occasion};

use super::{plain, session, settings};
use crate::base::errno::Errno;
use crate::base::fallible;
use crate::base::text::until_nul;
use crate::leaks::profile;
use crate::leaks::record::trie;
use crate::os::kernel::socket::Socket;
use crate::os::kernel::{auxiliary, file};
use crate::os::libc::environment;
use crate::os::output::say;
use crate::runtime::helper::Helper;

/// What the command needs to find debug data and to choose colours. It must not get the library itself.
const PASSED_ON: [&CStr; 6] = [c"TERM", c"NO_COLOR", c"PATH", c"HOME", c"XDG_CACHE_HOME", c"DEBUGINFOD_CACHE_PATH"];

/// Has `findings` reported by whoever can, unless memory is short. `standard_error` is where messages go.
pub fn report(findings: &Findings, standard_error: i32) -> Option<Verdict> {
    let mut answer = [0; Verdict::SIZE];
    let verdict = |len, answer| (len == Verdict::SIZE).then(|| Verdict::decode(answer)).flatten();
    if session::run().is_some() {
        let question = findings.encode()?;
        let len = connect().map_or(0, |socket| socket.ask(&question, &mut answer));
        if let Some(verdict) = verdict(len, answer) {
            return Some(verdict);
        }
    }
    if findings.occasion == Occasion::TurnedOff
        || (findings.leaks.is_empty() && findings.options.format != Format::Json)
    {
        return Some(Verdict { leaked_blocks: 0, ending: Ending::Unchanged });
    }
    let len = ask_command(SUBCOMMAND, findings, standard_error, &mut answer)?;
    verdict(len, answer).or_else(|| plain::report(findings, standard_error))
}

/// Connects to `hunkgc run` by the first way that is left.
pub fn connect() -> Option<Socket> {
    let name = session::run()?.socket.as_bytes();
    (Socket::connect_to_name(name).ok())
        .or_else(|| Socket::connect_through(session::relay()?).ok())
        .or_else(|| Socket::connect_to_file(name).ok())
}

/// Runs a hidden subcommand on `findings`, and returns how many bytes it answered, unless memory is short.
pub fn ask_command(subcommand: &str, findings: &Findings, standard_error: i32, answer: &mut [u8]) -> Option<usize> {
    run_command(subcommand, &findings.encode()?, &findings.modules, standard_error, answer)
}

/// Has the command write the heap profile to `path`, as pprof.
pub fn write_profile(path: &CStr) -> Result<(), Errno> {
    let (profile, mut answer) = (profile::copy()?, [0; size_of::<i32>()]);
    let question = fallible::try_concat(&[path.to_bytes_with_nul(), &profile]);
    let ask = |(question, modules): (Vec<u8>, Vec<Module>)| {
        run_command(PPROF_SUBCOMMAND, &question, &modules, libc::STDERR_FILENO, &mut answer)
    };
    if question.zip(trie::modules()).and_then(ask).ok_or(Errno::NO_MEMORY)? < answer.len() {
        say!("cannot write the profile as pprof without the hunkgc command; put it on the PATH");
        return Err(Errno(libc::ENOSYS));
    }
    match i32::from_ne_bytes(answer) {
        0 => Ok(()),
        error => Err(Errno(error)),
    }
}

fn run_command(
    subcommand: &str,
    question: &[u8],
    modules: &[Module],
    standard_error: i32,
    answer: &mut [u8],
) -> Option<usize> {
    let mut candidates = places(modules).map(|parts| fallible::try_concat(&parts));
    let Some(command) = candidates.find(|path| path.as_deref().is_none_or(|path| file::is_executable(until_nul(path))))
    else {
        return Some(0);
    };
    let (command, subcommand) = (command?, fallible::try_concat(&[subcommand.as_bytes(), b"\0"])?);
    let mut variables = Vec::new();
    for name in PASSED_ON {
        let Some(value) = environment::variable(name) else { continue };
        fallible::try_push(&mut variables, fallible::try_concat(&[name.to_bytes(), b"=", value.to_bytes_with_nul()])?)?;
    }
    let environment = fallible::try_collect(variables.iter().map(|variable| until_nul(variable)))?;
    Helper { arguments: [until_nul(&command), until_nul(&subcommand)], environment: &environment, standard_error }
        .ask(question, answer)
}

/// The paths that the command may have, in parts and with a NUL: beside the library, also from a folder such as
/// `lib/x86_64-linux-gnu`, and then on the `PATH`. A set-user-ID program has none.
fn places(modules: &[Module]) -> impl Iterator<Item = [&[u8]; 4]> {
    let here = connect as *const () as u64;
    let library = modules.iter().find(|it| it.unloaded.is_none() && (it.start..it.end).contains(&here));
    let beside = library.into_iter().flat_map(|library| {
        let folder = &library.path[..library.path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
        [&b"/"[..], b"/../"].map(|step| [folder, step, COMMAND_PATH.as_bytes(), b"\0"])
    });
    let folders = settings::variable(c"PATH").split(|&byte| byte == b':').filter(|folder| folder.starts_with(b"/"));
    let is_trusted = !auxiliary::is_privileged();
    beside.chain(folders.map(|folder| [folder, b"/", b"hunkgc", b"\0"])).filter(move |_| is_trusted)
}
