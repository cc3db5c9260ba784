//! Reports and profiles as JSON, one to a line, so that several processes can share a log.

use super::saved::Saved;
use crate::files;
use crate::report::profile::{self, Profile};
use crate::report::{Code, FORMAT_NAME, Report, VERSION};
use crate::terminal::is_unprintable;
use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Read};

/// Room for a million distinct stacks. Reading takes several times a file's size in memory.
pub(super) const LARGEST_FILE: u64 = 1 << 30;
const FOREIGN: &str = "it is not a hunkgc report or profile; make one with --format json or --profile";

pub fn render(report: &impl Serialize) -> String {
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

pub(super) fn read_from(input: impl Read) -> Result<Saved> {
    let mut input = BufReader::new(input);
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
    let mut is_profile = false;
    for header in serde_json::Deserializer::from_str(&text).into_iter::<Header>() {
        match header {
            Err(error) if error.is_eof() => bail!("it is truncated"),
            Err(error) if error.is_syntax() => bail!("it is not valid JSON ({error})"),
            Ok(Header { format, version }) if format == FORMAT_NAME || format == profile::FORMAT_NAME => {
                is_profile |= format == profile::FORMAT_NAME;
                ensure!(version == VERSION, "it has format version {version}, and this hunkgc reads version {VERSION}");
            }
            _ => bail!(FOREIGN),
        }
    }
    let damaged = |error| anyhow!("it is damaged ({error})");
    if is_profile {
        let profile: Profile = serde_json::from_str(&text).map_err(damaged)?;
        check(&profile.code, profile.sites.iter().flat_map(|site| &site.stack))?;
        return Ok(Saved::Profile(profile.into()));
    }
    let reports = serde_json::Deserializer::from_str(&text).into_iter();
    reports.map(|report| report.map_err(damaged).and_then(checked)).collect::<Result<_>>().map(Saved::Reports)
}

fn checked(report: Report) -> Result<Report> {
    let groups = report.leaks.iter().flat_map(|leak| leak.groups()).chain(&report.live);
    check(&report.code, groups.flat_map(|group| &group.origin.stack)).map(|()| report)
}

fn check<'a>(code: &Code, mut used_frames: impl Iterator<Item = &'a usize>) -> Result<()> {
    let frames_exist = used_frames.all(|&id| id < code.frames.len());
    let modules_exist = code.frames.iter().filter_map(|frame| frame.module).all(|id| id < code.modules.len());
    ensure!(frames_exist && modules_exist, "it is damaged (it refers to a frame or module that it does not hold)");
    Ok(())
}
