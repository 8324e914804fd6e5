//! One numbered database. It owns all of its memory, so it can be swapped or dropped as a whole.

use crate::block::{self, Block, Layout};
use crate::heap::Heap;
use crate::object::Objects;
use crate::prefetch::{CACHE_LINE, Stage, prefetch, prefetch_bytes};
use crate::table::{Handle, Place, Records, Table};
use crate::{Entry, Extent, Garbage, Key, Millis, Object, Parcel, Slot, in_groups};

/// How much of a packed value is loaded ahead of a command that searches it.
const PACKED_PREFETCH: usize = 8 * CACHE_LINE;

#[derive(Clone, Default)]
pub(crate) struct Blocks;

impl Records for Blocks {
    const SLOTS: usize = 10;
    const HANDLE_BYTES: usize = 5;
    const MAX_BUCKETS: usize = 384;
    type Outside = Heap;

    #[inline]
    fn hash(&self, heap: &Heap, handle: Handle) -> u64 {
        Key::new(Block::new(heap.get(handle)).key()).hash
    }

    #[inline(always)]
    fn prefetch(&self, heap: &Heap, handle: Handle) {
        let block = heap.get(handle).as_ptr();
        prefetch(block);
        prefetch(block.wrapping_add(CACHE_LINE - 1));
    }

    fn deadline(&self, heap: &Heap, handle: Handle) -> Option<Millis> {
        Block::new(heap.get(handle)).header().due()
    }
}

/// Where a key was found. Valid until the database next changes.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub(crate) place: Place,
    pub(crate) layout: Layout,
}

/// The keys that have a deadline of their own.
#[derive(Default)]
pub(crate) struct Deadlines {
    count: usize,
    sum: u128,
}

impl Deadlines {
    #[inline]
    pub fn replace(&mut self, old: Option<Millis>, new: Option<Millis>) {
        self.count = self.count + usize::from(new.is_some()) - usize::from(old.is_some());
        self.sum = self.sum + u128::from(new.unwrap_or(0)) - u128::from(old.unwrap_or(0));
    }
}

pub struct Database {
    pub(crate) table: Table<Blocks>,
    pub(crate) heap: Heap,
    pub(crate) objects: Objects,
    pub(crate) deadlines: Deadlines,
    pub(crate) with_member_deadline: usize,
    /// The mark of every block but those that a walk has yet to copy.
    pub(crate) mark: bool,
    pub(crate) arrays: usize,
}

impl Default for Database {
    fn default() -> Self {
        Self {
            table: if Key::has_parts() { Table::divided() } else { Table::default() },
            heap: Default::default(),
            objects: Default::default(),
            deadlines: Default::default(),
            with_member_deadline: Default::default(),
            mark: Default::default(),
            arrays: Default::default(),
        }
    }
}

