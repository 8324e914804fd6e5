//! Counts, sizes and permissions.

use std::fmt::Display;

use super::{Parsed, Syntax, parse_as};
use crate::config::{CpuList, IoThreads, MemoryShare};

pub const INT_MAX: i128 = i32::MAX as i128;
pub const LONG_MAX: i128 = i64::MAX as i128;

/// A decimal integer from the first bound to the second.
pub struct Integer(pub i128, pub i128);

impl<T: TryFrom<i128> + Display> Syntax<T> for Integer {
    fn parse(&self, text: &[u8]) -> Parsed<T> {
        // Redis takes only the shortest spelling: no `+1`, `01` or `-0`.
        let number = parse_as::<i64>(text)
            .filter(|number| number.to_string().as_bytes() == text)
            .ok_or("argument couldn't be parsed into an integer")?;
        within(number.into(), self.0, self.1)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        match (self.0, self.1) {
            (min, _) if min < -INT_MAX => "an integer".into(),
            (min, INT_MAX..) => format!("{min} or more"),
            (min, max) => format!("{min} to {max}"),
        }
    }
}

/// A number of bytes, with an optional unit, from the first bound to the second.
pub struct Size(pub i128, pub i128);

impl<T: TryFrom<i128> + Display> Syntax<T> for Size {
    fn parse(&self, text: &[u8]) -> Parsed<T> {
        let bytes = parse_size(text).ok_or("argument must be a memory value")?;
        within(bytes.into(), self.0, self.1)
    }

    fn print(&self, value: &T) -> Vec<u8> {
        value.to_string().into()
    }

    fn write(&self, value: &T) -> Vec<u8> {
        let bytes: u64 = value.to_string().parse().expect("a size is a number");
        let fits = |&(shift, _): &(u32, &str)| bytes > 0 && bytes.trailing_zeros() >= shift;
        let (shift, unit) =
            [(30, "gb"), (20, "mb"), (10, "kb")].into_iter().find(fits).unwrap_or_default();
        format!("{}{unit}", bytes >> shift).into()
    }

    fn describe(&self) -> String {
        match self.0 {
            0 => "a size".into(),
            min => format!("a size of {min} or more"),
        }
    }
}

/// A size, or a percentage.
pub struct SizeOrPercent;

impl Syntax<MemoryShare> for SizeOrPercent {
    fn parse(&self, text: &[u8]) -> Parsed<MemoryShare> {
        match text.strip_suffix(b"%").and_then(parse_as::<u64>) {
            Some(0) => Ok(MemoryShare::Bytes(0)),
            Some(percent @ ..=100) => Ok(MemoryShare::Percent(percent as u8)),
            Some(_) => Err("percentage argument must be less or equal to 100".into()),
            None => parse_size(text)
                .map(MemoryShare::Bytes)
                .ok_or("argument must be a memory or percent value".into()),
        }
    }

    fn print(&self, value: &MemoryShare) -> Vec<u8> {
        match value {
            MemoryShare::Bytes(bytes) => bytes.to_string().into(),
            MemoryShare::Percent(percent) => format!("{percent}%").into(),
        }
    }

    fn describe(&self) -> String {
        "a size or a percentage".into()
    }
}

/// File permissions in octal.
pub struct Permissions;

impl Syntax<u32> for Permissions {
    fn parse(&self, text: &[u8]) -> Parsed<u32> {
        match u32::from_str_radix(&String::from_utf8_lossy(text), 8) {
            Ok(mode @ ..=0o777) => Ok(mode),
            Ok(_) => Err("argument must be between 0 and 777 inclusive".into()),
            Err(_) => Err("argument couldn't be parsed as an octal number".into()),
        }
    }

    fn print(&self, value: &u32) -> Vec<u8> {
        format!("{value:o}").into()
    }

    fn describe(&self) -> String {
        "0 to 777, in octal".into()
    }
}

/// `auto`, or a number of threads.
pub struct ThreadCount;

impl Syntax<IoThreads> for ThreadCount {
    fn parse(&self, text: &[u8]) -> Parsed<IoThreads> {
        if text.eq_ignore_ascii_case(b"auto") {
            return Ok(IoThreads::Auto);
        }
        Integer(1, 128).parse(text).map(IoThreads::Fixed)
    }

    fn print(&self, value: &IoThreads) -> Vec<u8> {
        match value {
            IoThreads::Auto => "auto".into(),
            IoThreads::Fixed(count) => count.to_string().into(),
        }
    }

    fn describe(&self) -> String {
        "auto, or 1 to 128".into()
    }
}

/// CPU numbers and ranges.
pub struct Cpus;

impl Syntax<CpuList> for Cpus {
    fn parse(&self, text: &[u8]) -> Parsed<CpuList> {
        String::from_utf8_lossy(text).parse()
    }

    fn print(&self, value: &CpuList) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        "CPUs, such as 0-7:2,9".into()
    }
}

/// As in Redis, no digits mean zero and too many mean the largest size.
pub(super) fn parse_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    let unit: u64 = match unit.to_ascii_lowercase().as_slice() {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let count = match digits {
        [] => 0,
        _ => parse_as(digits).unwrap_or(u64::MAX),
    };
    Some(count.saturating_mul(unit))
}

fn within<T: TryFrom<i128>>(number: i128, min: i128, max: i128) -> Parsed<T> {
    T::try_from(number)
        .ok()
        .filter(|_| (min..=max).contains(&number))
        .ok_or_else(|| format!("argument must be between {min} and {max} inclusive"))
}
