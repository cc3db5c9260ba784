//! The options of a check, with LeakSanitizer's merged in below the library's own.

use core::ffi::{c_char, c_int};

use hunkgc_findings::{Format, Options};

use crate::audit::check::{Plan, Reachable};
use crate::options;
use crate::os::arch::weak_symbol;
use crate::os::images;

#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    pub plan: Plan,
    pub detects_leaks: bool,
    pub checks_at_exit: bool,
    pub aborts: bool,
}

/// Calls a function that the program may define, and that returns a string.
fn program_text(function: usize) -> Vec<u8> {
    // SAFETY: LeakSanitizer's interface gives the function this type, and its result is null or a string.
    unsafe {
        let function = core::mem::transmute::<usize, Option<extern "C" fn() -> *const c_char>>(function);
        let text = function.and_then(|function| function().as_ref());
        text.map_or(Vec::new(), |text| core::ffi::CStr::from_ptr(text).to_bytes().into())
    }
}

pub fn is_turned_off() -> bool {
    let function = weak_symbol!("__lsan_is_turned_off");
    // SAFETY: LeakSanitizer's interface gives the function this type.
    let function = unsafe { core::mem::transmute::<usize, Option<extern "C" fn() -> c_int>>(function) };
    function.is_some_and(|function| function() != 0)
}

/// `LSAN_OPTIONS` as it is now.
pub fn lsan_variable() -> Vec<u8> {
    options::variable(c"LSAN_OPTIONS").map_or(Vec::new(), |text| text.to_bytes().into())
}

impl Settings {
    /// `lsan` is the value of `LSAN_OPTIONS`. This calls the program's `__lsan_default_*` functions.
    pub fn gather(lsan: &[u8]) -> Settings {
        let mut settings = Settings::plain();
        settings.options.default_suppressions = program_text(weak_symbol!("__lsan_default_suppressions"));
        let defaults = program_text(weak_symbol!("__lsan_default_options"));
        options::pairs(&defaults)
            .chain(options::pairs(lsan))
            .for_each(|(name, value)| _ = settings.take_lsan(name, value));
        settings
    }

    /// The settings of a process that asked for no check. None of the program's code runs.
    pub fn plain() -> Settings {
        let plan = Plan {
            reachable: Reachable::Nothing,
            shows_contents: true,
            lists_objects: false,
            is_unaligned: false,
            depth: usize::MAX,
        };
        Settings { options: Options::default(), plan, detects_leaks: true, checks_at_exit: true, aborts: false }
    }

    /// Other names, and values that make no sense, change nothing.
    fn take_lsan(&mut self, name: &[u8], value: &[u8]) -> Option<()> {
        let (switch, number) = (options::is_on(value), options::number(value));
        match name {
            b"detect_leaks" => self.detects_leaks = switch?,
            b"leak_check_at_exit" => self.checks_at_exit = switch?,
            b"abort_on_error" => self.aborts = switch?,
            b"exitcode" => self.options.exit_code = number? as u8,
            b"suppressions" => self.options.suppressions = Vec::from_iter((!value.is_empty()).then(|| value.into())),
            b"print_suppressions" => self.options.print_suppressions = switch?,
            b"print_summary" => self.options.print_summary = switch?,
            b"max_leaks" => self.options.max_leaks = number?.try_into().ok()?,
            b"log_path" if matches!(value, b"" | b"stderr" | b"stdout") => self.options.log_path = value.into(),
            b"log_path" => self.options.log_path = [value, b".%p"].concat(),
            b"report_objects" => self.plan.lists_objects = switch?,
            b"use_unaligned" => self.plan.is_unaligned = switch?,
            // It counts the allocator's own frame.
            b"malloc_context_size" => self.plan.depth = number?.saturating_sub(1),
            _ => {}
        }
        Some(())
    }

    /// These settings under the library's own options, which can change at any time.
    pub fn current(&self) -> Settings {
        let mut merged = self.clone();
        let chosen = &mut merged.options;
        (chosen.format, chosen.stacks) = (options::format(), options::stacks());
        chosen.exit_code = options::EXIT_CODE.get().unwrap_or(chosen.exit_code);
        options::LOG_PATH.get().into_iter().for_each(|path| chosen.log_path = path.into());
        chosen.suppressions.extend(options::SUPPRESSIONS.get().map(Vec::from));
        if chosen.format == Format::Json {
            merged.plan.reachable = Reachable::Totals;
        }
        merged
    }
}

/// `argv[0]`.
pub fn program_name() -> Vec<u8> {
    unsafe extern "C" {
        static program_invocation_name: *const c_char;
    }
    // SAFETY: the C library's variable is only read.
    images::text_at(unsafe { program_invocation_name } as usize).collect()
}
