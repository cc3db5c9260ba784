//! The options that belong to one heap. Where a heap has no value of its own, that of the process holds.

use super::parse::{Expected, choice, number, off_or, switch, time};
use super::{Setting, complain, shortened};
use crate::base::errno::Errno;
use crate::base::relaxed::Relaxed;
use crate::os::output::say;
use core::sync::atomic::AtomicUsize;

/// When blocks move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Move {
    Auto,
    Always,
    Never,
}

pub struct HeapOptions {
    moves: Setting,
    collect_at_limit: Setting,
    collect_every: AtomicUsize,
    /// In nanoseconds; 0 is off.
    pause: AtomicUsize,
}

const UNSET: usize = usize::MAX;

/// What `HUNKGC_OPTIONS` and `gc_set_option` have set.
pub(super) static DEFAULTS: HeapOptions = HeapOptions::new();

/// The pause that a program has asked for through another interface. It holds if no option says otherwise.
pub static WISHED_PAUSE_NS: AtomicUsize = AtomicUsize::new(0);

impl HeapOptions {
    pub(crate) const fn new() -> HeapOptions {
        HeapOptions {
            moves: Setting::new(),
            collect_at_limit: Setting::new(),
            collect_every: AtomicUsize::new(UNSET),
            pause: AtomicUsize::new(UNSET),
        }
    }

    #[inline]
    pub fn moves(&self) -> Move {
        match self.moves.get().or_else(|| DEFAULTS.moves.get()) {
            Some(1) => Move::Always,
            Some(2) => Move::Never,
            _ => Move::Auto,
        }
    }

    pub fn collects_at_limit(&self) -> bool {
        self.collect_at_limit.get().or_else(|| DEFAULTS.collect_at_limit.get()) == Some(1)
    }

    /// Every Nth chance to collect is taken; 0 is off.
    #[inline]
    pub fn collect_every(&self) -> usize {
        Some(self.collect_every.get()).filter(|&every| every != UNSET).unwrap_or_else(|| super::COLLECT_EVERY.get())
    }

    /// The longest pause to aim for.
    #[inline]
    pub fn pause_ns(&self) -> Option<u64> {
        let set =
            [&self.pause, &DEFAULTS.pause, &WISHED_PAUSE_NS].into_iter().map(Relaxed::get).find(|&it| it != UNSET);
        set.filter(|&ns| ns != 0).map(|ns| ns as u64)
    }

    pub(super) fn set_pause(&self, value: &[u8]) -> Result<(), Expected> {
        let time = off_or(value, |value| Some(time(value)?.min(u64::MAX >> 8) as usize));
        time.map(|ns| self.pause.set(ns)).ok_or(Expected::Form("a time such as 2ms, or off"))
    }

    pub(super) fn set_move(&self, value: &[u8]) -> Result<(), Expected> {
        choice(value, &["auto", "always", "never"]).map(|mode| self.moves.set(mode as u8))
    }

    pub(super) fn set_collect_at_limit(&self, value: &[u8]) -> Result<(), Expected> {
        switch(value).map(|on| self.collect_at_limit.set(on.into()))
    }

    /// Sets one option. A bad name or value gets one line on standard error.
    pub fn set(&self, name: &[u8], value: &[u8], is_private: bool) -> Result<(), Errno> {
        let is = |known: &str| name.eq_ignore_ascii_case(known.as_bytes());
        let outcome = if is("move") {
            self.set_move(value)
        } else if is("pause") {
            self.set_pause(value)
        } else if is("collect_every") {
            period(value).map(|every| self.collect_every.set(every.min(UNSET - 1)))
        } else if is("collect_at_limit") && is_private {
            self.set_collect_at_limit(value)
        } else {
            let (heap, more) = if is_private { ("a private", "collect_at_limit, ") } else { ("the process", "") };
            say!("'{}' is no option of {heap} heap, which has {more}collect_every, move and pause", shortened(name));
            return Err(Errno::INVALID);
        };
        outcome.map_err(|expected| complain(name, value, expected))
    }
}

/// A value of `collect_every`.
pub(super) fn period(value: &[u8]) -> Result<usize, Expected> {
    off_or(value, number).ok_or(Expected::Form("a number such as 100, or off"))
}
