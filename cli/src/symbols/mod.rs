//! From addresses to functions, files and lines.
//!
//! A module's files are opened when an address in it is first asked for, and only if their build id is the one that
//! the process had loaded: no name is better than a wrong one.

mod generated;
mod locate;
mod running;
pub mod stores;
mod table;

use crate::files::path_of;
use crate::memory;
use crate::terminal::say;
use generated::PerfMap;
use hunkgc_report_format::Module;
use locate::Elf;
use running::Mapped;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use table::SymbolTable;

/// One function at an address. There are several where calls were inlined.
#[derive(Default)]
pub struct Function {
    /// Demangled.
    pub name: Option<String>,
    /// As the linker knows it.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Symbols {
    /// Where to look for the process's files, in order.
    roots: Vec<PathBuf>,
    modules: HashMap<(Vec<u8>, Vec<u8>), ModuleSymbols>,
    /// The map of generated code that was last asked for.
    generated: Option<(generated::Version, PerfMap)>,
    /// Whether this is for a saved report, whose files are not expected to be here.
    is_later: bool,
}

struct ModuleSymbols {
    table: SymbolTable,
    dwarf: Option<addr2line::Loader>,
}

impl Symbols {
    /// `root` is where the process has its `/`, which in a container is not ours. For one that still runs it is
    /// `/proc/PID/root`, and then the process is also asked for the modules whose files are gone.
    pub fn under(root: PathBuf) -> Self {
        Self { roots: vec![root, "/".into()], modules: HashMap::new(), generated: None, is_later: false }
    }

    /// For the frames that a saved report has no names for.
    pub fn later() -> Self {
        Self { is_later: true, ..Self::under("/".into()) }
    }

    /// Changes the `root` for modules that have not been asked for yet.
    pub fn set_root(&mut self, root: PathBuf) {
        self.roots[0] = root;
    }

    /// The functions at an address in the process, innermost first. There is always at least one.
    pub fn functions(&mut self, module: &Module, address: u64) -> Vec<Function> {
        let offset = address.wrapping_sub(module.bias);
        let symbols = self.load(module);
        let mut functions = symbols.dwarf.as_ref().map(|dwarf| from_dwarf(dwarf, offset)).unwrap_or_default();
        let mut outermost = functions.pop().unwrap_or_default();
        if let Some((symbol, _)) = symbols.table.find(offset) {
            // Debug data has glibc's internal aliases (`__GI___strdup`), and leaves static C++ functions unqualified.
            if symbol.starts_with("_Z") || outermost.name.as_ref().is_none_or(|name| name.starts_with('_')) {
                outermost.name = Some(demangle(symbol));
            }
            outermost.symbol = Some(symbol.to_owned());
        }
        functions.push(outermost);
        functions
    }

    /// Where the symbols lie in the process that may be variables of several words.
    pub fn variables(&mut self, module: &Module) -> Vec<std::ops::Range<u64>> {
        let spans = self.load(module).table.long_spans();
        spans.map(|span| span.start.wrapping_add(module.bias)..span.end.wrapping_add(module.bias)).collect()
    }

    /// The demangled symbol that covers an address in the process, and the distance into it.
    pub fn symbol(&mut self, module: &Module, address: u64) -> Option<(String, u64)> {
        let (symbol, distance) = self.load(module).table.find(address.wrapping_sub(module.bias))?;
        Some((demangle(symbol), distance))
    }

    /// The function at an address in no module, if the process `pid` has written down its name.
    pub fn generated(&mut self, pid: u32, address: u64) -> Function {
        let Some(version) = generated::Version::find(&self.roots[0], self.process(), pid) else {
            return Function::default();
        };
        self.generated.take_if(|(read, _)| *read != version);
        let (_, map) = self.generated.get_or_insert_with(|| {
            let map = PerfMap::read(&version);
            (version, map)
        });
        Function { name: map.name(address).map(String::from), ..Function::default() }
    }

    /// The process's folder in `/proc`, if it still runs.
    fn process(&self) -> Option<&Path> {
        self.roots[0].parent().filter(|folder| folder.starts_with("/proc"))
    }

