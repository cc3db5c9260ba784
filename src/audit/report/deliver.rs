//! Handing findings to the `hunkgc` command, as `hunkgc_findings::delivery` describes.

use std::ffi::{CStr, CString};

use hunkgc_findings::delivery::{COMMAND_PATH, Ending, SUBCOMMAND, Verdict};
use hunkgc_findings::{Findings, Format, Occasion};

use super::plain;
use super::session::Session;
use crate::options;
use crate::os::child::{Helper, Socket};
use crate::os::sys::call;

/// What the command needs to find debug data and to choose colours. It must not get the library itself.
const PASSED_ON: [&str; 3] = ["TERM", "NO_COLOR", "PATH"];

/// Has `findings` reported, by whoever can. `standard_error` is where messages go.
pub fn report(findings: &Findings, standard_error: i32) -> Verdict {
    let verdict = |ask: &dyn Fn(&mut [u8]) -> usize| {
        let mut answer = [0; Verdict::SIZE];
        (ask(&mut answer) == answer.len()).then(|| Verdict::decode(answer)).flatten()
    };
    let socket = Session::get().and_then(Session::run).and_then(|run| Socket::connect(run.socket.as_bytes()).ok());
    if let Some(verdict) = socket.and_then(|socket| verdict(&|answer| socket.ask(&findings.encode(), answer))) {
        return verdict;
    }
    if findings.occasion == Occasion::TurnedOff
        || (findings.leaks.is_empty() && findings.options.format != Format::Json)
    {
        return Verdict { leaked_blocks: 0, ending: Ending::Unchanged };
    }
    verdict(&|answer| ask_command(SUBCOMMAND, findings, standard_error, answer))
        .unwrap_or_else(|| plain::report(findings, standard_error))
}

/// Runs a hidden subcommand on `findings`, and returns how many bytes it answered.
pub fn ask_command(subcommand: &str, findings: &Findings, standard_error: i32, answer: &mut [u8]) -> usize {
    let (Some(command), Ok(subcommand)) = (command(findings), CString::new(subcommand)) else { return 0 };
    let variable = |name: &str| {
        let value = options::variable(&CString::new(name).ok()?)?;
        CString::new([name.as_bytes(), value.to_bytes()].join(&b'=')).ok()
    };
    let variables = Vec::from_iter(PASSED_ON.into_iter().filter_map(variable));
    let environment = Vec::from_iter(variables.iter().map(CString::as_c_str));
    Helper { arguments: [&command, &subcommand], environment: &environment, standard_error }
        .ask(&findings.encode(), answer)
}

fn is_executable(path: &CStr) -> bool {
    // SAFETY: the path ends in NUL.
    unsafe { call(libc::SYS_faccessat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, libc::X_OK as usize]) }.is_ok()
}

/// The command beside the library, also from a folder such as `lib/x86_64-linux-gnu`, or else on the `PATH`.
fn command(findings: &Findings) -> Option<CString> {
    // SAFETY: reads the auxiliary vector.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None;
    }
    let here = command as fn(_) -> _ as usize as u64;
    let library = findings
        .modules
        .iter()
        .find(|module| module.unloaded.is_none() && (module.start..module.end).contains(&here))?;
    let folder = &library.path[..library.path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
    let beside = [&b"/"[..], b"/../"].map(|step| [folder, step, COMMAND_PATH.as_bytes()].concat());
    let path = options::variable(c"PATH").map_or(&b""[..], CStr::to_bytes).split(|&byte| byte == b':');
    let on_path = path.filter(|folder| folder.starts_with(b"/")).map(|folder| [folder, b"/hunkgc"].concat());
    beside.into_iter().chain(on_path).filter_map(|path| CString::new(path).ok()).find(|path| is_executable(path))
}
