//! A heap profile as text, for people.

use super::{BLUE, BOLD, DIM, Lines};
use crate::report::profile::{Estimated, Profile, Site, State};
use crate::terminal::{count, size};
use std::cmp::Reverse;
use std::time::{Duration, UNIX_EPOCH};

pub const SITES_SHOWN: usize = 10;
/// Of a stack. The other formats have them all.
const FRAMES_SHOWN: usize = 16;

pub fn render(profile: &Profile, top: usize, colour: bool) -> String {
    let mut out = Lines::new(colour);
    let title = if profile.difference { "change in the heap profile" } else { "heap profile" };
    out.paint(BOLD, format!("=={}==hunkgc: {title} of {}", profile.pid, profile.program));
    about(profile).iter().for_each(|sentence| out.add(sentence));
    out.add("");
    add_totals(&mut out, profile);
    let holders = Vec::from_iter(profile.sites.iter().filter(|site| site.figures.held() > 0));
    holders.iter().take(top).for_each(|site| add_holder(&mut out, profile, site));
    if let Some(more @ 1..) = holders.len().checked_sub(top) {
        out.add(format!("Omitting {}; --top shows them.", count(more as u64, "smaller stack")));
        out.add("");
    }
    let mut busiest = Vec::from_iter(profile.sites.iter().filter(|site| site.figures.allocated.bytes != 0));
    busiest.sort_by_key(|site| Reverse(site.figures.allocated.bytes.unsigned_abs()));
    out.paint(BOLD, if busiest.is_empty() { "No allocation was sampled." } else { "Most was allocated from:" });
    for site in busiest.iter().take(top) {
        out.add(format!("  {:>11}  {}", bytes(profile, site.figures.allocated), with_callers(profile, site)));
    }
    out.text
}

/// What a reader should know before the figures.
pub fn about(profile: &Profile) -> Vec<String> {
    // The calendar of the formatter ends with the year 9999.
    let start = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(profile.time.min(1 << 37)));
    let length = elapsed(profile.timeline.last().map_or(0, |moment| moment.microseconds));
    let state = match profile.state {
        State::Running => "The process is running.",
        State::Exited => "The process has exited.",
        State::Closed => "The profile was then turned off, or moved to another file.",
        State::Ended => "The process ended without calling exit: it may have been killed, or have crashed.",
    };
    let accuracy = match profile.rate {
        1 => "Every block was recorded.".into(),
        rate => format!("The figures are estimates, from a sample for every {} allocated.", size(rate)),
    };
    let partial = profile.partial.then(|| "The file is truncated or damaged, so some stacks are missing.".into());
    [format!("It began at {start} and covers {length}. {state}"), accuracy].into_iter().chain(partial).collect()
}

fn add_totals(out: &mut Lines, profile: &Profile) {
    let (peak, last) = (profile.peak_moment(), profile.timeline.last());
    let now = if profile.state == State::Running { "Live now:" } else { "Live at the end:" };
    let totals = &profile.totals;
    for (label, total, moment) in [
        ("Live at the peak:", totals.peak, peak),
        (now, totals.live, last),
        ("Allocated in all:", totals.allocated, None),
    ] {
        let context = moment.filter(|_| !profile.difference).map(|moment| {
            format!(", after {}, in a heap of {}", elapsed(moment.microseconds), size(moment.committed_bytes))
        });
        out.add(format!("{label:<17} {}{}", amount(profile, total), context.unwrap_or_default()));
    }
    out.add("");
}

fn add_holder(out: &mut Lines, profile: &Profile, site: &Site) {
    let (figures, whole) = (&site.figures, profile.totals.peak.bytes);
    let share = (whole > 0 && !profile.difference)
        .then(|| format!(" ({:.0}%)", 100.0 * figures.peak.bytes as f64 / whole as f64));
    let (peak, live) = (bytes(profile, figures.peak) + &share.unwrap_or_default(), amount(profile, figures.live));
    out.paint(BLUE, format!("{peak} at the peak, and {live} live, allocated from:"));
    let mut frames = profile.code.own_frames(&site.stack);
    for (depth, frame) in frames.by_ref().take(FRAMES_SHOWN).enumerate() {
        out.add(format!("    #{depth} {}", profile.code.describe(frame)));
    }
    if let more @ 1.. = frames.count() {
        out.paint(DIM, format!("    and {}", count(more as u64, "more frame")));
    }
    if site.stack.is_empty() {
        out.add(format!("    {}", site.site));
    }
    out.add("");
}

/// The site and its next callers, which tell the stacks of one site apart.
fn with_callers(profile: &Profile, site: &Site) -> String {
    const CALLERS: usize = 2;
    let (code, own) = (&profile.code, profile.code.site_frame(&site.stack));
    let callers = code.own_frames(&site.stack).skip_while(|&frame| Some(frame) != own).skip(1).take(CALLERS);
    callers.fold(site.site.clone(), |text, frame| format!("{text} < {}", code.describe(frame)))
}

fn sign(profile: &Profile, number: i64) -> &'static str {
    match number {
        ..=-1 => "-",
        1.. if profile.difference => "+",
        _ => "",
    }
}

fn bytes(profile: &Profile, figure: Estimated) -> String {
    format!("{}{}", sign(profile, figure.bytes), size(figure.bytes.unsigned_abs()))
}

fn amount(profile: &Profile, figure: Estimated) -> String {
    let blocks = count(figure.blocks.unsigned_abs(), "block");
    format!("{} in {}{blocks}", bytes(profile, figure), sign(profile, figure.blocks))
}

fn elapsed(microseconds: u64) -> String {
    match Duration::from_micros(microseconds) {
        time if time.as_secs() < 60 => format!("{:.3}s", time.as_secs_f64()),
        time => humantime::format_duration(Duration::from_secs(time.as_secs())).to_string(),
    }
}
