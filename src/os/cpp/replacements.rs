//! Where each of the library's operators has to send its calls, so that a program's own functions stay in force.
//!
//! The routes are those that the program would have without this library. The standard operators call simpler ones and
//! in the end the C allocator, and a program may define any of these. A library that the loader searches after this one
//! may define operators too. Those count, unless it is the C++ runtime or another allocator, which this library replaces.
//!
//! The routes are settled once, by the library's constructor or by an earlier call of an operator. In a program that
//! starts with no C++ runtime they wait for the first call: the plugin that brings the runtime may bring operators too,
//! and the runtime would be bound to those.

use core::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use super::{ALIGNED, DELETE, Function, Operator, can_throw};
use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::os::elf::Symbols;
use crate::os::libc::neighbours;
use crate::os::libc::objects::{self, Object};

#[derive(Clone, Copy)]
pub enum Route {
    /// To the heap.
    Direct,
    /// To the program's definition of this operator.
    Operator(Operator, Function),
    /// To the program's `malloc`, `aligned_alloc` or `free`.
    Allocator(Function),
}

/// A [`Route`] that threads share.
struct StoredRoute {
    function: AtomicAddress,
    /// The operator's flags, or [`ALLOCATOR`].
    callee: AtomicU8,
}

const ALLOCATOR: u8 = u8::MAX;

static ROUTES: [StoredRoute; Operator::INDICES] =
    [const { StoredRoute { function: AtomicAddress::null(), callee: AtomicU8::new(0) } }; _];
static IS_DIRECT: [AtomicBool; Operator::INDICES] = [const { AtomicBool::new(false) }; _];
static IS_SETTLED: AtomicBool = AtomicBool::new(false);
/// The program started with no C++ runtime and no operators, and with these of [`Definitions::ALLOCATOR`].
static AWAITS_PLUGIN: AtomicBool = AtomicBool::new(false);
static FIRST_ALLOCATOR: [AtomicAddress; 3] = [const { AtomicAddress::null() }; _];
/// The program has operators or an allocator of its own.
static HAS_OWN: AtomicBool = AtomicBool::new(false);

/// Whether the route is known to be [`Route::Direct`].
#[inline(always)]
pub fn is_direct(operator: Operator) -> bool {
    // SAFETY: the flag is a byte. A volatile read is one load, which unlike an atomic one joins the comparison.
    unsafe { IS_DIRECT[operator.index()].as_ptr().read_volatile() }
}

#[inline(always)]
pub fn route(operator: Operator) -> Route {
    settle();
    let stored = &ROUTES[operator.index()];
    // SAFETY: only null and the addresses of such functions are stored.
    match (unsafe { core::mem::transmute::<Address, Option<Function>>(stored.function.get()) }, stored.callee.get()) {
        (None, _) => Route::Direct,
        (Some(function), ALLOCATOR) => Route::Allocator(function),
        (Some(function), flags) => Route::Operator(Operator(flags), function),
    }
}

/// Runs in the library's constructor.
pub fn note_start() {
    if IS_SETTLED.load(Ordering::Acquire) {
        return;
    }
    let definitions = Definitions::at_start();
    if definitions.has_runtime || definitions.earlier.iter().chain(&definitions.later).any(Option::is_some) {
        return store_routes(&definitions);
    }
    FIRST_ALLOCATOR.iter().zip(definitions.allocator).for_each(|(slot, it)| slot.set(it.unwrap_or(Address::NULL)));
    AWAITS_PLUGIN.store(true, Ordering::Release);
}

/// Finds the routes, unless that is done. Threads may do it at once: they store the same values.
#[inline(always)]
fn settle() {
    #[cold]
    #[inline(never)]
    fn find_routes() {
        let is_late = AWAITS_PLUGIN.load(Ordering::Acquire);
        store_routes(&if is_late { Definitions::of_plugins() } else { Definitions::at_start() })
    }
    if !IS_SETTLED.load(Ordering::Acquire) {
        find_routes();
    }
}

fn store_routes(definitions: &Definitions) {
    for (operator, _) in Operator::ALL {
        let (callee, function) = definitions.route(operator).unwrap_or((0, Address::NULL));
        ROUTES[operator.index()].callee.set(callee);
        ROUTES[operator.index()].function.set(function);
        IS_DIRECT[operator.index()].set(function.is_null());
    }
    let Definitions { earlier, later, allocator, .. } = definitions;
    HAS_OWN.set(earlier.iter().chain(later).chain(allocator).any(Option::is_some));
    IS_SETTLED.store(true, Ordering::Release);
}