    fn load(&mut self, module: &Module) -> &ModuleSymbols {
        let key = (module.path.clone(), module.build_id.clone());
        if !self.modules.contains_key(&key) {
            self.modules.insert(key.clone(), self.read(module));
        }
        &self.modules[&key]
    }

    fn read(&self, module: &Module) -> ModuleSymbols {
        let (path, build_id) = (path_of(&module.path), &module.build_id);
        let mapped = || Mapped::find(self.process().filter(|_| module.unloaded.is_none())?, module);
        let binary = locate::binary(&self.roots, path, build_id, mapped);
        let debug = locate::debug_file(&self.roots, path, build_id, binary.as_ref());
        let mut files = Vec::from_iter(binary.into_iter().chain(debug));
        if !files.iter().any(Elf::has_dwarf) {
            files.extend(stores::find(build_id));
        }
        let mut exports = Vec::new();
        if files.is_empty() && path.is_absolute() && !self.is_later {
            exports = mapped().and_then(|mapped| mapped.exports(module)).unwrap_or_default();
            let names = if exports.is_empty() { "it has no names" } else { "only its exported functions have names" };
            let cure = if build_id.is_empty() { "" } else { "; --debug-dir can name a folder with the old build" };
            say(format_args!("{} is gone or was replaced since it was loaded; {names}{cure}", path.display()));
        }
        let dwarf = files.iter().find(|elf| elf.has_dwarf()).and_then(|elf| {
            let supplement = locate::supplement(&self.roots, elf).map(|elf| elf.path);
            let loader = addr2line::Loader::new_with_sup(&elf.path, supplement);
            loader.inspect_err(|error| error.downcast_ref().into_iter().for_each(memory::give_up_if_short)).ok()
        });
        let packed = files.iter().filter(|_| dwarf.is_none()).find_map(Elf::packed_symbols);
        let packed = packed.as_deref().and_then(|bytes| object::File::parse(bytes).ok());
        ModuleSymbols { table: SymbolTable::new(files.iter().flat_map(Elf::parse).chain(packed), exports), dwarf }
    }
}

fn from_dwarf(dwarf: &addr2line::Loader, offset: u64) -> Vec<Function> {
    let mut functions = Vec::new();
    let Ok(mut frames) = dwarf.find_frames(offset) else { return functions };
    while let Ok(Some(frame)) = frames.next() {
        let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok()).map(String::from);
        functions.push(Function {
            name: symbol.as_deref().map(demangle),
            symbol,
            file: frame.location.as_ref().and_then(|location| location.file).map(String::from),
            line: frame.location.and_then(|location| location.line),
        });
    }
    functions
}

/// The name in the source: demangled, and without the suffix of a compiler's copy (`.part.0`, `.cold`).
pub fn demangle(symbol: &str) -> String {
    if let Some(rust) = addr2line::demangle(symbol, addr2line::gimli::DW_LANG_Rust).filter(|_| is_rust(symbol)) {
        return rust;
    }
    let copy = [".part.", ".isra.", ".constprop.", ".cold", ".lto_priv.", ".llvm."];
    let symbol = &symbol[..copy.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len())];
    // Unguarded, the demangler takes a C function named `f` for the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| addr2line::demangle(symbol, addr2line::gimli::DW_LANG_C_plus_plus));
    cpp.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// Rust's older scheme is C++'s with a hash as the last part.
fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.starts_with("_ZN") && symbol.contains("17h")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_demangled_and_lose_the_suffix_of_a_copy() {
        for (symbol, name) in [
            ("f", "f"),
            ("make_ring.constprop.0.isra.0", "make_ring"),
            ("_Znwm", "operator new(unsigned long)"),
            ("_ZN4shop4Cart3addEPKc.cold", "shop::Cart::add(char const*)"),
            ("_ZN5alloc7raw_vec11finish_grow17h0123456789abcdefE", "alloc::raw_vec::finish_grow"),
            ("_RNvNtCs1234_7mycrate5cache6insert", "mycrate::cache::insert"),
        ] {
            assert_eq!(super::demangle(symbol), name);
        }
    }
}
