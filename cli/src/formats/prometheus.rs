//! Metrics in Prometheus's text format, version 0.0.4.
//!
//! Every sample has the labels `pid` and `program`. The samples of one metric stay together, as the format asks.

use crate::report::account::Account;
use crate::terminal::clean;
use hunkgc_report_format::profile::{Profile, SiteFigures};
use std::collections::BTreeMap;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The lines of each metric, by its name.
#[derive(Default)]
pub struct Metrics(BTreeMap<String, String>);

impl Metrics {
    /// A `name` that ends in `_total` is a counter's. A process is its id and its program.
    pub fn add(&mut self, name: &str, help: &str, (pid, program): (u32, &str), value: u64) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let heading = || format!("# HELP hunkgc_{name} {help}.\n# TYPE hunkgc_{name} {kind}\n");
        let program = clean(program).replace('\\', r"\\").replace('"', "\\\"");
        *self.0.entry(name.into()).or_insert_with(heading) +=
            &format!("hunkgc_{name}{{pid=\"{pid}\",program=\"{program}\"}} {value}\n");
    }

    pub fn add_account(&mut self, account: &Account) {
        let process = (account.pid, account.program.as_str());
        self.add("resident_bytes", "Resident bytes in all", process, account.resident_bytes);
        self.add("allocated_blocks", "Live blocks", process, account.allocated_blocks);
        for (figures, start) in [(&account.parts()[..], "Resident bytes of"), (&account.views(), "Bytes")] {
            for figure in figures {
                self.add(
                    &format!("{}_bytes", figure.name),
                    &format!("{start} {}", figure.meaning),
                    process,
                    figure.bytes,
                );
            }
        }
    }

    pub fn add_profile(&mut self, process: (u32, &str), profile: &Profile) {
        let sum = |bytes: fn(&SiteFigures) -> u64| profile.sites.iter().map(bytes).fold(0, u64::saturating_add);
        for (name, help, bytes) in [
            ("profile_live_bytes", "The profile's estimate of live bytes", sum(|it| it.live.bytes)),
            ("profile_peak_bytes", "The profile's estimate of live bytes at the peak", sum(|it| it.at_peak.bytes)),
            (
                "profile_allocated_bytes_total",
                "The profile's estimate of bytes allocated",
                sum(|it| it.allocated.bytes),
            ),
        ] {
            self.add(name, help, process, bytes);
        }
    }

    pub fn render(self) -> String {
        self.0.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_cannot_end_its_string_or_its_line() {
        let mut metrics = super::Metrics::default();
        metrics.add("up", "Up", (7, "a\"} 1\nb\\"), 1);
        metrics.add("bytes_total", "Bytes", (7, "c"), 2);
        metrics.add("up", "Up", (8, "c"), 0);
        let expected = r#"# HELP hunkgc_bytes_total Bytes.
# TYPE hunkgc_bytes_total counter
hunkgc_bytes_total{pid="7",program="c"} 2
# HELP hunkgc_up Up.
# TYPE hunkgc_up gauge
hunkgc_up{pid="7",program="a\"} 1\\nb\\"} 1
hunkgc_up{pid="8",program="c"} 0
"#;
        assert_eq!(metrics.render(), expected);
    }
}
