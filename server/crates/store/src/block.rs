//! The bytes of one key.
//!
//! ```text
//! flags:1  access:3  key length:1  body length:1  [deadline:8]  key  body
//! ```
//! If either length exceeds a byte, or the value has members that expire, the body length is
//! [`LONG`], the byte before it says whether a member deadline is present, and 4-byte lengths follow:
//! ```text
//! flags:1  access:3  has member deadline:1  LONG  key length:4  body length:4
//!     [member deadline:8]  [deadline:8]  key  body
//! ```
//! The body is the value itself, or the index of its object.

use crate::Millis;
use crate::packed::write_bytes;

/// The low four flag bits are a [`Kind`], or [`FLOAT_TEXT`]. Three of them tell kinds apart.
const KIND_MASK: u8 = 0x07;
const CODE_MASK: u8 = 0x0f;
const FLOAT_TEXT: u8 = Kind::String as u8 | 0x08;
const HAS_DEADLINE: u8 = 0x10;
const IS_OBJECT: u8 = 0x20;
const VARIANT: u8 = 0x40;
const MARK: u8 = 0x80;
const LONG: u8 = u8::MAX;
const SHORT_HEADER: usize = 6;
const LONG_HEADER: usize = 14;
pub const LONGEST_HEADER: usize = LONG_HEADER + 2 * size_of::<Millis>();

/// A value's type. Zero is left out: it marks a free block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    String = 1,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    Array,
    Bloom,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::String,
        Self::List,
        Self::Set,
        Self::SortedSet,
        Self::Hash,
        Self::Stream,
        Self::Array,
        Self::Bloom,
    ];

    #[inline]
    pub fn is_named(self, name: &[u8]) -> bool {
        name.eq_ignore_ascii_case(self.name().as_bytes())
    }

    /// The name that TYPE gives.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Array => "array",
            Self::Bloom => "MBbloom--",
        }
    }
}

/// Everything in a block but its key and body.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub is_object: bool,
    pub variant: bool,
    /// A string that was printed from a float, which Redis never shows as an integer.
    pub is_float_text: bool,
    pub access: u32,
    pub deadline: Option<Millis>,
    pub member_deadline: Option<Millis>,
}

impl Header {
    #[inline]
    fn is_short(&self, key_len: usize, body_len: usize) -> bool {
        key_len <= u8::MAX.into() && body_len < LONG.into() && self.member_deadline.is_none()
    }

    #[inline]
    pub fn body_start(&self, key_len: usize, body_len: usize) -> usize {
        let fixed = if self.is_short(key_len, body_len) { SHORT_HEADER } else { LONG_HEADER };
        let times =
            usize::from(self.deadline.is_some()) + usize::from(self.member_deadline.is_some());
        fixed + times * size_of::<Millis>() + key_len
    }

    /// When the key next needs the attention of expiry.
    #[inline]
    pub fn due(&self) -> Option<Millis> {
        match (self.deadline, self.member_deadline) {
            (Some(key), Some(member)) => Some(key.min(member)),
            (key, member) => key.or(member),
        }
    }

    /// Writes the header, and returns the rest of the block from the key on.
    #[inline(always)]
    pub fn write<'a>(
        &self,
        mut block: &'a mut [u8],
        mark: bool,
        key_len: usize,
        body_len: usize,
    ) -> &'a mut [u8] {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = self.kind as u8
            | flag(self.deadline.is_some(), HAS_DEADLINE)
            | flag(self.is_object, IS_OBJECT)
            | flag(self.variant, VARIANT)
            | flag(self.is_float_text, FLOAT_TEXT)
            | flag(mark, MARK);
        let out = &mut block;
        write_bytes(out, &(self.access << 8 | u32::from(flags)).to_le_bytes());
        if self.is_short(key_len, body_len) {
            write_bytes(out, &[key_len as u8, body_len as u8]);
        } else {
            write_bytes(out, &[self.member_deadline.is_some().into(), LONG]);
            write_bytes(out, &(key_len as u32).to_le_bytes());
            write_bytes(out, &(body_len as u32).to_le_bytes());
            if let Some(deadline) = self.member_deadline {
                write_bytes(out, &deadline.to_le_bytes());
            }
        }
        if let Some(deadline) = self.deadline {
            write_bytes(out, &deadline.to_le_bytes());
        }
        block
    }
}

