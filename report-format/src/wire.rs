//! The encoding: a header with the body's size, then every field in the order of its declaration.
//!
//! Numbers are LEB128, a list is its length and its items, and an enum is its tag and its fields. Decoding trusts
//! nothing: it reserves no memory on the word of a length.

use crate::{Findings, VERSION};
use core::fmt;

const MAGIC: &[u8; 8] = b"hunkgc\0F";

/// The bytes that a reader needs before [`body_size`] can say how many follow.
pub const HEADER_SIZE: usize = 20;

/// Why bytes are not findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    Foreign,
    Version(u32),
    Truncated,
    Damaged,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Foreign => out.write_str("the data did not come from libhunkgc"),
            Self::Version(found) => write!(
                out,
                "the library speaks version {found} and this command version {VERSION}; \
                 use the hunkgc that was installed with that library"
            ),
            Self::Truncated => out.write_str("the findings end early"),
            Self::Damaged => out.write_str("the findings are damaged"),
        }
    }
}

impl core::error::Error for DecodeError {}

/// How many bytes follow a header.
pub fn body_size(header: &[u8; HEADER_SIZE]) -> Result<u64, DecodeError> {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    if !header.starts_with(MAGIC) {
        return Err(DecodeError::Foreign);
    }
    match number(&header[8..12]) as u32 {
        VERSION => Ok(number(&header[12..])),
        other => Err(DecodeError::Version(other)),
    }
}

impl Findings {
    /// The header and the body, ready to be written, unless memory is short.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let (mut size, mut out) = (0, Vec::new());
        self.put(&mut |_| size += 1);
        out.try_reserve_exact(HEADER_SIZE + size).ok()?;
        out.extend(MAGIC.iter().chain(&VERSION.to_le_bytes()).chain(&(size as u64).to_le_bytes()));
        self.put(&mut |byte| out.push(byte));
        Some(out)
    }

    /// Reads what [`Findings::encode`] wrote. Every index in the result is in range.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (header, mut body) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
        if (body.len() as u64) < body_size(header)? {
            return Err(DecodeError::Truncated);
        }
        Self::take(&mut body).filter(|findings| body.is_empty() && findings.is_consistent()).ok_or(DecodeError::Damaged)
    }
}

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut impl FnMut(u8));
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl Wire for u8 {
    fn put(&self, out: &mut impl FnMut(u8)) {
        out(*self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().copied()
    }
}

impl Wire for u64 {
    fn put(&self, out: &mut impl FnMut(u8)) {
        let mut rest = *self;
        while rest >= 0x80 {
            out(rest as u8 | 0x80);
            rest >>= 7;
        }
        out(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = u8::take(input)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

impl Wire for u32 {
    fn put(&self, out: &mut impl FnMut(u8)) {
        u64::from(*self).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u64::take(input)?.try_into().ok()
    }
}

impl Wire for bool {
    fn put(&self, out: &mut impl FnMut(u8)) {
        out(u8::from(*self));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        u8::take(input).filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut impl FnMut(u8)) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut impl FnMut(u8)) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// Declares a struct or an enum together with its encoding, so that the two cannot drift apart.
macro_rules! wire {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut impl FnMut(u8)) {
                $($crate::wire::Wire::put(&self.$field, out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Wire::take(input)?,)* })
            }
        }
    };
    ($(#[$meta:meta])* pub enum $name:ident {
        $($(#[$doc:meta])* $variant:ident $({ $($field:ident: $type:ty),* })?,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            enum Tag { $($variant,)* }

            impl $crate::wire::Wire for $name {
                fn put(&self, out: &mut impl FnMut(u8)) {
                    match self {
                        $(Self::$variant $({ $($field),* })? => {
                            out(Tag::$variant as u8);
                            $($($crate::wire::Wire::put($field, out);)*)?
                        })*
                    }
                }

                fn take(input: &mut &[u8]) -> Option<Self> {
                    let tag: u8 = $crate::wire::Wire::take(input)?;
                    $(if tag == Tag::$variant as u8 {
                        return Some(Self::$variant $({ $($field: $crate::wire::Wire::take(input)?),* })?);
                    })*
                    None
                }
            }
        };
    };
}

pub(crate) use wire;
