//! A point in a replication stream, as dumps and the AOF record it.

use std::fmt;

use super::dataset::Dataset;

const REMARK: &str = "#ringkv-replication";

/// Names a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id([u8; 40]);

impl Id {
    pub const NONE: Self = Self([b'0'; 40]);

    pub fn random() -> Self {
        let (mut bytes, mut digits) = ([0; 20], [0; 40]);
        getrandom::fill(&mut bytes).expect("the kernel has random bytes");
        hex::encode_to_slice(bytes, &mut digits).expect("it has twice the length");
        Self(digits)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let digits: [u8; 40] = text.try_into().ok()?;
        digits
            .iter()
            .all(u8::is_ascii_hexdigit)
            .then(|| Self(digits.map(|it| it.to_ascii_lowercase())))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(out)
    }
}

/// A point in a stream, as a file records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub id: Id,
    pub offset: u64,
    /// The one that the stream has selected there.
    pub database: u32,
}

impl Position {
    pub fn aux(self) -> [(&'static str, String); 3] {
        [
            ("repl-stream-db", self.database.to_string()),
            ("repl-id", self.id.to_string()),
            ("repl-offset", self.offset.to_string()),
        ]
    }

    pub fn of_dump(dataset: &Dataset) -> Option<Self> {
        Self::parse(
            dataset.aux("repl-id")?,
            dataset.aux("repl-offset")?,
            dataset.aux("repl-stream-db")?,
        )
    }

    /// The line that ends an AOF at a clean stop. Redis passes over it.
    pub fn remark(self) -> String {
        format!("{REMARK} {} {} {}\r\n", self.id, self.offset, self.database)
    }

    pub fn of_remark(line: &[u8]) -> Option<Self> {
        let mut words =
            line.strip_prefix(REMARK.as_bytes())?.trim_ascii().split(|&byte| byte == b' ');
        Self::parse(words.next()?, words.next()?, words.next()?)
    }

    fn parse(id: &[u8], offset: &[u8], database: &[u8]) -> Option<Self> {
        let [offset, database] = [offset, database].map(store::number::parse_integer);
        Some(Self {
            id: Id::parse(id)?,
            offset: offset?.try_into().ok()?,
            database: database?.try_into().ok()?,
        })
    }
}
