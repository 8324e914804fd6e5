//! Address space for pages, taken from the kernel and given back a page at a time.
#![allow(unsafe_code)]

use memmap2::{MmapMut, MmapOptions, UncheckedAdvice};

pub const PAGE_SIZE: usize = 64 * 1024;
const REGION_SIZE: usize = 8 << 20;

/// One range of addresses from zero up, made of separate mappings.
#[derive(Default)]
pub struct Regions(Vec<MmapMut>);

impl Regions {
    /// Makes the page at `address`, the first not yet used, available.
    pub fn extend_to(&mut self, address: usize) {
        if address / REGION_SIZE == self.0.len() {
            let region = MmapOptions::new().len(REGION_SIZE).no_reserve_swap().map_anon();
            self.0.push(region.expect("out of memory"));
        }
    }

    /// The bytes from `address` to the end of its region.
    #[inline]
    pub fn at(&self, address: usize) -> &[u8] {
        &self.0[address / REGION_SIZE][address % REGION_SIZE..]
    }

    #[inline]
    pub fn at_mut(&mut self, address: usize) -> &mut [u8] {
        &mut self.0[address / REGION_SIZE][address % REGION_SIZE..]
    }

    pub fn copy(&mut self, from: usize, to: usize, len: usize) {
        let (source, target) = (from % REGION_SIZE..from % REGION_SIZE + len, to % REGION_SIZE);
        match self.0.get_disjoint_mut([from / REGION_SIZE, to / REGION_SIZE]) {
            Ok([from, to]) => to[target..][..len].copy_from_slice(&from[source]),
            Err(_) => self.0[from / REGION_SIZE].copy_within(source, target),
        }
    }

    /// Returns a page's memory to the system. It reads as zeros afterwards.
    pub fn release(&mut self, address: usize) {
        let (region, offset) = (&self.0[address / REGION_SIZE], address % REGION_SIZE);
        // SAFETY: this amounts to writing zeros, and `&mut self` rules out any reference to them.
        // If it fails, the memory merely stays resident.
        let _ =
            unsafe { region.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, PAGE_SIZE) };
    }
}
