//! The options of a check, with LeakSanitizer's merged in below the library's own. Copying them can fail.

use core::ffi::{CStr, c_char, c_int};

use hunkgc_report_format::{Format, Options};

use crate::base::address::{Address, Span};
use crate::base::fallible;
use crate::leaks::search::{CheckOptions, Reachable};
use crate::os::arch::weak_symbol;
use crate::os::libc::environment;
use crate::runtime::options::{self, parse};

pub struct Settings {
    pub options: Options,
    pub check: CheckOptions,
    pub detects_leaks: bool,
    pub checks_at_exit: bool,
    pub aborts: bool,
}

/// Calls a function that the program may define.
///
/// # Safety
/// It must be null, or take nothing and return null or a string.
unsafe fn program_text(function: Address) -> Option<Vec<u8>> {
    // SAFETY: the caller vouches for the function.
    unsafe {
        let function = core::mem::transmute::<Address, Option<extern "C" fn() -> *const c_char>>(function);
        let text = function.map(|function| function()).filter(|text| !text.is_null());
        fallible::try_copy(text.map_or(b"", |text| CStr::from_ptr(text).to_bytes()))
    }
}

pub fn is_turned_off() -> bool {
    let function = weak_symbol!("__lsan_is_turned_off");
    // SAFETY: LeakSanitizer's interface gives the function this type.
    let function = unsafe { core::mem::transmute::<Address, Option<extern "C" fn() -> c_int>>(function) };
    function.is_some_and(|function| function() != 0)
}

/// An environment variable as it is now, or else nothing at all.
pub fn variable(name: &CStr) -> &'static [u8] {
    environment::variable(name).map_or(b"", CStr::to_bytes)
}

impl Settings {
    /// `lsan` is the value of `LSAN_OPTIONS`. This calls the program's `__lsan_default_*` functions.
    pub fn gather(lsan: &[u8]) -> Option<Settings> {
        let mut settings = Settings::plain();
        let hooks = [weak_symbol!("__lsan_default_suppressions"), weak_symbol!("__lsan_default_options")];
        // SAFETY: LeakSanitizer's interface gives both functions that type.
        let [suppressions, defaults] = hooks.map(|hook| unsafe { program_text(hook) });
        let defaults = defaults?;
        settings.options.default_suppressions = suppressions?;
        for (name, value) in parse::pairs(&defaults).chain(parse::pairs(lsan)) {
            let chosen = &mut settings.options;
            match name {
                b"suppressions" if value.is_empty() => chosen.suppressions.clear(),
                b"suppressions" => chosen.suppressions = fallible::try_collect([fallible::try_copy(value)?])?,
                b"log_path" if matches!(value, b"" | b"stderr" | b"stdout") => {
                    chosen.log_path = fallible::try_copy(value)?
                }
                b"log_path" => chosen.log_path = fallible::try_concat(&[value, b".%p"])?,
                _ => _ = settings.take_number(name, value),
            }
        }
        Some(settings)
    }

    /// The settings of a process that asked for no check. None of the program's code runs.
    pub fn plain() -> Settings {
        let check = CheckOptions {
            reachable: Reachable::Nothing,
            shows_contents: true,
            lists_objects: false,
            is_unaligned: false,
            depth: usize::MAX,
            kernel_words: Span::EMPTY,
        };
        Settings { options: Options::default(), check, detects_leaks: true, checks_at_exit: true, aborts: false }
    }

    /// Takes one of LeakSanitizer's switches or numbers. Other names, and values that make no sense, change nothing.
    fn take_number(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        let (switch, number) = (parse::is_on(value), parse::number(value));
        match name {
            b"detect_leaks" => self.detects_leaks = switch?,
            b"leak_check_at_exit" => self.checks_at_exit = switch?,
            b"abort_on_error" => self.aborts = switch?,
            b"exitcode" => self.options.exit_code = number? as u8,
            b"print_suppressions" => self.options.print_suppressions = switch?,
            b"print_summary" => self.options.print_summary = switch?,
            b"max_leaks" => self.options.max_leaks = number?.try_into().ok()?,
            b"report_objects" => self.check.lists_objects = switch?,
            b"use_unaligned" => self.check.is_unaligned = switch?,
            // It counts the allocator's own frame.
            b"malloc_context_size" => self.check.depth = number?.saturating_sub(1),
            _ => {}
        }
        Some(())
    }

    /// These settings under the library's own options, which can change at any time.
    pub fn current(&self) -> Option<Settings> {
        let (lsan, mut suppressions) = (&self.options, Vec::new());
        for path in lsan.suppressions.iter().map(Vec::as_slice).chain(options::SUPPRESSIONS.get()) {
            fallible::try_push(&mut suppressions, fallible::try_copy(path)?)?;
        }
        let options = Options {
            format: options::format(),
            stacks: options::stacks(),
            exit_code: options::EXIT_CODE.get().unwrap_or(lsan.exit_code),
            log_path: fallible::try_copy(options::LOG_PATH.get().unwrap_or(&lsan.log_path))?,
            suppressions,
            default_suppressions: fallible::try_copy(&lsan.default_suppressions)?,
            ..*lsan
        };
        let reachable = if options.format == Format::Json { Reachable::Totals } else { self.check.reachable };
        Some(Settings { options, check: CheckOptions { reachable, ..self.check }, ..*self })
    }
}
