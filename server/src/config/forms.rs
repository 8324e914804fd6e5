//! The limits that decide which form a value takes.

use rdb::Forms;
use resp::DoubleText;
use store::{hash, list, set, sorted_set, stream};

use super::Config;

impl Config {
    #[inline]
    pub fn list_limit(&self) -> list::Limit {
        list::Limit(self.list_max_listpack_size)
    }

    #[inline]
    pub fn set_limits(&self) -> set::Limits {
        set::Limits {
            integers: self.set_max_intset_entries,
            entries: self.set_max_listpack_entries,
            length: self.set_max_listpack_value,
        }
    }

    #[inline]
    pub fn hash_limits(&self) -> hash::Limits {
        hash::Limits {
            entries: self.hash_max_listpack_entries,
            length: self.hash_max_listpack_value,
        }
    }

    #[inline]
    pub fn sorted_set_limits(&self) -> sorted_set::Limits {
        sorted_set::Limits {
            members: self.zset_max_listpack_entries,
            name_len: self.zset_max_listpack_value,
        }
    }

    #[inline]
    pub fn stream_retention(&self) -> stream::Retention {
        stream::Retention {
            seconds: self.stream_idmp_duration,
            per_producer: self.stream_idmp_maxsize,
        }
    }

    /// For values that are restored or loaded.
    pub fn forms(&self) -> Forms {
        Forms {
            list: self.list_limit(),
            set: self.set_limits(),
            hash: self.hash_limits(),
            sorted_set: self.sorted_set_limits(),
            retention: self.stream_retention(),
            spell_double: |double, text| text.extend(DoubleText::new(double).as_bytes()),
        }
    }
}
