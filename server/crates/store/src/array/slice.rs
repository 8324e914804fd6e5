//! Neighbouring elements in one buffer: a header and three columns.
//!
//! | Column | For each element | Left out when |
//! |---|---|---|
//! | indexes | the low 1, 2, 4 or 8 bytes of its index | the indexes are consecutive |
//! | offsets | where its cell starts, and whether that is an integer | all cells are alike |
//! | cells | its bytes | |
//!
//! So a gap costs nothing, and any element is read without passing over the others. The last cell
//! runs to the end of the buffer, which lets a slice of one element have any size.

use std::ops::Range;

use super::Element;
use crate::allocation::REFERENCE_COUNT;
use crate::packed::{read_array, write_bytes};

pub const HEADER_SIZE: usize = 13;
/// The most bytes of a slice with several elements. A reference count brings it to 4 KB.
pub const SIZE_LIMIT: usize = 4096 - REFERENCE_COUNT;
/// The most elements of a slice.
pub const COUNT_LIMIT: usize = 1024;
/// The most that the first two columns take for an element.
pub const MOST_OVERHEAD: usize = 10;

/// Marks an offset, or the size of alike cells, as an integer's.
const INTEGER: u16 = 1 << 15;
/// In place of the size of alike cells.
const VARIED: u16 = u16::MAX;

pub type Item<'a> = (u64, Element<'a>);

/// All zero for an empty slice.
#[derive(Clone, Copy, Default)]
pub struct Header {
    first: u64,
    count: usize,
    cell: u16,
    index_width: usize,
}

impl Header {
    /// The tightest layout of `items`, which are in order, and the size that it gives them.
    pub fn fit(items: &[Item<'_>]) -> (Self, usize) {
        let (Some(&(first, _)), Some(&(last, _))) = (items.first(), items.last()) else {
            return (Self::default(), HEADER_SIZE);
        };
        let count = items.len();
        let (mut total, mut widest, mut integers) = (0, 0, 0);
        for (_, element) in items {
            total += element.size();
            widest = widest.max(element.size());
            integers += usize::from(element.is_integer());
        }
        let (cell, size) = match (widest * count, total + 2 * count) {
            (alike, varied) if integers == count && alike <= varied => {
                (widest as u16 | INTEGER, alike)
            }
            (alike, _) if integers == 0 && alike == total => (widest.min(SIZE_LIMIT) as u16, alike),
            (_, varied) => (VARIED, varied),
        };
        let index_width = match last - first {
            span if span == count as u64 - 1 => 0,
            span => (span.ilog2() as usize / 8 + 1).next_power_of_two(),
        };
        (Self { first, count, cell, index_width }, HEADER_SIZE + count * index_width + size)
    }

    /// Writes the slice that [`Header::fit`] measured.
    pub fn write_slice(self, items: &[Item<'_>], out: &mut [u8]) {
        self.write(out);
        let (mut indexes, rest) = out[HEADER_SIZE..].split_at_mut(self.count * self.index_width);
        let (mut offsets, cells) = rest.split_at_mut(self.count * self.offset_width());
        let mut start = 0;
        for &(index, element) in items {
            write_bytes(&mut indexes, &index.to_le_bytes()[..self.index_width]);
            write_bytes(&mut offsets, &offset(start, element)[..self.offset_width()]);
            let end = start + self.cell_size(element);
            element.write(&mut cells[start..end]);
            start = end;
        }
    }

    #[inline]
    fn write(self, mut out: &mut [u8]) {
        write_bytes(&mut out, &self.first.to_le_bytes());
        write_bytes(&mut out, &(self.count as u16).to_le_bytes());
        write_bytes(&mut out, &self.cell.to_le_bytes());
        write_bytes(&mut out, &[self.index_width as u8]);
    }

    #[inline]
    fn offset_width(self) -> usize {
        if self.cell == VARIED { 2 } else { 0 }
    }

    #[inline]
    fn cell_size(self, element: Element<'_>) -> usize {
        let is_widened = self.cell != VARIED && element.is_integer();
        if is_widened { usize::from(self.cell & !INTEGER) } else { element.size() }
    }

    #[inline]
    fn admits(self, element: Element<'_>) -> bool {
        let size = usize::from(self.cell & !INTEGER);
        match element {
            _ if self.cell == VARIED => true,
            Element::Integer(_) => self.cell & INTEGER != 0 && element.size() <= size,
            Element::Text(text) => self.cell & INTEGER == 0 && text.len() == size,
        }
    }

    /// Whether its index column can tell apart the indexes up to `last`.
    #[inline]
    fn reaches(self, last: u64) -> bool {
        match self.index_width {
            0 => last - self.first == self.count as u64 - 1,
            width => last - self.first <= u64::MAX >> (64 - 8 * width),
        }
    }
}

#[inline]
fn offset(start: usize, element: Element<'_>) -> [u8; 2] {
    (start as u16 | if element.is_integer() { INTEGER } else { 0 }).to_le_bytes()
}

/// An element's rank is its place among those of the slice.
#[derive(Clone, Copy, Default)]
pub struct Slice<'a> {
    header: Header,
    indexes: &'a [u8],
    offsets: &'a [[u8; 2]],
    cells: &'a [u8],
}

impl<'a> Slice<'a> {
    #[inline]
    pub fn new(mut bytes: &'a [u8]) -> Self {
        let header = Header {
            first: u64::from_le_bytes(read_array(&mut bytes)),
            count: u16::from_le_bytes(read_array(&mut bytes)).into(),
            cell: u16::from_le_bytes(read_array(&mut bytes)),
            index_width: u8::from_le_bytes(read_array(&mut bytes)).into(),
        };
        let (indexes, rest) = bytes.split_at(header.count * header.index_width);
        let (offsets, cells) = rest.split_at(header.count * header.offset_width());
        Self { header, indexes, offsets: offsets.as_chunks().0, cells }
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.header.count
    }