impl Database {
    /// Expired keys count until they are removed.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn keys_with_deadline(&self) -> usize {
        self.deadlines.count
    }

    /// Only hashes count: what expires in a stream is not its data.
    pub fn keys_with_member_deadline(&self) -> usize {
        self.with_member_deadline
    }

    pub fn mean_deadline(&self) -> Option<Millis> {
        self.deadlines.sum.checked_div(self.deadlines.count as u128).map(|mean| mean as Millis)
    }

    /// The bytes of its keys, values and table.
    #[inline(always)]
    pub fn footprint(&self) -> usize {
        self.heap.live_bytes() + self.objects.footprint() + self.table_footprint()
    }

    pub fn table_footprint(&self) -> usize {
        self.table.footprint()
    }

    /// Finds a key whether or not it has expired.
    #[inline(always)]
    pub fn find(&self, key: Key<'_>) -> Option<Found> {
        let mut layout = Layout { key: 0, body: 0, end: 0 };
        let place = self.table.find(
            key.hash,
            #[inline(always)]
            |_, handle| {
                let block = Block::new(self.heap.get(handle));
                layout = block.layout;
                key.is(block.key())
            },
        )?;
        Some(Found { place, layout })
    }

    #[inline(always)]
    pub fn entry(&self, found: Found) -> Entry<'_> {
        let block = Block::with_layout(self.heap.get(found.place.handle), found.layout);
        Entry { block, objects: &self.objects }
    }

    pub fn get(&self, key: Key<'_>) -> Option<Entry<'_>> {
        self.find(key).map(|found| self.entry(found))
    }

    /// Records a use of the key in its 24 access bits.
    #[inline(always)]
    pub fn touch(&mut self, found: Found, access: u32) {
        block::set_access(self.heap.get_mut(found.place.handle), access);
    }

    /// Opens a key for writing. `found` is what [`Database::find`] gave for it, and a value that
    /// the slot stores gets `access`.
    #[inline(always)]
    pub fn slot<'a>(&'a mut self, key: Key<'a>, found: Option<Found>, access: u32) -> Slot<'a> {
        Slot::new(self, key, found, access)
    }

    /// Sizes the table of an empty database for the keys that are about to be loaded.
    pub fn reserve(&mut self, keys: usize) {
        if self.is_empty() && !Key::has_parts() {
            self.table = Table::with_capacity(keys);
        }
    }

    /// Adds every key of a parcel, or returns the name of the first that is already there.
    pub fn insert_all(&mut self, parcel: &Parcel) -> Result<(), Vec<u8>> {
        let (mut entries, mut duplicate) = (parcel.iter(), None);
        let keys = parcel.iter().map(|entry| Key::new(entry.key()));
        let prefetch = |this: &Self, hash, stage| {
            if stage == Stage::Bucket {
                this.prefetch(hash, stage);
            }
        };
        in_groups(self, keys, prefetch, |this, _, key| {
            let entry = entries.next().expect("one for each key");
            match this.find(key) {
                None => this.slot(key, None, 0).put_entry(entry),
                Some(_) => _ = duplicate.get_or_insert_with(|| key.bytes.to_vec()),
            }
        });
        duplicate.map_or(Ok(()), Err)
    }

    #[inline(always)]
    pub fn prefetch(&self, key_hash: u64, stage: Stage) {
        self.table.prefetch(&self.heap, key_hash, stage);
    }

    /// The step before [`Stage::Bucket`], which only a very large or a divided table needs.
    #[inline(always)]
    pub fn prefetch_segments(&self, key_hashes: impl Iterator<Item = u64>) {
        if self.table.has_many_segments() {
            key_hashes.for_each(|hash| self.table.prefetch_segment(hash));
        }
    }

    /// Starts loading the value of a key that has itself been prefetched. Returns it if it is an
    /// object, for [`Object::prefetch`] to go on from.
    #[inline]
    pub fn prefetch_value(&self, key_hash: u64) -> Option<&dyn Object> {
        let entry = self.entry_at(self.table.find(key_hash, |_, _| true)?.handle);
        let object = entry.object().map(|object| &**object);
        match (object, entry.block.body()) {
            (Some(object), _) => {
                prefetch_bytes(std::ptr::from_ref(object).cast(), size_of_val(object))
            }
            (None, body) => prefetch_bytes(body.as_ptr(), body.len().min(PACKED_PREFETCH)),
        }
        object
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor; zero starts and
    /// ends a scan. A key that is there throughout a scan is visited exactly once.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'a>)) -> u64 {
        self.table.scan(&self.heap, cursor, count, |_, handle| visit(self.entry_at(handle)))
    }

    /// Whether a scan that has returned the non-zero `cursor` is past this key.
    pub fn scan_has_passed(&self, cursor: u64, key: Key<'_>) -> bool {
        self.table.scan_has_passed(cursor, key.hash)
    }

    /// One key's share of the table, without the list of parts, which no key is the cause of.
    pub fn table_share(&self) -> usize {
        (self.table.footprint() - self.table.footprint_of_parts()) / self.len().max(1)
    }

    /// See [`Key::divide_into_parts`].
    pub fn len_of_part(&self, part: usize) -> usize {
        self.table.len_of_part(part)
    }

    /// Like [`Self::scan`], within one part.
    pub fn scan_part<'a>(
        &'a self,
        part: usize,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Entry<'a>),
    ) -> u64 {
        let visit_if_inside = |entry: Entry<'a>| {
            if Key::part_of(Key::new(entry.key()).hash) == part {
                visit(entry);
            }
        };
        let cursors = self.table.cursors_of_part(part);
        let next = self.scan(cursor.max(cursors.start), count, visit_if_inside);
        if cursors.contains(&next) { next } else { 0 }
    }

    /// Visits up to `count` of a part's keys.
    pub fn visit_part<'a>(&'a self, part: usize, count: usize, visit: impl FnMut(Entry<'a>)) {
        self.table
            .handles_of_part(part)
            .take(count)
            .map(|handle| self.entry_at(handle))
            .for_each(visit);
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Entry<'_>> {
        self.table.random(rng).map(|place| self.entry_at(place.handle))
    }

    /// Reports about `limit` keys that are due at `now`, and returns whether there may be more.
    /// The caller must remove each one, set its member deadline again, or
    /// [have it swept again](Self::sweep_again).
    pub fn sweep(&mut self, now: Millis, limit: usize, mut report: impl FnMut(&[u8])) -> bool {
        let heap = &self.heap;
        self.table.sweep(heap, now, limit, |_, handle| report(Block::new(heap.get(handle)).key()))
    }

    /// Has a later sweep report a key that the caller has not dealt with.
    pub fn sweep_again(&mut self, key: Key<'_>) {
        if let Some(found) = self.find(key) {
            self.table.set_deadline(found.place, self.entry(found).block.header().due());
        }
    }

    /// Gives one empty page back to the system. Returns false if there is none to give.
    pub fn release_idle_page(&mut self) -> bool {
        self.heap.release_idle_page()
    }

    /// Parts of the heap that have become full, or less than full, since the last call.
    pub fn take_changed_extents(&mut self) -> impl Iterator<Item = Extent> {
        self.heap.take_changed_extents()
    }

    /// Large values that were removed or replaced, for another thread to drop.
    #[inline]
    pub fn garbage(&mut self) -> &mut Vec<Garbage> {
        &mut self.objects.garbage
    }

    #[inline]
    pub(crate) fn entry_at(&self, handle: Handle) -> Entry<'_> {
        Entry { block: Block::new(self.heap.get(handle)), objects: &self.objects }
    }
}