/// Where the parts of a block are.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub key: usize,
    pub body: usize,
    pub end: usize,
}

impl Layout {
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Self {
        let [flags, _, _, _, key_len, body_len] = field(bytes, 0);
        let deadline = usize::from(flags & HAS_DEADLINE != 0) * size_of::<Millis>();
        let (key, key_len, body_len) = if body_len != LONG {
            (SHORT_HEADER + deadline, key_len.into(), body_len.into())
        } else {
            let length = |at| u32::from_le_bytes(field(bytes, at)) as usize;
            let member_deadline = usize::from(key_len) * size_of::<Millis>();
            (LONG_HEADER + member_deadline + deadline, length(6), length(10))
        };
        Self { key, body: key + key_len, end: key + key_len + body_len }
    }
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    bytes: &'a [u8],
    pub layout: Layout,
}

impl<'a> Block<'a> {
    /// `bytes` starts with a block, and may go on past it.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::with_layout(bytes, Layout::of(bytes))
    }

    #[inline]
    pub fn with_layout(bytes: &'a [u8], layout: Layout) -> Self {
        Self { bytes, layout }
    }

    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.bytes[self.layout.key..self.layout.body]
    }

    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[self.layout.body..self.layout.end]
    }

    #[inline]
    pub fn is(&self, kind: Kind) -> bool {
        self.bytes[0] & KIND_MASK == kind as u8 & KIND_MASK
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        Kind::ALL[usize::from(self.bytes[0].wrapping_sub(1) & KIND_MASK)]
    }

    /// See [`crate::Database::begin_walk`].
    #[inline]
    pub fn mark(&self) -> bool {
        self.bytes[0] & MARK != 0
    }

    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        &self.bytes[..self.layout.end]
    }

    #[inline]
    pub fn variant(&self) -> bool {
        self.bytes[0] & VARIANT != 0
    }

    #[inline]
    pub fn object_index(&self) -> Option<usize> {
        (self.bytes[0] & IS_OBJECT != 0).then(|| u32::from_le_bytes(field(self.body(), 0)) as usize)
    }

    #[inline]
    pub fn access(&self) -> u32 {
        u32::from_le_bytes(field(self.bytes, 0)) >> 8
    }

    /// Whether it has either kind of deadline: the one test that most keys need.
    #[inline]
    pub fn may_expire(&self) -> bool {
        self.layout.key != SHORT_HEADER && self.layout.key != LONG_HEADER
            || self.bytes[0] & HAS_DEADLINE != 0
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        (self.bytes[0] & HAS_DEADLINE != 0).then(|| {
            Millis::from_le_bytes(field(self.bytes, self.layout.key - size_of::<Millis>()))
        })
    }

    #[inline]
    pub fn member_deadline(&self) -> Option<Millis> {
        (field(self.bytes, 4) == [1, LONG])
            .then(|| Millis::from_le_bytes(field(self.bytes, LONG_HEADER)))
    }

    #[inline]
    pub fn header(&self) -> Header {
        Header {
            kind: self.kind(),
            is_object: self.bytes[0] & IS_OBJECT != 0,
            variant: self.variant(),
            is_float_text: self.bytes[0] & CODE_MASK == FLOAT_TEXT,
            access: self.access(),
            deadline: self.deadline(),
            member_deadline: self.member_deadline(),
        }
    }
}

#[inline]
pub fn set_access(block: &mut [u8], access: u32) {
    // One store of the whole word, which later loads can be served from without a stall.
    let word = access << 8 | u32::from(block[0]);
    block[..4].copy_from_slice(&word.to_le_bytes());
}

#[inline]
pub fn set_mark(block: &mut [u8], mark: bool) {
    block[0] = block[0] & !MARK | if mark { MARK } else { 0 };
}

#[inline]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..].first_chunk().expect("a field lies inside its block")
}
