//! Values that say who sent them, and holding the logs against what was accepted.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use eilbote::Ack;
use eilbote_broker::TestCluster;

use crate::plan::{LARGEST_VALUE, Plan};

pub const SMALLEST_VALUE: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub caller: u16,
    /// Counts the caller's sends in the order in which they began.
    pub number: u32,
}

/// Runs of one byte between stretches of noise, so that some batches shrink and others do not.
static FILLING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = fastrand::Rng::with_seed(0);
    (0..2 * LARGEST_VALUE).map(|at| if at % 50_000 < 5000 { rng.u8(..) } else { b'x' }).collect()
});

impl Id {
    pub fn value(self, len: usize) -> Vec<u8> {
        let filling = &FILLING[self.number as usize * 7919 % LARGEST_VALUE..][..len - SMALLEST_VALUE];
        [&self.caller.to_be_bytes()[..], &self.number.to_be_bytes(), &(len as u32).to_be_bytes(), filling].concat()
    }

    fn of(value: &[u8]) -> Self {
        let (caller, number) = (value[..2].try_into().unwrap(), value[2..6].try_into().unwrap());
        let id = Self { caller: u16::from_be_bytes(caller), number: u32::from_be_bytes(number) };
        assert!(value == id.value(value.len()), "{id:?} is damaged");
        id
    }
}

/// What the producer has told the callers.
#[derive(Default)]
pub struct Books {
    /// Each with the index of its topic.
    pub accepted: Vec<(Id, usize)>,
    pub acks: Vec<(Id, Ack)>,
}

impl Books {
    pub fn extend(&mut self, other: Self) {
        self.accepted.extend(other.accepted);
        self.acks.extend(other.acks);
    }

    /// Checks that just the accepted records are stored: once, in each caller's order, and where their acks say.
    pub fn check(&self, plan: &Plan, cluster: &TestCluster) {
        let (mut places, mut stored) = (HashMap::new(), BTreeSet::new());
        for (topic, (name, partitions)) in plan.topics.iter().enumerate() {
            for partition in 0..*partitions {
                let mut latest = HashMap::new();
                for record in cluster.committed_records(name, partition) {
                    let id = Id::of(record.value.as_deref().unwrap());
                    assert_eq!(places.insert(id, (partition, Some(record.offset))), None, "{id:?} is stored twice");
                    let before = latest.insert(id.caller, id);
                    assert!(before < Some(id), "{id:?} is stored behind {before:?} in {name}-{partition}");
                    stored.insert((id, topic));
                }
            }
        }
        let accepted = self.accepted.iter().copied().collect::<BTreeSet<_>>();
        assert_eq!(accepted.difference(&stored).next(), None, "a record is lost");
        assert_eq!(stored.difference(&accepted).next(), None, "a cancelled or aborted record is stored");
        for (id, ack) in &self.acks {
            assert_eq!((ack.partition, ack.offset), places[id], "the ack of {id:?}");
        }
    }
}
