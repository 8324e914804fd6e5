//! Reading one key.

use std::any::Any;
use std::sync::Arc;

use crate::block::{Block, Header};
use crate::heap::Heap;
use crate::object::Objects;
use crate::prefetch::CACHED_BYTES;
use crate::{Kind, Millis, Object, WrongType};

/// A value in its small form, or in its large form `T`.
pub enum Value<'a, T> {
    Packed(&'a [u8]),
    Object(&'a T),
}

impl<T> Clone for Value<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Value<'_, T> {}

impl<T: Object> Value<'_, T> {
    /// Whether many lookups in a row are worth prefetching for.
    #[inline]
    pub fn is_beyond_cache(self) -> bool {
        self.footprint() > CACHED_BYTES
    }

    #[inline]
    pub fn footprint(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Object(object) => object.footprint(),
        }
    }
}

/// A value with its deadlines, apart from any key. A large one shares its chunks with the original.
#[derive(Clone)]
pub struct OwnedValue {
    pub(crate) header: Header,
    pub(crate) body: Vec<u8>,
    pub(crate) object: Option<Arc<dyn Object>>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub(crate) block: Block<'a>,
    pub(crate) objects: &'a Objects,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        self.block.key()
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.block.kind()
    }

    /// One bit whose meaning belongs to the value's type, such as which packed form it has.
    #[inline]
    pub fn variant(&self) -> bool {
        self.block.variant()
    }

    /// Whether it is a string that was printed from a float.
    pub fn is_float_text(&self) -> bool {
        self.block.header().is_float_text
    }

    /// Twenty-four bits about recent use, as last given to the store.
    #[inline]
    pub fn access(&self) -> u32 {
        self.block.access()
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.block.deadline()
    }

    /// A time before which none of the value's members expires; `None` if none ever does.
    #[inline]
    pub fn member_deadline(&self) -> Option<Millis> {
        self.block.member_deadline()
    }

    /// Whether the key, or possibly one of its members, has expired.
    #[inline(always)]
    pub fn is_due(&self, now: Millis) -> bool {
        self.block.may_expire() && self.block.header().due().is_some_and(|due| due < now)
    }

    #[inline]
    pub fn is_expired(&self, now: Millis) -> bool {
        self.deadline().is_some_and(|deadline| deadline < now)
    }

    /// The value, if it is a `kind`, whose large form is `T`.
    #[inline(always)]
    pub fn value<T: Object>(&self, kind: Kind) -> Result<Value<'a, T>, WrongType> {
        if !self.block.is(kind) {
            return Err(WrongType);
        }
        Ok(match self.object() {
            None => Value::Packed(self.block.body()),
            Some(object) => Value::Object((&**object as &dyn Any).downcast_ref().ok_or(WrongType)?),
        })
    }

    /// The large form as it is now, for any thread to read while writes go on. Takes constant time.
    pub fn freeze<T: Object>(&self) -> Option<Arc<T>> {
        (self.object()?.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Whether the value is in its large form.
    #[inline]
    pub fn is_object(&self) -> bool {
        self.block.object_index().is_some()
    }

    /// Whether its value and deadline are still those of a copy in a [`Parcel`](crate::Parcel).
    /// The copy freezes a large value, so a write gives the key another object.
    pub fn is_unchanged_from(&self, copy: Entry<'_>) -> bool {
        let form = |entry: &Entry<'_>| (entry.kind(), entry.variant(), entry.deadline());
        form(self) == form(&copy)
            && match (self.object(), copy.object()) {
                (Some(own), Some(frozen)) => Arc::ptr_eq(own, frozen),
                (None, None) => self.block.body() == copy.block.body(),
                _ => false,
            }
    }

    pub fn to_owned_value(&self) -> OwnedValue {
        OwnedValue {
            header: self.block.header(),
            body: self.block.body().to_vec(),
            object: self.object().cloned(),
        }
    }

    /// The bytes of the key and its value, without their share of the table.
    pub fn footprint(&self) -> usize {
        Heap::rounded(self.block.layout.end) + self.object().map_or(0, |object| object.footprint())
    }

    /// Whether both have the very same large value, or neither has one. A write ends that.
    pub fn shares_object_with(&self, other: Entry<'_>) -> bool {
        let address = |entry: &Entry<'_>| entry.object().map(|object| Arc::as_ptr(object).addr());
        address(self) == address(&other)
    }

    #[inline]
    pub(crate) fn object(&self) -> Option<&'a Arc<dyn Object>> {
        Some(self.objects.get(self.block.object_index()?))
    }
}
