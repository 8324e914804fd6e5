//! A version for each watched key. A write costs the same however many clients watch.

use ahash::HashMap;

pub type Version = u64;

#[derive(Default)]
struct Watch {
    watchers: usize,
    version: Version,
}

#[derive(Default)]
pub struct Watches {
    /// By database.
    tables: Vec<HashMap<Box<[u8]>, Watch>>,
    keys: usize,
}

impl Watches {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.keys == 0
    }

    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn add(&mut self, database: usize, key: &[u8]) -> Version {
        self.tables.resize_with(self.tables.len().max(database + 1), HashMap::default);
        let watch = self.tables[database].entry(key.into()).or_default();
        self.keys += usize::from(watch.watchers == 0);
        watch.watchers += 1;
        watch.version
    }

    pub fn remove(&mut self, database: usize, key: &[u8]) {
        let watch = self.tables[database].get_mut(key).expect("it was added");
        watch.watchers -= 1;
        if watch.watchers == 0 {
            self.tables[database].remove(key);
            self.keys -= 1;
        }
    }

    pub fn version(&self, database: usize, key: &[u8]) -> Version {
        self.tables[database][key].version
    }

    pub(super) fn touch(&mut self, database: usize, key: &[u8]) {
        if let Some(watch) = self.tables.get_mut(database).and_then(|table| table.get_mut(key)) {
            watch.version += 1;
        }
    }

    pub(super) fn touch_each(&mut self, database: usize, is_affected: impl Fn(&[u8]) -> bool) {
        for (key, watch) in self.tables.get_mut(database).into_iter().flatten() {
            watch.version += u64::from(is_affected(key));
        }
    }
}
