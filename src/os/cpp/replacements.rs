//! Where each of the library's operators has to send its calls, so that a program's own functions stay in force.
//!
//! The routes are those that the program would have without this library. The standard operators call simpler ones and
//! in the end the C allocator, and a program may define any of these. A library that the loader searches after this one
//! may define operators too. Those count, unless it is the C++ runtime or another allocator, which this library replaces.
//!
//! The routes are settled once, by the first call of an operator or by the library's constructor.

use core::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use super::{ALIGNED, ARRAY, DELETE, Function, NEW, NOTHROW, Operator, SIZED, with_all_operators};
use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::os::arch::weak_symbol;
use crate::os::elf::Symbols;
use crate::os::kernel::probe;
use crate::os::libc::glibc::neighbours;
use crate::os::libc::glibc::objects::{self, Object};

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

/// Finds the routes, unless that is done. Threads may do it at once: they store the same values.
#[inline(always)]
pub fn settle() {
    if !IS_SETTLED.load(Ordering::Acquire) {
        find_routes();
    }
}

#[cold]
#[inline(never)]
fn find_routes() {
    let definitions = Definitions::find();
    for (operator, _) in Operator::ALL {
        let (callee, function) = definitions.route(operator).unwrap_or((0, Address::NULL));
        ROUTES[operator.index()].callee.set(callee);
        ROUTES[operator.index()].function.set(function);
        IS_DIRECT[operator.index()].set(function.is_null());
    }
    let Definitions { earlier, later, allocator } = &definitions;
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
}

impl Definitions {
    const ALLOCATOR: [&str; 3] = ["malloc", "aligned_alloc", "free"];

    fn find() -> Definitions {
        let mut found = Definitions::default();
        // SAFETY: the library's constructor settles the routes, so this runs no later than that.
        let mut objects = unsafe { neighbours::all() };
        let address = |object: &Symbols, name| object.find(name).map(|it| it.resolved());
        for object in objects.by_ref().take_while(|object| !neighbours::is_own(object)) {
            Definitions::add_operators(&mut found.earlier, &object);
            for (slot, name) in found.allocator.iter_mut().zip(Definitions::ALLOCATOR) {
                *slot = slot.or_else(|| address(&object, name));
            }
        }
        for object in objects.take_while(|object| !is_runtime(object)).filter(|object| !is_allocator(object)) {
            Definitions::add_operators(&mut found.later, &object);
        }
        for (operator, linked, own) in cfg!(feature = "malloc").then(linked_operators).into_iter().flatten() {
            found.earlier[operator.index()] = (linked != own).then_some(linked).or(found.earlier[operator.index()]);
        }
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
fn linked_operators() -> [(Operator, Address, Address); Operator::ALL.len()] {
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

fn is_runtime(object: &Symbols) -> bool {
    [&b"libstdc++.so"[..], b"libc++.so", b"libc++abi.so"].iter().any(|name| object.name().starts_with(name))
}

fn is_allocator(object: &Symbols) -> bool {
    object.find("malloc").is_some()
}

/// Whether every `new` and `delete` in the process seems to come here. If not, a block from `malloc` may rightly reach
/// `delete`, and so on. This reads much, so it is for the moment before a complaint.
pub fn are_all_ours() -> bool {
    settle();
    let program = Object::program();
    let mut has_own = HAS_OWN.get();
    let mut examine = |object: &Object| has_own = has_own || has_private_operators(object);
    program.iter().for_each(&mut examine);
    objects::for_each_library(program.as_ref(), |record, map| Object::of(record, map).iter().for_each(&mut examine));
    HAS_OWN.set(has_own);
    !has_own
}

/// Whether an object may call operators of its own. It may hide them, as one with a static C++ runtime does: then it
/// knows of `bad_alloc`, and yet does not ask for `new`.
fn has_private_operators(object: &Object) -> bool {
    let contains = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|it| it[0] == part[0] && it == part);
    let Some(symbols) = object.symbols() else { return false };
    if neighbours::is_own(&symbols) || is_runtime(&symbols) || is_allocator(&symbols) {
        return false;
    }
    let mut knows_bad_alloc = false;
    if !contains(symbols.all_names(), b"_Znwm") && !contains(symbols.all_names(), b"_Znam") {
        for span in object.constants().filter(|&span| probe::is_readable(span)) {
            // SAFETY: the segment is readable, and never written.
            let bytes = unsafe { core::slice::from_raw_parts(span.start.as_ptr(), span.len()) };
            knows_bad_alloc |= contains(bytes, b"St9bad_alloc");
        }
    }
    knows_bad_alloc || Operator::ALL.iter().any(|(_, symbol)| symbols.find(symbol).is_some())
}
