//! The program's C++ runtime, for a `new` that fails: its new-handler, and throwing and catching.
//!
//! An exception passes through the library's frames between an operator and here. Those must hold no lock and nothing
//! to drop. The unwinder then only restores their registers, since a call of an `extern "C"` function has no landing pad.

use core::ffi::c_char;
use core::mem::transmute;

use once_cell::race::OnceRef;

use super::{Function, can_throw};
use crate::base::address::{Address, AtomicAddress};
use crate::base::relaxed::Relaxed;
use crate::base::{WORD, fallible};
use crate::os::arch::weak_symbol;
use crate::os::elf::Symbols;
use crate::os::libc::objects::find_library;
use crate::os::output::fatal;
use crate::os::unwind::call_and_catch;

macro_rules! runtime {
    ($($field:ident: $symbol:literal,)*) => {
        /// The addresses of what the runtime has. A static one has only what the program uses, and the rest is null.
        pub struct Runtime {
            $($field: Address,)*
        }

        impl Runtime {
            /// The one that the program started with. These references also make a program export its static one.
            fn linked() -> Runtime {
                Runtime { $($field: weak_symbol!($symbol),)* }
            }

            fn inside(object: &Symbols) -> Runtime {
                Runtime { $($field: object.find($symbol).map_or(Address::NULL, |it| it.address),)* }
            }
        }
    };
}

runtime! {
    get_new_handler: "_ZSt15get_new_handlerv",
    allocate_exception: "__cxa_allocate_exception",
    throw: "__cxa_throw",
    begin_catch: "__cxa_begin_catch",
    end_catch: "__cxa_end_catch",
    personality: "__gxx_personality_v0",
    bad_alloc_type: "_ZTISt9bad_alloc",
    bad_alloc_vtable: "_ZTVSt9bad_alloc",
    exception_type: "_ZTISt9exception",
    derived_type_vtable: "_ZTVN10__cxxabiv120__si_class_type_infoE",
}

/// An object points this far into its vtable.
const VTABLE_HEAD: usize = 2 * WORD;

/// The personality routine that decides for the frame of [`call_catching`].
static PERSONALITY: AtomicAddress = AtomicAddress::null();

/// Calls the function at `address`, if that is not null.
///
/// # Safety
/// It must be a function that takes at most these words.
unsafe fn call(address: Address, [a, b, c]: [usize; 3]) -> Option<Address> {
    // SAFETY: the caller vouches for the function.
    unsafe { transmute::<Address, Option<Function>>(address).map(|function| Address::new(function(a, b, c))) }
}

impl Runtime {
    /// The runtime of the code at `caller`. A C program may have opened several, each for a plugin alone.
    pub fn of(caller: Address) -> Runtime {
        let linked = Runtime::linked();
        if !linked.throw.is_null() {
            return linked;
        }
        let calling = find_library(|object, _| object.segments(libc::PT_LOAD).any(|span| span.contains(caller)));
        let provider = calling.and_then(|calling| provider_for(&calling, 2));
        provider.or_else(|| find_library(|_, symbols| can_throw(symbols))).map_or(linked, |it| Runtime::inside(&it))
    }

    pub fn new_handler(&self) -> Option<Function> {
        // SAFETY: `std::get_new_handler` takes nothing, and gives null or a function that takes nothing.
        unsafe { transmute::<Address, Option<Function>>(call(self.get_new_handler, [0; 3])?) }
    }

    /// Calls `function`, and gives nothing if it throws.
    ///
    /// # Safety
    /// The arguments must be valid for the function.
    pub unsafe fn catching(&self, function: Function, [a, b, c]: [usize; 3]) -> Option<usize> {
        if PERSONALITY.get() != self.personality {
            PERSONALITY.set(self.personality);
        }
        // SAFETY: the caller vouches for the call. An exception that the runtime has stopped is one that it can end.
        unsafe {
            let Caught { result, exception } = call_catching(a, b, c, function);
            if exception == 0 {
                return Some(result);
            }
            call(self.begin_catch, [exception, 0, 0]);
            call(self.end_catch, [0; 3]);
        }
        None
    }

