//! The addresses of glibc's private names, none of which the library imports.
//!
//! From 2.34 glibc exports them, and a static link has them in the program. Before that only the file of `libpthread`
//! lists them, where debuggers read them too. They are all found once, as the library is loaded.

use core::sync::atomic::{AtomicBool, Ordering};

use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::os::kernel::auxiliary;
use crate::os::libc::{linked_symbol, neighbours, objects};
use crate::os::{elf, symbol_file};

/// Defines [`Name`]. Where `libpthread` has another spelling, that comes second.
macro_rules! names {
    ($($name:ident = $text:literal $(or $old:literal)?;)*) => {
        #[derive(Clone, Copy)]
        pub enum Name { $($name),* }

        const SPELLINGS: &[&[&str]] = &[$(&[$text $(, $old)?]),*];

        fn linked() -> [Address; SPELLINGS.len()] {
            [$(linked_symbol!($text)),*]
        }
    };
}

names! {
    DescriptorSize = "_thread_db_sizeof_pthread";
    DescriptorLink = "_thread_db_pthread_list";
    DescriptorId = "_thread_db_pthread_tid";
    DescriptorKeys = "_thread_db_pthread_specific";
    KeyTableSize = "_thread_db_sizeof_pthread_key_data_level2";
    ObjectLocalsIndex = "_thread_db_link_map_l_tls_modid";
    ObjectLocalsOffset = "_thread_db_link_map_l_tls_offset";
    LoadersUsedStacks = "_thread_db_rtld_global__dl_stack_used";
    LoadersUserStacks = "_thread_db_rtld_global__dl_stack_user";
    UsedStacks = "_dl_stack_used" or "stack_used";
    UserStacks = "_dl_stack_user" or "__stack_user";
    CachedStacks = "_dl_stack_cache" or "stack_cache";
    StacksLock = "_dl_stack_cache_lock" or "stack_cache_lock";
    ThreadCount = "__nptl_nthreads";
    HasStartedThread = "__pthread_multiple_threads";
    AskStaticLocals = "_dl_get_tls_static_info";
}

static FOUND: [AtomicAddress; SPELLINGS.len()] = [const { AtomicAddress::null() }; _];
static IS_SEARCHED: AtomicBool = AtomicBool::new(false);

impl Name {
    /// Its address, if this glibc has it.
    pub fn address(self) -> Option<Address> {
        find_all();
        self.address_so_far()
    }

    /// Like [`Name::address`], but it starts no search. The loader's first calls of `malloc` are too early for one.
    pub fn address_so_far(self) -> Option<Address> {
        FOUND[self as usize].get().non_null()
    }

    /// The size that a `_thread_db_sizeof_*` symbol gives to debuggers.
    pub fn size(self) -> Option<usize> {
        // SAFETY: such a symbol is a 32-bit number.
        self.address().map(|at| unsafe { at.read::<u32>() } as usize)
    }

    /// The offset of the field that a `_thread_db_*` symbol describes to debuggers.
    pub fn offset(self) -> Option<usize> {
        // SAFETY: such a symbol is the field's size in bits, its count and its offset.
        self.address().map(|at| unsafe { at.read::<[u32; 3]>() }[2] as usize)
    }
}

/// Threads may do this at once: they store the same values.
pub fn find_all() {
    if !IS_SEARCHED.load(Ordering::Acquire) {
        if auxiliary::has_loader() {
            search_objects()
        } else {
            FOUND.iter().zip(linked()).for_each(|(it, at)| it.set(at))
        }
        IS_SEARCHED.store(true, Ordering::Release);
    }
}

#[cold]
fn search_objects() {
    // SAFETY: the library's constructor calls this, so it runs no later than that.
    let named = |name: &[u8]| unsafe { neighbours::all() }.find(|object| object.name() == name);
    for object in [named(b"libc.so.6"), super::loader()].into_iter().flatten() {
        for (found, spellings) in FOUND.iter().zip(SPELLINGS).filter(|(found, _)| found.get().is_null()) {
            object.find(spellings[0]).inspect(|it| found.set(it.address));
        }
    }
    if Name::DescriptorSize.address_so_far().is_none() {
        named(b"libpthread.so.0").inspect(search_file_of);
    }
}

fn search_file_of(object: &elf::Symbols) {
    objects::for_each_library(None, |_, map| {
        if map.dynamic == object.dynamic {
            // SAFETY: this is the loader's record of an object that is never unloaded, and that starts at its bias.
            unsafe { symbol_file::for_each_variable(map.name, Address::new(map.bias), note) };
        }
    });
}

fn note(name: &[u8], address: Address) {
    let is_it = |spellings: &&[&str]| spellings.iter().any(|spelling| spelling.as_bytes() == name);
    SPELLINGS.iter().position(is_it).inspect(|&index| FOUND[index].set(address));
}
