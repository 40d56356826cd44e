//! The short way into a batch, which is inlined into the caller.
//!
//! It serves a record that needs none of the user's code and fits into its partition's open batch. It only ever
//! declines, and then has changed nothing, so every rule and every error stands in the general path alone.

use super::Appender;
use crate::Record;
use crate::accumulator::{Arrival, Local, Watch};
use crate::config::hash_key;
use crate::memory::prefetch;

impl Appender {
    #[inline(always)]
    pub(super) fn append_plain<W: Watch>(&self, record: &Record<'_>, watch: &mut W) -> Option<W::Output> {
        let (accumulator, hooks) = (&*self.core.accumulator, &self.core.hooks);
        record.value.as_deref().inspect(|value| prefetch::value(value));
        if !hooks.interceptors.is_empty() || hooks.partitioner.is_some() || !accumulator.takes_all_records() {
            return None;
        }
        Local::with(
            #[inline(always)]
            |local| {
                let timestamp = record.timestamp.unwrap_or_else(|| local.timestamp(accumulator));
                let arrival = Arrival { record, fields_len: record.fields().encoded_len(), timestamp };
                if timestamp < 0 {
                    return None;
                }
                local.with_cursor(
                    accumulator,
                    &record.topic,
                    #[inline(always)]
                    |cursor| {
                        let (index, sticks) = match record.partition {
                            Some(partition) => (partition as usize, false),
                            None => match hash_key(&accumulator.settings, record.key.as_deref()).ok()? {
                                Some(hash) => (hash.checked_rem(cursor.queues.len() as u32)? as usize, false),
                                None => (cursor.sticky.current(&cursor.queues, arrival.fields_len)?, true),
                            },
                        };
                        let output = cursor.queues.get(index)?.append_quietly(accumulator, arrival, watch)?;
                        if sticks {
                            cursor.sticky.count(arrival.fields_len);
                        }
                        Some(output)
                    },
                )?
            },
        )
    }
}
