//! A module's functions and variables, by address.
//!
//! An address has a name only if it lies within a symbol's size. In a stripped file, the nearest exported symbol is
//! nearly always another function.

use object::{Object, ObjectSymbol, SymbolKind};

#[derive(Default)]
pub struct SymbolTable(Vec<Symbol>);

pub struct Symbol {
    pub address: u64,
    pub size: u64,
    pub local: bool,
    pub name: String,
}

impl SymbolTable {
    /// The symbols of `files`, and those that are already known.
    pub fn new<'a>(files: impl Iterator<Item = object::File<'a>>, mut symbols: Vec<Symbol>) -> Self {
        for file in files {
            for symbol in file.symbols().chain(file.dynamic_symbols()) {
                let wanted = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data);
                if let Ok(name) = symbol.name()
                    && wanted
                    && !symbol.is_undefined()
                {
                    let name = name.split_once('@').map_or(name, |(name, _version)| name).to_owned();
                    symbols.push(Symbol {
                        address: symbol.address(),
                        size: symbol.size(),
                        local: symbol.is_local(),
                        name,
                    });
                }
            }
        }
        symbols.retain(|symbol| symbol.size > 0);
        // Of several names for one address, keep the one that a programmer would have written.
        symbols.sort_by_key(|s| (s.address, s.local, s.name.starts_with('_'), s.name.len()));
        symbols.dedup_by_key(|symbol| symbol.address);
        Self(symbols)
    }

    /// The addresses of each symbol that is longer than a word, in order.
    pub fn long_spans(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.0.iter().filter(|it| it.size > 8).map(|it| it.address..it.address.saturating_add(it.size))
    }

    /// The name, and the distance from its start.
    pub fn find(&self, address: u64) -> Option<(&str, u64)> {
        let symbol = self.0[..self.0.partition_point(|symbol| symbol.address <= address)].last()?;
        let distance = address - symbol.address;
        (distance < symbol.size).then_some((&symbol.name, distance))
    }
}
