//! Changing one key.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::block::{Block, Header, Layout};
use crate::heap::Heap;
use crate::object::LAZY_FREE_BYTES;
use crate::{Database, Entry, Found, Key, Kind, Millis, Object, OwnedValue, Value, WrongType};

/// A key, present or not, that is open for writing.
///
/// Methods that edit a value panic if there is none. The `put` methods store a new value in place
/// of any old one, and the `convert` methods change the form of the value that is there.
pub struct Slot<'a> {
    database: &'a mut Database,
    key: Key<'a>,
    found: Option<Found>,
    access: u32,
    /// An object that was lent out for writing, and must be measured again.
    edited_object: Option<usize>,
}

impl<'a> Slot<'a> {
    #[inline]
    pub(crate) fn new(
        database: &'a mut Database,
        key: Key<'a>,
        found: Option<Found>,
        access: u32,
    ) -> Self {
        Self { database, key, found, access, edited_object: None }
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.found.is_some()
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.found.map(|found| self.database.entry(found))
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.entry()?.deadline()
    }

    /// See [`Entry::value`].
    #[inline]
    pub fn value<T: Object>(&self, kind: Kind) -> Result<Option<Value<'_, T>>, WrongType> {
        self.entry().map(|entry| entry.value(kind)).transpose()
    }

    /// Stores a packed value of `len` bytes, for the caller to fill in.
    #[inline(always)]
    pub fn put_packed(
        &mut self,
        kind: Kind,
        variant: bool,
        deadline: Option<Millis>,
        len: usize,
    ) -> &mut [u8] {
        self.rewrite(Header { variant, ..self.new_header(kind, deadline) }, len)
    }

    pub fn put_object(&mut self, kind: Kind, deadline: Option<Millis>, object: impl Object) {
        self.attach(self.new_header(kind, deadline), Arc::new(object));
    }

    pub fn put_owned(&mut self, value: OwnedValue) {
        match value.object {
            Some(object) => self.attach(value.header, object),
            None => self.rewrite(value.header, value.body.len()).copy_from_slice(&value.body),
        }
    }

    /// Stores the value, deadlines and access bits of a key from elsewhere.
    #[inline]
    pub fn put_entry(&mut self, entry: Entry<'_>) {
        let (header, body) = (entry.block.header(), entry.block.body());
        match entry.object() {
            Some(object) => self.attach(header, object.clone()),
            None => self.rewrite(header, body.len()).copy_from_slice(body),
        }
    }

    pub fn convert_to_packed(&mut self, variant: bool, body: &[u8]) {
        let header = Header { is_object: false, variant, ..self.block().header() };
        self.rewrite(header, body.len()).copy_from_slice(body);
    }

    pub fn convert_to_object(&mut self, object: impl Object) {
        self.attach(self.block().header(), Arc::new(object));
    }

    /// Returns whether there was a key to remove.
    pub fn remove(&mut self) -> bool {
        let Some(found) = self.found else { return false };
        self.release_value();
        self.count_deadlines(Some(self.block().header()), None);
        let Database { table, heap, .. } = &mut *self.database;
        table.remove(heap, found.place, |_| {});
        heap.free(found.place.handle, found.layout.end);
        self.found = None;
        true
    }

    #[inline]
    pub fn packed(&self) -> &[u8] {
        self.block().body()
    }

    #[inline]
    pub fn packed_mut(&mut self) -> &mut [u8] {
        let Found { place, layout } = self.present();
        &mut self.database.heap.get_mut(place.handle)[layout.body..layout.end]
    }

    /// Replaces `range` of a packed value with `len` bytes, for the caller to fill in.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        if range.len() != len {
            self.reshape(self.block().header(), range.clone(), len);
        }
        &mut self.packed_mut()[range.start..][..len]
    }

    /// The large form, unshared from any frozen copy; `None` if the value is not a `T`.
    #[inline]
    pub fn object_mut<T: Object>(&mut self) -> Option<&mut T> {
        let index = self.entry()?.block.object_index()?;
        self.edited_object = Some(index);
        (self.database.objects.get_mut(index) as &mut dyn Any).downcast_mut()
    }

    /// Has another thread drop something large that was cut out of the value.
    pub fn discard(&mut self, garbage: impl Send + 'static) {
        self.database.objects.garbage.push(Box::new(garbage));
    }

    /// Like [`Slot::discard`], but what is small costs less to drop here.
    pub fn discard_by_size(&mut self, garbage: impl Send + 'static, bytes: usize) {
        if bytes >= LAZY_FREE_BYTES / 16 {
            self.discard(garbage);
        }
    }

    pub fn set_variant(&mut self, variant: bool) {
        self.reshape(Header { variant, ..self.block().header() }, 0..0, 0);
    }

    /// See [`Entry::is_float_text`].
    pub fn mark_float_text(&mut self) {
        self.reshape(Header { is_float_text: true, ..self.block().header() }, 0..0, 0);
    }

    pub fn set_deadline(&mut self, deadline: Option<Millis>) {
        self.reshape(Header { deadline, ..self.block().header() }, 0..0, 0);
    }

    /// Asks for the key to be reported as due once this time has passed. It may be earlier than
    /// any member's real deadline, never later.
    pub fn set_member_deadline(&mut self, member_deadline: Option<Millis>) {
        self.reshape(Header { member_deadline, ..self.block().header() }, 0..0, 0);
    }

    #[inline]
    fn present(&self) -> Found {
        self.found.expect("the key exists")
    }

    #[inline]
    fn block(&self) -> Block<'_> {
        self.database.entry(self.present()).block
    }

    #[inline]
    fn new_header(&self, kind: Kind, deadline: Option<Millis>) -> Header {
        let access = self.access;
        Header {
            kind,
            is_object: false,
            variant: false,
            is_float_text: false,
            access,
            deadline,
            member_deadline: None,
        }
    }

    #[inline]
    fn layout(&self, header: &Header, body_len: usize) -> Layout {
        let body = header.body_start(self.key.bytes.len(), body_len);
        Layout { key: body - self.key.bytes.len(), body, end: body + body_len }
    }

    fn attach(&mut self, header: Header, object: Arc<dyn Object>) {
        let index = self.database.objects.insert(object) as u32;
        let body = self.rewrite(Header { is_object: true, ..header }, size_of_val(&index));
        body.copy_from_slice(&index.to_le_bytes());
    }

    /// Makes a block with a new header and an unfilled body, in place of any old one.
    #[inline(always)]
    fn rewrite(&mut self, header: Header, body_len: usize) -> &mut [u8] {
        let layout = self.layout(&header, body_len);
        let (place, key_in_place) = match self.found {
            None => {
                self.count_deadlines(None, Some(header));
                let Database { table, heap, .. } = &mut *self.database;
                let handle = heap.allocate(layout.end);
                (table.insert(heap, self.key.hash, header.due(), |_| handle), false)
            }
            Some(Found { mut place, layout: old }) => {
                self.release_value();
                self.change_deadlines(header);
                let Database { table, heap, .. } = &mut *self.database;
                let stays = Heap::fits_in_place(old.end, layout.end);
                if !stays {
                    heap.free(place.handle, old.end);
                    table.update(&mut place, |_| heap.allocate(layout.end));
                }
                (place, stays && old.key == layout.key)
            }
        };
        if header.kind == Kind::Array {
            self.database.arrays += 1;
        }
        self.found = Some(Found { place, layout });
        let (mark, block) = (self.database.mark, self.database.heap.get_mut(place.handle));
        let (key, body) = (header.write(block, mark, self.key.bytes.len(), body_len))
            .split_at_mut(self.key.bytes.len());
        if !key_in_place {
            key.copy_from_slice(self.key.bytes);
        }
        &mut body[..body_len]
    }

    /// Gives the block a new header, and turns `range` of its body into `len` unfilled bytes.
    fn reshape(&mut self, header: Header, range: Range<usize>, len: usize) {
        self.change_deadlines(header);
        let Found { mut place, layout: old } = self.present();
        let body_len = old.end - old.body - range.len() + len;
        let new = self.layout(&header, body_len);
        let Database { table, heap, mark, .. } = &mut *self.database;

        let mut handle = heap.resize(place.handle, old.end, old.end.max(new.end));
        let block = heap.get_mut(handle);
        let front = (old.key..old.body + range.start, new.key);
        let back = (old.body + range.end..old.end, new.body + range.start + len);
        // Whichever part could be overwritten by the other moves first.
        for (from, to) in if new.key > old.key { [back, front] } else { [front, back] } {
            if from.start != to {
                block.copy_within(from, to);
            }
        }
        header.write(block, *mark, self.key.bytes.len(), body_len);
        handle = heap.resize(handle, old.end.max(new.end), new.end);

        if handle != place.handle {
            table.update(&mut place, |_| handle);
        }
        self.found = Some(Found { place, layout: new });
    }

    #[inline(always)]
    fn release_value(&mut self) {
        if self.block().is(Kind::Array) {
            self.database.arrays -= 1;
        }
        if let Some(index) = self.block().object_index() {
            self.edited_object = None;
            self.database.objects.remove(index);
        }
    }

    /// Tells the table and the counts about the deadlines that the present block is getting.
    #[inline(always)]
    fn change_deadlines(&mut self, new: Header) {
        if self.block().may_expire() || new.due().is_some() {
            self.count_deadlines(Some(self.block().header()), Some(new));
            self.database.table.set_deadline(self.present().place, new.due());
        }
    }

    #[inline]
    fn count_deadlines(&mut self, old: Option<Header>, new: Option<Header>) {
        let deadline = |header: Option<Header>| header?.deadline;
        let members = |header: Option<Header>| {
            let hash = header.filter(|header| header.kind == Kind::Hash);
            usize::from(hash.is_some_and(|hash| hash.member_deadline.is_some()))
        };
        let database = &mut *self.database;
        database.deadlines.replace(deadline(old), deadline(new));
        database.with_member_deadline = database.with_member_deadline + members(new) - members(old);
    }
}

impl Drop for Slot<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(index) = self.edited_object {
            self.database.objects.measure(index);
        }
    }
}
