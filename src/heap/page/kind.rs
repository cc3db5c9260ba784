//! Kinds of page and types of block.

/// How a page's blocks end and are scanned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    Manual,
    Conservative,
    Leaf,
    Typed,
}

impl Kind {
    pub const ALL: [Kind; 4] = [Kind::Manual, Kind::Conservative, Kind::Leaf, Kind::Typed];

    #[inline(always)]
    pub(in crate::heap) fn from_bits(bits: u8) -> Kind {
        // SAFETY: the four values of two bits are the four kinds.
        unsafe { core::mem::transmute(bits & 3) }
    }

    pub fn is_zeroed(self) -> bool {
        matches!(self, Kind::Conservative | Kind::Typed)
    }
}

/// A block's type, as the C interface numbers them. Manual blocks have type 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u16);

impl TypeId {
    pub const MANUAL: TypeId = TypeId(Kind::Manual as u16);
    pub const CONSERVATIVE: TypeId = TypeId(Kind::Conservative as u16);
    pub const LEAF: TypeId = TypeId(Kind::Leaf as u16);

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::from_bits(self.0.min(Kind::Typed as u16) as u8)
    }
}
