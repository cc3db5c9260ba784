//! Saved reports: any file is refused, or can be written in every format with nothing that would drive a terminal.
#![no_main]

use std::io::{Seek, Write};
use std::os::fd::AsRawFd;

use hunkgc_cli::formats::{Format, Style, html, json, pprof, sarif, saved};
use hunkgc_cli::report::{Baseline, Report};
use hunkgc_cli::suppress::{Suppressions, write};

fn read(bytes: &[u8]) -> anyhow::Result<Vec<Report>> {
    thread_local!(static FILE: std::fs::File = tempfile::tempfile().unwrap());
    FILE.with(|mut file| {
        file.rewind().and_then(|()| file.write_all(bytes)).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
        saved::read_reports(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref())
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(reports) = read(input) else { return };
    let style = Style { colour: false, top: None, summary: true, suppressions: true, words: true };
    for report in &reports {
        for format in [Format::Text, Format::Lsan, Format::Json] {
            assert!(!format.render(report, style).contains(|letter: char| letter.is_control() && letter != '\n'));
        }
        assert_eq!(read(json::render(report).as_bytes()).unwrap(), std::slice::from_ref(report));
        let rules = write::for_report(report, &mut Default::default());
        assert_eq!(Suppressions::default().add_text("written", rules.as_bytes()), [""; 0], "{rules}");
    }
    sarif::render(&reports, "/checkout".as_ref());
    let baseline = Baseline::new(String::new(), &reports);
    for mut report in reports.clone() {
        baseline.hide_known(&mut report);
        assert_eq!(report.leaks, []);
    }
    let mut whole = Report::join(reports.clone());
    html::render(&whole, reports.len());
    pprof::render(&whole);
    whole.subtract(&reports[0]);
});