    #[inline]
    pub fn is_dense(&self) -> bool {
        self.header.index_width == 0
    }

    /// From its first index to just past its last.
    #[inline]
    pub fn extent(&self) -> Range<u64> {
        self.header.first..self.count().checked_sub(1).map_or(0, |last| self.index(last) + 1)
    }

    /// The number of its elements before `index`.
    #[inline]
    pub fn rank(&self, index: u64) -> usize {
        let first = self.header.first;
        let distance = index.saturating_sub(first);
        match self.header.index_width {
            0 => distance.min(self.count() as u64) as usize,
            1 => self.column::<1>().partition_point(|low| beyond(first, low) < distance),
            2 => self.column::<2>().partition_point(|low| beyond(first, low) < distance),
            4 => self.column::<4>().partition_point(|low| beyond(first, low) < distance),
            _ => self.column::<8>().partition_point(|low| beyond(first, low) < distance),
        }
    }

    #[inline]
    pub fn ranks(&self, range: &Range<u64>) -> Range<usize> {
        let start = self.rank(range.start);
        if range.end - range.start != 1 {
            return start..self.rank(range.end);
        }
        start..start + usize::from(start < self.count() && self.index(start) == range.start)
    }

    #[inline(always)]
    pub fn index(&self, rank: usize) -> u64 {
        let first = self.header.first;
        first
            + match self.header.index_width {
                0 => rank as u64,
                1 => beyond(first, &self.column::<1>()[rank]),
                2 => beyond(first, &self.column::<2>()[rank]),
                4 => beyond(first, &self.column::<4>()[rank]),
                _ => beyond(first, &self.column::<8>()[rank]),
            }
    }

    #[inline(always)]
    pub fn element(&self, rank: usize) -> Element<'a> {
        let marked = self.offsets.get(rank).map_or(self.header.cell, |&o| u16::from_le_bytes(o));
        Element::read(&self.cells[self.cell_range(rank..rank + 1)], marked & INTEGER != 0)
    }