/// The program's own functions.
#[derive(Default)]
struct Definitions {
    /// Operators that take the place of this library's. One may still call that, as a wrapper does.
    earlier: [Option<Address>; Operator::INDICES],
    /// Operators whose place this library's has taken.
    later: [Option<Address>; Operator::INDICES],
    /// In the order of [`Definitions::ALLOCATOR`].
    allocator: [Option<Address>; 3],
    has_runtime: bool,
}

impl Definitions {
    const ALLOCATOR: [&str; 3] = ["malloc", "aligned_alloc", "free"];

    fn at_start() -> Definitions {
        let mut found = Definitions::default();
        // SAFETY: this runs in the library's constructor, or before it.
        let mut objects = unsafe { neighbours::all() };
        let address = |object: &Symbols, name| object.find(name).map(|it| it.resolved());
        for object in objects.by_ref().take_while(|object| !neighbours::is_own(object)) {
            Definitions::add_operators(&mut found.earlier, &object);
            for (slot, name) in found.allocator.iter_mut().zip(Definitions::ALLOCATOR) {
                *slot = slot.or_else(|| address(&object, name));
            }
        }
        for object in objects.filter(|object| !is_allocator(object)) {
            if is_runtime(&object) {
                found.has_runtime = true;
                break;
            }
            Definitions::add_operators(&mut found.later, &object);
        }
        #[cfg(feature = "c-library")]
        for (operator, linked, own) in linked_operators() {
            found.earlier[operator.index()] = (linked != own).then_some(linked).or(found.earlier[operator.index()]);
        }
        found
    }

    /// The operators of the plugins that come before the first shared runtime. Each such plugin is kept loaded, as the
    /// loader would keep it for the runtime's sake. One with a static runtime has only that one's operators.
    fn of_plugins() -> Definitions {
        let allocator = FIRST_ALLOCATOR.each_ref().map(|slot| slot.get().non_null());
        let (mut found, mut is_done) = (Definitions { allocator, ..Definitions::default() }, false);
        if objects::find_library(|_, symbols| is_runtime(symbols)).is_none() {
            return found;
        }
        objects::for_each_library(None, |record, map| {
            let Some(object) = Object::of(record, map).and_then(|object| object.symbols()) else { return };
            is_done |= is_runtime(&object);
            let is_plugin = !is_done && !neighbours::is_own(&object) && !is_allocator(&object) && !can_throw(&object);
            if is_plugin && defines_operators(&object) && objects::keep_loaded(map.name) {
                Definitions::add_operators(&mut found.later, &object);
            }
        });
        found
    }

    fn add_operators(known: &mut [Option<Address>; Operator::INDICES], object: &Symbols) {
        for (operator, symbol) in Operator::ALL {
            known[operator.index()] = known[operator.index()].or_else(|| Some(object.find(symbol)?.resolved()));
        }
    }

    /// What the library's `operator` has to call, if anything: see [`StoredRoute`].
    fn route(&self, operator: Operator) -> Option<(u8, Address)> {
        let further = || match operator.base() {
            Some(base) => self.earlier[base.index()].map(|function| (base.0, function)).or_else(|| self.route(base)),
            None => {
                let position = if operator.has(DELETE) { 2 } else { operator.has(ALIGNED).into() };
                self.allocator[position].map(|function| (ALLOCATOR, function))
            }
        };
        self.later[operator.index()].map(|function| (operator.0, function)).or_else(further)
    }
}

/// Each operator, the function that the linker gave its name to, and the library's. They differ only in a static link.
#[cfg(feature = "c-library")]
fn linked_operators() -> [(Operator, Address, Address); Operator::ALL.len()] {
    use super::{ARRAY, NEW, NOTHROW, SIZED, with_all_operators};
    use crate::os::arch::weak_symbol;
    macro_rules! list {
        ($($symbol:ident $arguments:tt = $flags:expr;)*) => {[$({
            unsafe extern "C" {
                #[link_name = concat!("hunkgc", stringify!($symbol))]
                fn own();
            }
            (Operator($flags), weak_symbol!(stringify!($symbol)), Address::of(own as *const ()))
        }),*]};
    }
    with_all_operators!(list)
}

pub(super) fn defines_operators(object: &Symbols) -> bool {
    Operator::ALL.iter().any(|(_, symbol)| object.find(symbol).is_some())
}

pub(super) fn is_runtime(object: &Symbols) -> bool {
    [&b"libstdc++.so"[..], b"libc++.so", b"libc++abi.so"].iter().any(|name| object.name().starts_with(name))
}

pub(super) fn is_allocator(object: &Symbols) -> bool {
    object.find("malloc").is_some()
}

/// Whether the program has operators or an allocator that the library's operators know of.
pub fn are_in_force() -> bool {
    settle();
    HAS_OWN.get()
}
