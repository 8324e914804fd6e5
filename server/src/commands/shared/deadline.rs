//! The four ways in which commands give and report a deadline.

use crate::command::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeForm {
    millis_per_unit: i64,
    pub is_relative: bool,
}

impl TimeForm {
    pub const EX: Self = Self { millis_per_unit: 1000, is_relative: true };
    pub const PX: Self = Self { millis_per_unit: 1, is_relative: true };
    pub const EXAT: Self = Self { millis_per_unit: 1000, is_relative: false };
    pub const PXAT: Self = Self { millis_per_unit: 1, is_relative: false };

    #[inline]
    pub fn from_word(word: &[u8]) -> Option<Self> {
        match word {
            b"EX" => Some(Self::EX),
            b"PX" => Some(Self::PX),
            b"EXAT" => Some(Self::EXAT),
            b"PXAT" => Some(Self::PXAT),
            _ => None,
        }
    }

    /// Unix time in milliseconds, possibly negative; `None` on overflow.
    #[inline]
    pub fn resolve(self, amount: i64, now: Millis) -> Option<i64> {
        let base = if self.is_relative { now as i64 } else { 0 };
        amount.checked_mul(self.millis_per_unit)?.checked_add(base)
    }

    /// The deadline in an option such as SET's, which must be positive.
    #[inline]
    pub fn parse(self, args: Args<'_>, index: usize, now: Millis) -> Outcome<Millis> {
        let amount = Some(args.integer(index)?).filter(|&amount| amount > 0);
        let deadline = amount.and_then(|amount| self.resolve(amount, now));
        deadline.map(|deadline| deadline as Millis).ok_or_else(|| invalid_time(args))
    }

    /// A deadline in this form, to the nearest unit.
    pub fn express(self, deadline: Millis, now: Millis) -> i64 {
        let unit = self.millis_per_unit as u64;
        ((self.millis(deadline, now) + unit / 2) / unit) as i64
    }

    pub fn express_rounded_up(self, deadline: Millis, now: Millis) -> i64 {
        self.millis(deadline, now).div_ceil(self.millis_per_unit as u64) as i64
    }

    fn millis(self, deadline: Millis, now: Millis) -> u64 {
        deadline.saturating_sub(now * u64::from(self.is_relative))
    }
}

pub fn invalid_time(args: Args<'_>) -> Error {
    format!("ERR invalid expire time in '{}' command", args.command().name).into()
}

/// Gives an existing key a deadline, or removes the key if that has passed. The effect names the
/// absolute time, so that it replays alike at any later moment.
pub fn expire_at(cx: &mut Context<'_>, key: Key<'_>, deadline: Millis) -> Outcome {
    if cx.keys.has_passed(deadline) {
        cx.keys.remove(key);
        cx.effects.instead(|effect| effect.bulks([b"DEL", key.bytes]));
        return Ok(());
    }
    cx.keys.write(key, |slot| {
        slot.set_deadline(Some(deadline));
        Ok(Change::new(Class::Generic, "expire"))
    })?;
    cx.effects.instead(|effect| {
        effect.bulks([b"PEXPIREAT", key.bytes, itoa::Buffer::new().format(deadline).as_bytes()]);
    });
    Ok(())
}

/// Returns whether the key had a deadline to remove.
pub fn persist(cx: &mut Context<'_>, key: Key<'_>) -> Outcome<bool> {
    let changed = cx.keys.write(key, |slot| {
        if slot.deadline().is_none() {
            return Ok(Change::NONE);
        }
        slot.set_deadline(None);
        Ok(Change::new(Class::Generic, "persist"))
    })?;
    if changed {
        cx.effects.instead(|effect| effect.bulks([b"PERSIST", key.bytes]));
    }
    Ok(changed)
}
