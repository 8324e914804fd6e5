//! The search for a longest common subsequence, 64 cells at a time and in short steps.
//!
//! The classic table has a row per byte of the first string and a column per byte of the second.
//! Along a row its values rise by one or stay level, so a row is a bit per column, set where it
//! stays level, and the next row follows by one long addition (Crochemore and others, 2001).
//! Only the row that starts each band of rows is kept; the way back computes each band again.

use resp::Progress;

/// About the number of words that one step computes.
const BAND_WORDS: usize = 16 * 1024;

/// Bytes that follow one another in both strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub starts: [usize; 2],
    pub len: usize,
}

pub struct Search {
    first: Vec<u8>,
    second: Vec<u8>,
    /// The words in a row.
    width: usize,
    band_height: usize,
    /// For each byte that the first string has, where its row in `occurrences` starts.
    offsets: [usize; 256],
    /// Rows with a bit wherever the second string has one byte. Row 0 takes the unwanted bytes.
    occurrences: Vec<u64>,
    band_starts: Vec<u64>,
    /// The rows of one band, after the row that starts it.
    band: Vec<u64>,
    rows_measured: usize,
    length: usize,
    /// The lengths of the two prefixes that the way back has yet to cross.
    remaining: [usize; 2],
    runs: Vec<Run>,
}

impl Search {
    pub fn new(first: Vec<u8>, second: Vec<u8>) -> Self {
        let width = second.len().div_ceil(64).max(1);
        let (mut offsets, mut end) = ([0; 256], width);
        for &byte in &first {
            if offsets[usize::from(byte)] == 0 {
                offsets[usize::from(byte)] = end;
                end += width;
            }
        }
        let mut occurrences = vec![0; end];
        for (column, &byte) in second.iter().enumerate() {
            occurrences[offsets[usize::from(byte)] + column / 64] |= 1 << (column % 64);
        }
        Self {
            width,
            band_height: BAND_WORDS.div_ceil(width).max(first.len().isqrt()),
            offsets,
            occurrences,
            band_starts: vec![u64::MAX; width],
            band: Vec::new(),
            rows_measured: 0,
            length: 0,
            remaining: [first.len(), second.len()],
            runs: Vec::new(),
            first,
            second,
        }
    }

    /// Takes a step towards [`Search::length`].
    pub fn measure(&mut self) -> Progress {
        self.rows_measured = self.compute_band(self.rows_measured / self.band_height);
        let last = &self.band[self.band.len() - self.width..];
        if self.rows_measured < self.first.len() {
            self.band_starts.extend_from_slice(last);
            return Progress::More;
        }
        self.length = last.iter().map(|word| word.count_zeros() as usize).sum();
        Progress::Done
    }

    /// Takes a step towards [`Search::runs`].
    pub fn trace(&mut self) -> Progress {
        if self.rows_measured == self.first.len() {
            self.compute_band(self.remaining[0].saturating_sub(1) / self.band_height);
        } else if self.measure() == Progress::More {
            return Progress::More;
        }
        let [mut row, mut column] = self.remaining;
        let top = row.saturating_sub(1) / self.band_height * self.band_height;
        // Of several equally long answers, Redis gives the one that this order of moves finds.
        while row > top && column > 0 {
            let word = self.band[(row - top) * self.width + (column - 1) / 64];
            if self.first[row - 1] == self.second[column - 1] {
                let starts = [row - 1, column - 1];
                match self.runs.last_mut() {
                    Some(run) if run.starts == [row, column] => {
                        *run = Run { starts, len: run.len + 1 };
                    }
                    _ => self.runs.push(Run { starts, len: 1 }),
                }
                [row, column] = starts;
            } else if word >> ((column - 1) % 64) & 1 == 1 {
                column -= 1;
            } else {
                row -= 1;
            }
        }
        self.remaining = [row, column];
        if row == 0 || column == 0 { Progress::Done } else { Progress::More }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// From the last to the first.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The subsequence itself.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.runs.iter().rev().map(|run| &self.first[run.starts[0]..][..run.len])
    }

    /// Returns the number of the band's last row.
    fn compute_band(&mut self, number: usize) -> usize {
        let (width, top) = (self.width, number * self.band_height);
        let bytes = &self.first[top..self.first.len().min(top + self.band_height)];
        self.band.resize((bytes.len() + 1) * width, 0);
        let (mut above, rows) = self.band.split_at_mut(width);
        above.copy_from_slice(&self.band_starts[number * width..][..width]);
        for (row, &byte) in rows.chunks_exact_mut(width).zip(bytes) {
            let matches = &self.occurrences[self.offsets[usize::from(byte)]..];
            let mut carry = false;
            for ((word, &level), &matches) in row.iter_mut().zip(&*above).zip(matches) {
                (*word, carry) = level.carrying_add(level & matches, carry);
                *word |= level & !matches;
            }
            above = row;
        }
        top + bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The matched positions, from the last to the first, by the whole table.
    fn by_table(first: &[u8], second: &[u8]) -> Vec<[usize; 2]> {
        let mut table = vec![vec![0; second.len() + 1]; first.len() + 1];
        for (i, a) in first.iter().enumerate() {
            for (j, b) in second.iter().enumerate() {
                let skipping = table[i][j + 1].max(table[i + 1][j]);
                table[i + 1][j + 1] = skipping.max(table[i][j] + usize::from(a == b));
            }
        }
        let (mut i, mut j, mut matched) = (first.len(), second.len(), Vec::new());
        while i > 0 && j > 0 {
            if first[i - 1] == second[j - 1] {
                (i, j) = (i - 1, j - 1);
                matched.push([i, j]);
            } else if table[i - 1][j] > table[i][j - 1] {
                i -= 1;
            } else {
                j -= 1;
            }
        }
        matched
    }

    #[test]
    fn agrees_with_the_whole_table() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let letters = rng.u8(1..30);
            let [first, second] = [(); 2].map(|()| {
                let len = [0, 1, 63, 64, 65, 128, rng.usize(..300)][rng.usize(..7)];
                (0..len).map(|_| rng.u8(..letters)).collect::<Vec<_>>()
            });
            let expected = by_table(&first, &second);
            let mut search = Search { band_height: rng.usize(1..99), ..Search::new(first, second) };
            while search.trace() == Progress::More {}
            let matched = (search.runs().iter())
                .flat_map(|run| (0..run.len).rev().map(|at| run.starts.map(|start| start + at)));
            assert_eq!(matched.collect::<Vec<_>>(), expected);
            assert_eq!(search.length(), expected.len());
        }
    }
}