    #[inline(always)]
    pub fn item(&self, rank: usize) -> Item<'a> {
        (self.index(rank), self.element(rank))
    }

    pub fn items(self, ranks: Range<usize>) -> impl Iterator<Item = Item<'a>> {
        ranks.map(move |rank| self.item(rank))
    }

    /// How to put `item`, or nothing, in the place of `ranks`; `None` if the result needs another
    /// layout, or is too large.
    #[inline]
    pub fn plan<'i>(&self, ranks: Range<usize>, item: Option<Item<'i>>) -> Option<Plan<'i>> {
        let (old, index) = (self.header, item.map(|(index, _)| index));
        let count = old.count - ranks.len() + usize::from(item.is_some());
        let mut header = Header { count, ..old };
        if ranks.len() == old.count {
            let (header, size) = Header::fit(item.as_slice());
            return (size <= SIZE_LIMIT).then_some(Plan { header, size, item, part: None });
        } else if ranks.start == 0 {
            header.first = index.unwrap_or_else(|| self.index(ranks.end));
        }
        let last = match ranks.end == old.count {
            true => index.unwrap_or_else(|| self.index(ranks.start - 1)),
            false => self.index(old.count - 1),
        };
        let cells = self.cell_range(ranks.clone());
        let size = HEADER_SIZE
            + count * (old.index_width + old.offset_width())
            + (self.cells.len() - cells.len())
            + item.map_or(0, |(_, element)| old.cell_size(element));
        let fits = size <= SIZE_LIMIT && count <= COUNT_LIMIT && header.reaches(last);
        let part = Some(Part { old_count: old.count, ranks, cells });
        (fits && item.is_none_or(|(_, element)| old.admits(element))).then_some(Plan {
            header,
            size,
            item,
            part,
        })
    }

    #[inline]
    fn column<const WIDTH: usize>(&self) -> &'a [[u8; WIDTH]] {
        self.indexes.as_chunks().0
    }

    #[inline(always)]
    fn cell_range(&self, ranks: Range<usize>) -> Range<usize> {
        let start = |rank: usize| match self.offsets.get(rank) {
            _ if rank == self.count() => self.cells.len(),
            Some(&offset) => usize::from(u16::from_le_bytes(offset) & !INTEGER),
            None => rank * usize::from(self.header.cell & !INTEGER),
        };
        start(ranks.start)..start(ranks.end)
    }
}

/// How far past `first` the index with these low bytes is.
#[inline]
fn beyond<const WIDTH: usize>(first: u64, low: &[u8; WIDTH]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..WIDTH].copy_from_slice(low);
    u64::from_le_bytes(bytes).wrapping_sub(first) & (u64::MAX >> (64 - 8 * WIDTH))
}

/// A change that can be made in the slice's own buffer.
pub struct Plan<'a> {
    header: Header,
    /// The size of the slice afterwards.
    pub size: usize,
    item: Option<Item<'a>>,
    /// What is replaced, unless that is everything.
    part: Option<Part>,
}

struct Part {
    old_count: usize,
    ranks: Range<usize>,
    cells: Range<usize>,
}

impl Plan<'_> {
    /// `buffer` starts with the slice, which is `size` long, and has room for the result.
    #[inline]
    pub fn apply(self, buffer: &mut [u8], mut size: usize) {
        let Self { header, item, .. } = self;
        let Some(Part { old_count, ranks, cells }) = self.part else {
            return header.write_slice(item.as_slice(), buffer);
        };
        let (index_width, offset_width) = (header.index_width, header.offset_width());
        let offsets_at = HEADER_SIZE + old_count * index_width;
        let cells_at = offsets_at + old_count * offset_width;
        let (added, cell_size) = item.map_or((0, 0), |(_, new)| (1, header.cell_size(new)));

        if offset_width != 0 && cell_size != cells.len() {
            let shift = cell_size.wrapping_sub(cells.len()) as u16;
            for offset in buffer[offsets_at + 2 * ranks.end..cells_at].as_chunks_mut().0 {
                *offset = u16::from_le_bytes(*offset).wrapping_add(shift).to_le_bytes();
            }
        }
        // From the last column to the first, so that each is still where it was.
        let (index, element) = item.unwrap_or((0, Element::Text(b"")));
        element.write(splice(buffer, &mut size, cells_at, cells.clone(), cell_size));
        let columns: [(_, &[u8]); 2] = [
            (offsets_at, &offset(cells.start, element)[..offset_width]),
            (HEADER_SIZE, &index.to_le_bytes()[..index_width]),
        ];
        for (at, entry) in columns.into_iter().filter(|(_, entry)| !entry.is_empty()) {
            let old = ranks.start * entry.len()..ranks.end * entry.len();
            let new = &entry[..added * entry.len()];
            splice(buffer, &mut size, at, old, new.len()).copy_from_slice(new);
        }
        header.write(buffer);
    }
}

/// Turns `range` of the column that starts `at` into `len` bytes, for the caller to fill in.
#[inline]
fn splice<'a>(
    buffer: &'a mut [u8],
    size: &mut usize,
    at: usize,
    range: Range<usize>,
    len: usize,
) -> &'a mut [u8] {
    let start = at + range.start;
    if len != range.len() {
        buffer.copy_within(at + range.end..*size, start + len);
        *size = *size - range.len() + len;
    }
    &mut buffer[start..start + len]
}
