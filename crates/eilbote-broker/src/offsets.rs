//! The offsets that consumer groups have committed. They live in the journal.

use serde::{Deserialize, Serialize};

use crate::journal::{Change, Journal, Key};

/// The offset from which a group continues in one partition.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

/// The group and the partition that a committed offset belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct GroupPartition {
    pub group: String,
    pub topic: String,
    pub partition: i32,
}

impl GroupPartition {
    pub fn key(&self) -> Key {
        let Self { group, topic, partition } = self.clone();
        Key::Offset { group, topic, partition }
    }
}

impl Journal {
    pub fn committed(&self, place: &GroupPartition) -> Option<Committed> {
        self.get(&place.key()).ok()?
    }

    /// The offsets of one group, or of all.
    pub fn offsets(&self, of: Option<&str>) -> Vec<(GroupPartition, Committed)> {
        let first = Key::Offset { group: of.unwrap_or_default().into(), topic: String::new(), partition: 0 };
        let pick = |key: &Key| match key.clone() {
            Key::Offset { group, topic, partition } if of.is_none_or(|of| of == group) => {
                Some(GroupPartition { group, topic, partition })
            }
            _ => None,
        };
        self.range(first, pick).unwrap_or_default()
    }
}

pub(crate) fn commit((place, committed): &(GroupPartition, Committed)) -> Change {
    Change::set(place.key(), committed)
}
