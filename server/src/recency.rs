//! What a key's 24 access bits mean under each eviction policy.
//!
//! They are the time of its last use in seconds, or under LRM of its last change. Under LFU they
//! are 16 bits of minutes and a logarithmic counter, as in Redis.
//!
//! Under LRU the top bit is flipped until a key's first use after its creation. Such a key counts as
//! a second older and ages a quarter faster, so that cold data displaces less of what is in use.

use rdb::Usage;
use store::Millis;

use crate::config::{Config, MaxmemoryPolicy};

const MASK: u32 = (1 << 24) - 1;
const UNUSED: u32 = 1 << 23;
/// A new key's counter, which lets it outlast keys that have long been idle.
pub const FIRST_COUNT: u8 = 5;

/// Which keys a policy evicts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    LeastRecentlyUsed,
    LeastRecentlyModified,
    LeastFrequentlyUsed,
    NearestDeadline,
    #[default]
    Random,
}

impl From<MaxmemoryPolicy> for Order {
    fn from(policy: MaxmemoryPolicy) -> Self {
        use MaxmemoryPolicy::*;
        match policy {
            AllkeysLru | VolatileLru => Self::LeastRecentlyUsed,
            AllkeysLrm | VolatileLrm => Self::LeastRecentlyModified,
            AllkeysLfu | VolatileLfu => Self::LeastFrequentlyUsed,
            VolatileTtl => Self::NearestDeadline,
            AllkeysRandom | VolatileRandom | NoEviction => Self::Random,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct AccessClock {
    seconds: u32,
    /// The bits of a key that is created now.
    fresh: u32,
    minutes: u16,
    pub order: Order,
    /// Whether keys may have the top bit flipped, which outlasts the policy.
    has_flipped: bool,
    log_factor: u32,
    decay_minutes: u32,
}

impl AccessClock {
    #[inline(never)]
    pub fn set_time(&mut self, now: Millis) {
        (self.seconds, self.minutes) = ((now / 1000) as u32 & MASK, (now / 60_000) as u16);
        self.fresh = match self.order {
            Order::LeastRecentlyUsed => self.seconds ^ UNUSED,
            Order::LeastFrequentlyUsed => self.counting(FIRST_COUNT),
            _ => self.seconds,
        };
    }

    pub fn at(mut self, now: Millis) -> Self {
        self.set_time(now);
        self
    }

    pub fn configure(&mut self, config: &Config, now: Millis) {
        self.order = config.maxmemory_policy.into();
        self.has_flipped |= self.order == Order::LeastRecentlyUsed;
        (self.log_factor, self.decay_minutes) = (config.lfu_log_factor, config.lfu_decay_time);
        self.set_time(now);
    }

    /// The clock of last use.
    #[inline]
    pub fn seconds(&self) -> u32 {
        self.seconds
    }

    #[inline]
    pub fn fresh(&self) -> u32 {
        self.fresh
    }

    pub fn counts_uses(&self) -> bool {
        self.order == Order::LeastFrequentlyUsed
    }

    #[inline]
    fn longest_idle(&self) -> u32 {
        if self.has_flipped { MASK - UNUSED } else { MASK }
    }

    #[inline]
    pub fn idle_seconds(&self, bits: u32) -> u32 {
        self.seconds.wrapping_sub(bits) & self.longest_idle()
    }

    /// In quarters of a second.
    #[inline]
    pub fn weighted_age(&self, bits: u32) -> u32 {
        let idle = self.idle_seconds(bits);
        if self.seconds.wrapping_sub(bits) & UNUSED == 0 { 4 * idle } else { 5 * (idle + 1) }
    }

    #[inline]
    pub fn frequency(&self, bits: u32) -> u8 {
        let idle_minutes = u32::from(self.minutes.wrapping_sub((bits >> 8) as u16));
        let decay = idle_minutes.checked_div(self.decay_minutes).unwrap_or(0);
        (bits & 0xff).saturating_sub(decay) as u8
    }

    #[inline]
    fn counting(&self, count: u8) -> u32 {
        u32::from(self.minutes) << 8 | u32::from(count)
    }

    /// Each step up takes `lfu-log-factor` more uses than the one before, on average.
    #[inline]
    pub fn count_use(&self, bits: u32, rng: &mut fastrand::Rng) -> u32 {
        let count = self.frequency(bits);
        let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.log_factor);
        self.counting(count.saturating_add((rng.u64(..=odds) == 0).into()))
    }

    /// The bits of a key that comes from elsewhere.
    pub fn bits_for(&self, usage: Option<Usage>) -> u32 {
        match usage {
            Some(Usage::Frequency(count)) if self.counts_uses() => self.counting(count),
            Some(Usage::IdleSeconds(idle)) if !self.counts_uses() => {
                self.seconds.wrapping_sub(idle.min(self.longest_idle().into()) as u32) & MASK
            }
            _ => self.fresh,
        }
    }

    /// What a snapshot says of a key. As in Redis, only LRU and LFU have it say anything.
    #[inline]
    pub fn usage(&self, bits: u32) -> Option<Usage> {
        match self.order {
            Order::LeastRecentlyUsed => Some(Usage::IdleSeconds(self.idle_seconds(bits).into())),
            Order::LeastFrequentlyUsed => Some(Usage::Frequency(self.frequency(bits))),
            _ => None,
        }
    }
}
