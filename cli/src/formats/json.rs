//! Reports as JSON, one to a line, so that several processes can share a log.

use crate::files;
use crate::report::{FORMAT_NAME, Report, VERSION};
use crate::terminal::is_unprintable;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// Room for a million distinct stacks. Reading takes several times a file's size in memory.
const LARGEST_FILE: u64 = 1 << 30;
const FOREIGN: &str = "it is not a hunkgc report; make one with --format json";

pub fn render(report: &Report) -> String {
    escaped(report, is_unprintable) + "\n"
}

/// An object on a line of its own, with the name of its `format` and the version.
pub fn line(format: &str, fields: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Line<'a, T> {
        format: &'a str,
        version: u32,
        #[serde(flatten)]
        fields: T,
    }
    escaped(&Line { format, version: VERSION, fields }, is_unprintable) + "\n"
}

/// JSON with the chosen characters as `\u` escapes. They must be ones that can occur only within strings.
pub fn escaped(value: &impl Serialize, escape: impl Fn(char) -> bool) -> String {
    let json = serde_json::to_string(value).expect("reports have only strings as keys");
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        if escape(c) { out += &format!("\\u{:04x}", c as u32) } else { out.push(c) }
    }
    out
}

/// The reports in a file, of which there is at least one. `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<Report>> {
    let file = files::open_input(path);
    file.map_err(Into::into).and_then(read_from).with_context(|| format!("cannot read the report {}", path.display()))
}

fn read_from(file: File) -> Result<Vec<Report>> {
    files::check_size(&file, LARGEST_FILE)?;
    let mut input = BufReader::new(file);
    // A look at the start saves reading all of a large file of another sort.
    ensure!(files::decode(input.fill_buf()?).trim_start().chars().next().is_none_or(|first| first == '{'), FOREIGN);
    let bytes = files::read_at_most(input, LARGEST_FILE)?;
    let text = files::decode(&bytes);
    ensure!(!text.trim().is_empty(), "it is empty");

    // The version comes first, since a later one may have fields that this one cannot read.
    #[derive(Deserialize)]
    struct Header {
        format: String,
        version: serde_json::Value,
    }
    for header in serde_json::Deserializer::from_str(&text).into_iter::<Header>() {
        match header {
            Err(error) if error.is_eof() => bail!("it is truncated"),
            Err(error) if error.is_syntax() => bail!("it is not valid JSON ({error})"),
            Ok(Header { format, version }) if format == FORMAT_NAME => {
                ensure!(version == VERSION, "it has format version {version}, and this hunkgc reads version {VERSION}");
            }
            _ => bail!(FOREIGN),
        }
    }
    let reports = serde_json::Deserializer::from_str(&text).into_iter();
    reports.map(|report| report.map_err(|error| anyhow!("it is damaged ({error})")).and_then(checked)).collect()
}

fn checked(report: Report) -> Result<Report> {
    let code = &report.code;
    let groups = report.leaks.iter().flat_map(|leak| leak.groups()).chain(&report.live);
    let frames_exist = groups.flat_map(|group| &group.origin.stack).all(|&id| id < code.frames.len());
    let modules_exist = code.frames.iter().filter_map(|frame| frame.module).all(|id| id < code.modules.len());
    ensure!(frames_exist && modules_exist, "it is damaged (it refers to a frame or module that it does not hold)");
    Ok(report)
}
