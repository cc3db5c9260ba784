//! The text and the JSON of `hunkgc stats`.

use super::{BOLD, Lines, json};
use crate::report::account::{Account, Row};
use crate::terminal::{count, size};
use std::cmp::Reverse;

/// Of the sorts of page; JSON has all.
const ROWS_SHOWN: usize = 5;

/// One line for each process.
pub fn json(accounts: &[Account]) -> String {
    accounts.iter().map(|account| json::line("hunkgc-stats", account)).collect()
}

pub fn text(accounts: &[Account], colour: bool) -> String {
    let mut out = Lines::new(colour);
    for (position, account) in accounts.iter().enumerate() {
        (position > 0).then(|| out.add(""));
        add_account(&mut out, account);
    }
    if accounts.len() > 1 {
        let sum = |bytes: fn(&Account) -> u64| size(accounts.iter().map(bytes).sum());
        let (resident, proportional) = (sum(|it| it.resident_bytes), sum(|it| it.proportional_bytes));
        let all = format!("{} processes have {resident} resident", accounts.len());
        out.add("");
        out.paint(BOLD, format!("SUMMARY: hunkgc: {all}, or {proportional} with shared pages divided."));
    }
    out.text
}

fn add_account(out: &mut Lines, account: &Account) {
    let Account { pid, program, resident_bytes, .. } = account;
    out.paint(BOLD, format!("=={pid}==hunkgc: {program} has {} resident", size(*resident_bytes)));
    out.add("");
    for part in account.parts() {
        let share = 100.0 * part.bytes as f64 / (*resident_bytes).max(1) as f64;
        out.add(format!("{:>12} {share:>4.0}%  {}", size(part.bytes), part.meaning));
    }
    out.add("");
    for view in account.views().into_iter().filter(|view| view.bytes > 0) {
        out.add(format!("{:>12}        {}", size(view.bytes), view.meaning));
    }
    let mut rows = Vec::from_iter(&account.sizes);
    rows.sort_by_key(|(_, tally)| Reverse(tally.live_bytes + tally.idle_bytes));
    if !rows.is_empty() {
        out.add("");
        out.add(format!("{:>12} {:>12}  The pages that take most", "Live", "Idle"));
    }
    for (row, tally) in rows.into_iter().take(ROWS_SHOWN) {
        let blocks = match row {
            Row::Class(size) => format!("{} of {size} bytes", count(tally.blocks, "block")),
            Row::Mixed => format!("{} in pages of mixed sizes", count(tally.blocks, "block")),
            Row::Large => count(tally.blocks, "large block"),
        };
        out.add(format!("{:>12} {:>12}  {blocks}", size(tally.live_bytes), size(tally.idle_bytes)));
    }
}
