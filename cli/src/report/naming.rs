//! Turns the addresses in findings into frames.
//!
//! Equal stacks get equal lists of frames, also across findings, so origins can be compared as they are.

use super::{Code, Frame, Module, Origin, base_name, lossy};
use crate::symbols::{Function, Symbols, demangle};
use crate::terminal::hex;
use hunkgc_report_format::{self as raw, Findings, StackId};
use std::collections::HashMap;

pub struct Namer<'a> {
    pub code: Code,
    symbols: &'a mut Symbols,
    modules: HashMap<(Vec<u8>, u64), usize>,
    frames: HashMap<Frame, usize>,
    calls: HashMap<(Option<usize>, u64), Vec<usize>>,
}

impl<'a> Namer<'a> {
    pub fn new(symbols: &'a mut Symbols) -> Self {
        Self { code: Code::default(), symbols, modules: HashMap::new(), frames: HashMap::new(), calls: HashMap::new() }
    }

    pub fn origin(&mut self, findings: &Findings, origin: &raw::Origin) -> Origin {
        Origin {
            stack: origin.stack.map(|id| self.stack(findings, id)).unwrap_or_default(),
            size: origin.stack.is_none().then_some(origin.size),
            type_name: (!origin.type_name.is_empty()).then(|| lossy(&origin.type_name)),
        }
    }

    pub fn stack(&mut self, findings: &Findings, id: StackId) -> Vec<usize> {
        let raw = &findings.stacks[id as usize];
        let allocator = lossy(&raw.allocator);
        let frame =
            |name: &str| Frame { function: Some(demangle(name)), symbol: Some(name.into()), ..Frame::default() };
        let mut stack =
            Vec::from_iter(called_by(&allocator).into_iter().chain([&*allocator]).map(|it| self.intern(frame(it))));
        let first_caller = stack.len();
        for address in &raw.returns {
            // A return address may belong to the next line, or even the next function.
            let call = address.saturating_sub(1);
            stack.extend_from_slice(self.call(module_at(findings, call, raw.epoch), findings.pid, call));
        }
        stack.drain(first_caller..first_caller + self.frames_of_the_crate(&stack[first_caller..]));
        for position in self.startup_position(&stack)..stack.len() {
            stack[position] = self.intern(Frame { startup: true, ..self.code.frames[stack[position]].clone() });
        }
        stack
    }

    /// The symbol that covers an address now, and the distance into it.
    pub fn symbol(&mut self, findings: &Findings, address: u64) -> Option<(String, u64)> {
        self.symbols.symbol(module_at(findings, address, u32::MAX)?, address)
    }

    fn call(&mut self, raw: Option<&raw::Module>, pid: u32, address: u64) -> &[usize] {
        let module = raw.map(|raw| self.module(raw));
        if !self.calls.contains_key(&(module, address)) {
            let functions = match raw {
                Some(raw) => self.symbols.functions(raw, address),
                None => vec![self.symbols.generated(pid, address)],
            };
            let offset = address.wrapping_sub(raw.map_or(0, |raw| raw.bias));
            let frames = Frame { module, offset, address, ..Frame::default() }.named(functions);
            let frames = frames.into_iter().map(|frame| self.intern(frame)).collect();
            self.calls.insert((module, address), frames);
        }
        &self.calls[&(module, address)]
    }

    fn module(&mut self, raw: &raw::Module) -> usize {
        *self.modules.entry((raw.path.clone(), raw.bias)).or_insert_with(|| {
            let module =
                Module { path: lossy(&raw.path), build_id: hex(&raw.build_id), start: raw.start, end: raw.end };
            self.code.modules.push(module);
            self.code.modules.len() - 1
        })
    }

    fn intern(&mut self, frame: Frame) -> usize {
        *self.frames.entry(frame).or_insert_with_key(|frame| {
            self.code.frames.push(frame.clone());
            self.code.frames.len() - 1
        })
    }

    /// How many of the innermost `callers` are the allocator's own, as they are where a Rust program has it as a crate.
    /// Without optimisation, functions of `core` lie among them.
    fn frames_of_the_crate(&self, callers: &[usize]) -> usize {
        let is_in = |id: &usize, prefix| {
            self.code.frames[*id].function.as_ref().is_some_and(|name| name.trim_start_matches('<').starts_with(prefix))
        };
        let inner = callers.iter().take_while(|id| is_in(id, "hunkgc::") || is_in(id, "core::")).count();
        callers[..inner].iter().rposition(|id| is_in(id, "hunkgc::")).map_or(0, |last| last + 1)
    }

    /// Where the frames below `main` or a thread's start routine begin. Stripped programs have no `main` to go by, so
    /// this looks for the C library's own frames, of which a stripped glibc names only `__libc_start_main`.
    fn startup_position(&self, stack: &[usize]) -> usize {
        let starts_program = |id: &usize| {
            self.code.frames[*id]
                .function
                .as_ref()
                .is_some_and(|name| name.trim_start_matches('_').starts_with("libc_start_main"))
        };
        let starts_code = |id: &usize| {
            let frame = &self.code.frames[*id];
            let known = ["__libc_start_call_main", "call_init", "start_thread", "clone", "clone3", "start_context"];
            let is_known = |name: &str| known.iter().any(|k| k.trim_start_matches('_') == name.trim_start_matches('_'));
            self.code
                .module_path(frame)
                .is_some_and(|path| ["libc.so", "ld-musl"].iter().any(|it| base_name(path).starts_with(it)))
                && frame.function.as_deref().is_none_or(is_known)
        };
        let end = stack.iter().rposition(starts_program).unwrap_or(stack.len());
        end - stack[..end].iter().rev().take_while(|id| starts_code(id)).count()
    }
}

impl Frame {
    /// A frame at this place for each of the functions there, which come innermost first.
    pub(super) fn named(&self, functions: Vec<Function>) -> Vec<Frame> {
        let count = functions.len();
        let frame = |(depth, Function { name, symbol, file, line })| Frame {
            function: name,
            symbol,
            file,
            line,
            inlined: depth < count,
            ..*self
        };
        (1..).zip(functions).map(frame).collect()
    }
}

pub fn module_at(findings: &Findings, address: u64, epoch: u32) -> Option<&raw::Module> {
    findings.modules.iter().find(|module| {
        (module.start..module.end).contains(&address)
            && module.loaded <= epoch
            && module.unloaded.is_none_or(|unloaded| epoch < unloaded)
    })
}

/// The function that the C++ runtime's form of this operator would call. A stack shows it too, so that a suppression
/// matches whether the operator is the library's or the runtime's.
fn called_by(allocator: &str) -> Option<&'static str> {
    allocator.starts_with("_Zn").then(|| if allocator.contains("align_val_t") { "aligned_alloc" } else { "malloc" })
}