    /// Throws `std::bad_alloc`. A program with no means to catch it ends.
    pub fn throw_bad_alloc(&self, size: usize) -> ! {
        // SAFETY: these are the ABI's functions. The exception is one word, for its vtable, and needs no destructor.
        unsafe {
            if let Some((class, vtable)) = self.bad_alloc()
                && let Some(exception) = call(self.allocate_exception, [WORD, 0, 0])
            {
                exception.as_ptr::<Address>().write(vtable + VTABLE_HEAD);
                call(self.throw, [exception.get(), class.get(), 0]);
            }
        }
        fatal!("out of memory: operator new cannot have {size} bytes, and there is no C++ runtime to throw bad_alloc")
    }

    /// The `type_info` and the vtable of `std::bad_alloc`.
    fn bad_alloc(&self) -> Option<(Address, Address)> {
        static OWN: OnceRef<BadAlloc> = OnceRef::new();
        self.bad_alloc_type.non_null().zip(self.bad_alloc_vtable.non_null()).or_else(|| {
            let own = OWN.get_or_try_init(|| BadAlloc::new(self).ok_or(())).ok()?;
            Some((Address::of(&own.class), Address::of(&own.vtable)))
        })
    }
}

/// `std::bad_alloc`, for a static runtime that was linked without it. The program may still catch `std::exception`.
struct BadAlloc {
    /// Its own vtable, the name, and the base class.
    class: [Address; 3],
    /// The offset of the object, the class, two destructors, and `what`.
    vtable: [Address; 5],
}

impl BadAlloc {
    fn new(runtime: &Runtime) -> Option<&'static BadAlloc> {
        extern "C" fn destroy() {}
        extern "C" fn what() -> *const c_char {
            c"std::bad_alloc".as_ptr()
        }
        let [destroy, what] = [destroy as *const (), what as *const ()].map(Address::of);
        let name = Address::of(c"St9bad_alloc".as_ptr());
        let class = [runtime.derived_type_vtable.non_null()? + VTABLE_HEAD, name, runtime.exception_type.non_null()?];
        let new = Box::leak(fallible::try_box(BadAlloc { class, vtable: [Address::NULL; 5] })?);
        new.vtable = [Address::NULL, Address::of(&new.class), destroy, destroy, what];
        Some(new)
    }
}

/// The object itself if it has a runtime, or else one that it needs, at most `depth` steps away.
fn provider_for(object: &Symbols, depth: u32) -> Option<Symbols> {
    if can_throw(object) {
        return Some(*object);
    }
    let depth = depth.checked_sub(1)?;
    object.needed().find_map(|name| provider_for(&find_library(|_, it| it.name() == name)?, depth))
}

/// What a function returned, unless it threw this exception.
#[repr(C)]
struct Caught {
    result: usize,
    exception: usize,
}

#[unsafe(naked)]
unsafe extern "C" fn call_catching(a: usize, b: usize, c: usize, function: Function) -> Caught {
    call_and_catch!(personality)
}

/// Leaves the decision to the runtime's routine, which knows the unwinder that is at work.
unsafe extern "C" fn personality(version: i32, actions: i32, class: u64, exception: usize, context: usize) -> i32 {
    const CONTINUE_UNWIND: i32 = 8;
    type Routine = unsafe extern "C" fn(i32, i32, u64, usize, usize) -> i32;
    // SAFETY: the address is null or that of such a routine, and the arguments are the unwinder's.
    unsafe {
        let routine = transmute::<Address, Option<Routine>>(PERSONALITY.get());
        routine.map_or(CONTINUE_UNWIND, |routine| routine(version, actions, class, exception, context))
    }
}
