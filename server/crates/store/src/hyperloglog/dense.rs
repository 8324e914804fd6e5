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

vectorized! {
    pub fn merge(body: &[u8], registers: &mut Registers) {
        for (group, registers) in body.as_chunks().0.iter().zip(registers.as_chunks_mut::<4>().0) {
            let values = spread(*group);
            for place in 0..4 {
                registers[place] = registers[place].max(values[place]);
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
