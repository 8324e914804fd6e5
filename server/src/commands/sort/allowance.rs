//! The limit on SORT's result, which GET patterns can make far larger than any stored data.

use store::string::Text;

use super::Texts;
use crate::command::prelude::*;
use crate::config::Config;

/// What an item counts for besides its text.
const ITEM_SIZE: usize = 16;
const EXCEEDED: Error = Error::new(
    "ERR SORT result exceeds the size of the sorted value by more than twice proto-max-bulk-len",
);

/// The bytes of text that a result may still take.
pub struct Allowance(usize);

impl Allowance {
    /// Fails at once if there are too many `items`, whatever their texts.
    pub fn new(config: &Config, elements: &Texts, items: usize) -> Outcome<Self> {
        let source = elements.total_bytes() + elements.len() * ITEM_SIZE;
        let limit = (config.proto_max_bulk_len as usize).saturating_mul(2).saturating_add(source);
        limit.checked_sub(items.saturating_mul(ITEM_SIZE)).map(Self).ok_or(EXCEEDED)
    }

    #[inline]
    pub fn spend(&mut self, text: Option<Text<'_>>) -> Outcome {
        let Some(left) = self.0.checked_sub(text.map_or(0, |text| text.len())) else {
            return Err(EXCEEDED);
        };
        self.0 = left;
        Ok(())
    }
}
