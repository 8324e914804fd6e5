//! Variable-length numbers and length-prefixed items: what packed collections are made of.

/// The bytes that [`write_number`] takes.
#[inline]
pub fn number_size(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

/// Writes at the front of `out` and advances it.
#[inline]
pub fn write_number(out: &mut &mut [u8], mut number: u64) {
    while number >= 0x80 {
        write_bytes(out, &[number as u8 | 0x80]);
        number >>= 7;
    }
    write_bytes(out, &[number as u8]);
}

/// Reads from the front of `bytes` and advances it.
#[inline]
pub fn read_number(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes[0];
        *bytes = &bytes[1..];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

#[inline]
pub fn write_bytes(out: &mut &mut [u8], bytes: &[u8]) {
    out.split_off_mut(..bytes.len()).expect("room was made").copy_from_slice(bytes);
}

#[inline]
pub fn read_bytes<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    bytes.split_off(..len).expect("a whole item was written")
}

#[inline]
pub fn read_array<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    read_bytes(bytes, N).try_into().expect("N bytes")
}

/// The bytes that [`write_item`] takes.
#[inline]
pub fn item_size(item: &[u8]) -> usize {
    number_size(item.len() as u64) + item.len()
}

#[inline]
pub fn write_item(out: &mut &mut [u8], item: &[u8]) {
    write_number(out, item.len() as u64);
    write_bytes(out, item);
}

#[inline]
pub fn read_item<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = read_number(bytes) as usize;
    read_bytes(bytes, len)
}

#[inline]
pub fn push_item(items: &mut Vec<u8>, item: &[u8]) {
    let start = items.len();
    items.resize(start + item_size(item), 0);
    write_item(&mut &mut items[start..], item);
}

/// Reads items until `bytes` ends.
#[inline]
pub fn items(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| read_item(&mut bytes)))
}
