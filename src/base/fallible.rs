//! Rust's allocations, in forms that give nothing when memory is short. The usual forms abort.

use core::alloc::Layout;

/// A type for which all-zero bytes are a valid value.
///
/// # Safety
/// That must be true.
pub unsafe trait Zeroable {}

/// A zeroed value, or nothing if memory is short. Parts that are never written cost no memory.
pub fn try_zeroed<T: Zeroable>() -> Option<Box<T>> {
    // SAFETY: zero bytes are a valid `T`, and the global allocator made the piece for its layout.
    unsafe {
        let piece = std::alloc::alloc_zeroed(Layout::new::<T>()).cast::<T>();
        (!piece.is_null()).then(|| Box::from_raw(piece))
    }
}

/// Like [`try_zeroed`], for `len` values and at least one.
pub fn try_zeroed_slice<T: Zeroable>(len: usize) -> Option<Box<[T]>> {
    // SAFETY: zero bytes are a valid `T`, and the global allocator made the piece for the slice's layout.
    unsafe {
        let piece = std::alloc::alloc_zeroed(Layout::array::<T>(len.max(1)).ok()?).cast::<T>();
        (!piece.is_null()).then(|| Box::from_raw(core::ptr::slice_from_raw_parts_mut(piece, len.max(1))))
    }
}

// SAFETY: zero is an integer.
unsafe impl Zeroable for core::sync::atomic::AtomicU64 {}
// SAFETY: zero is an integer.
unsafe impl Zeroable for core::sync::atomic::AtomicU32 {}

/// Like `Box::new`, but gives nothing if memory is short.
pub fn try_box<T>(value: T) -> Option<Box<T>> {
    // SAFETY: the global allocator made the piece for a `T`, which is written before it is owned.
    unsafe {
        let piece = std::alloc::alloc(Layout::new::<T>()).cast::<T>();
        (!piece.is_null()).then(|| {
            piece.write(value);
            Box::from_raw(piece)
        })
    }
}

/// Like `Vec::push`, but gives nothing if memory is short.
pub fn try_push<T>(list: &mut Vec<T>, value: T) -> Option<()> {
    list.try_reserve(1).ok().map(|()| list.push(value))
}

/// Like `Vec::extend`, but gives nothing if memory is short.
pub fn try_extend<T>(list: &mut Vec<T>, values: impl IntoIterator<Item = T>) -> Option<()> {
    let mut values = values.into_iter();
    list.try_reserve(values.size_hint().0).ok()?;
    values.try_for_each(|value| try_push(list, value))
}

/// Like `Vec::from_iter`, but gives nothing if memory is short.
pub fn try_collect<T>(values: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    let mut list = Vec::new();
    try_extend(&mut list, values).map(|()| list)
}

/// Like `concat`, but gives nothing if memory is short.
pub fn try_concat(parts: &[&[u8]]) -> Option<Vec<u8>> {
    let mut whole = Vec::new();
    whole.try_reserve_exact(parts.iter().map(|part| part.len()).sum()).ok()?;
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    Some(whole)
}

/// Like `to_vec`, but gives nothing if memory is short.
pub fn try_copy(bytes: &[u8]) -> Option<Vec<u8>> {
    try_concat(&[bytes])
}
