//! Six bits for each register, lowest bits first, so that three bytes hold four registers.

use super::{Observation, REGISTERS, Registers};
use crate::vector::vectorized;

pub const SIZE: usize = REGISTERS / 4 * 3;

#[inline(always)]
fn spread([a, b, c]: [u8; 3]) -> [u8; 4] {
    [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2]
}

#[inline(always)]
fn squeeze([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

#[inline]
pub fn get(body: &[u8], index: usize) -> u8 {
    spread(body.as_chunks().0[index / 4])[index % 4]
}

#[inline]
pub fn raise(body: &mut [u8], Observation { index, rank }: Observation) {
    if get(body, index) < rank {
        let group = &mut body.as_chunks_mut().0[index / 4];
        let mut registers = spread(*group);
        registers[index % 4] = rank;
        *group = squeeze(registers);
    }
}

/// [`spread`] for four groups, in words, which vectorizes far better than bytes at a stride of three.
#[inline(always)]
fn spread_four(groups: &[u8; 12], registers: &mut [u8; 16]) {
    let (words, word) = (groups.as_chunks().0, u32::from_le_bytes);
    let (a, b, c) = (word(words[0]), word(words[1]), word(words[2]));
    let groups = [a, a >> 24 | b << 8, b >> 16 | c << 16, c >> 8];
    for (group, registers) in groups.into_iter().zip(registers.as_chunks_mut().0) {
        let register = |place: u32| (group << (2 * place)) & (63 << (8 * place));
        *registers = (register(0) | register(1) | register(2) | register(3)).to_le_bytes();
    }
}

vectorized! {
    pub fn merge(body: &[u8], registers: &mut Registers) {
        let blocks = body.as_chunks::<768>().0.iter();
        for (block, registers) in blocks.zip(registers.as_chunks_mut::<1024>().0) {
            let mut values = [0; 1024];
            for (groups, values) in block.as_chunks().0.iter().zip(values.as_chunks_mut().0) {
                spread_four(groups, values);
            }
            for at in 0..values.len() {
                registers[at] = registers[at].max(values[at]);
            }
        }
    }
}

vectorized! {
    pub fn pack(registers: &Registers, body: &mut [u8]) {
        for (group, registers) in body.as_chunks_mut().0.iter_mut().zip(registers.as_chunks().0) {
            *group = squeeze(*registers);
        }
    }
}
