//! One partition's log, and what its broker remembers of producers.

use std::collections::{BTreeMap, VecDeque};

use eilbote_wire::batch::{Header, TRANSACTIONAL};
use eilbote_wire::protocol::ResponseError::{self, *};

use crate::simulator::journal::RecordId;
use crate::simulator::scenario::{Release, Scenario, one_in};
use crate::simulator::tasks::wall_clock;

const REMEMBERED_BATCHES: usize = 5;
const PRODUCER_EXPIRY: i64 = 24 * 3_600_000;

/// A topic and a partition. A transaction knows them by name, so it carries over to a topic that is created anew.
pub type Name = (usize, i32);

/// What a consumer with `isolation.level=read_committed` makes of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Undecided,
    Visible,
    Aborted,
}

#[derive(Debug, Clone, Copy)]
pub struct Stored {
    pub record: RecordId,
    pub offset: i64,
    pub visibility: Visibility,
    producer: i64,
    /// How often the log had forgotten its producers by then.
    pub lapses: u32,
    /// Whether it came after its transaction had ended, to a broker that does not check that.
    pub stray: bool,
}

struct Producer {
    epoch: i16,
    /// Each batch's first and last sequence number, and its offset.
    batches: VecDeque<(i32, i32, i64)>,
    last_timestamp: i64,
}

#[derive(Default)]
pub struct Log {
    pub topic: usize,
    pub partition: i32,
    pub deleted: bool,
    pub records: Vec<Stored>,
    pub lapses: u32,
    next_offset: i64,
    producers: BTreeMap<i64, Producer>,
}

fn advance(sequence: i32, by: i32) -> i32 {
    sequence.wrapping_add(by) & i32::MAX
}

impl Log {
    pub fn new(topic: usize, partition: i32) -> Self {
        Self { topic, partition, ..Self::default() }
    }

    pub fn name(&self) -> Name {
        (self.topic, self.partition)
    }

    pub fn has_open_transaction(&self, producer: i64) -> bool {
        self.records.iter().any(|it| it.producer == producer && it.visibility == Visibility::Undecided)
    }

    /// As after retention or a day of silence. A producer with an open transaction is never forgotten.
    pub fn forget(&mut self) {
        if !self.producers.is_empty() && !self.producers.keys().any(|id| self.has_open_transaction(*id)) {
            tracing::info!("topic {} partition {} forgets its producers", self.topic, self.partition);
            self.producers.clear();
            self.lapses += 1;
        }
    }

    /// A snapshot holds only each producer's last batch.
    pub fn restore_from_snapshot(&mut self) {
        for producer in self.producers.values_mut() {
            producer.batches.drain(..producer.batches.len().saturating_sub(1));
        }
    }

    pub fn check_epoch(&self, producer: i64, epoch: i16) -> Result<(), ResponseError> {
        if self.producers.get(&producer).is_some_and(|it| epoch < it.epoch) {
            Err(InvalidProducerEpoch)
        } else {
            Ok(())
        }
    }

    /// The offset of the batch that this one repeats, if it repeats one.
    pub fn check_sequence(
        &mut self,
        header: &Header,
        scenario: &Scenario,
        must_start_at_zero: bool,
    ) -> Result<Option<i64>, ResponseError> {
        if self.producers.values().all(|it| wall_clock() - it.last_timestamp > PRODUCER_EXPIRY) && one_in(3) {
            self.forget();
        }
        self.check_epoch(header.producer_id, header.producer_epoch)?;
        let (first, last) = (header.base_sequence, advance(header.base_sequence, header.count - 1));
        let at_zero = first == scenario.first_sequence;
        let in_order = match self.producers.get(&header.producer_id) {
            None if !at_zero && scenario.shape.release == Release::V2_1 => return Err(UnknownProducerId),
            None => at_zero || !must_start_at_zero,
            Some(known) if known.epoch == header.producer_epoch => {
                if let Some((.., offset)) = known.batches.iter().find(|it| (it.0, it.1) == (first, last)) {
                    return Ok(Some(*offset));
                }
                known.batches.back().map_or(at_zero, |(_, previous, _)| first == advance(*previous, 1))
            }
            Some(_) => at_zero,
        };
        if in_order { Ok(None) } else { Err(OutOfOrderSequenceNumber) }
    }

    pub fn append(&mut self, header: &Header, records: &[RecordId], stray: bool) -> i64 {
        let (base_offset, producer, lapses) = (self.next_offset, header.producer_id, self.lapses);
        let visibility = if header.has(TRANSACTIONAL) { Visibility::Undecided } else { Visibility::Visible };
        let stored = |(&record, offset)| Stored { record, offset, visibility, producer, lapses, stray };
        self.records.extend(records.iter().zip(base_offset..).map(stored));
        self.next_offset += records.len() as i64;
        if producer >= 0 {
            let batches = &mut self.remember(producer, header.producer_epoch, header.max_timestamp).batches;
            batches.push_back((header.base_sequence, advance(header.base_sequence, header.count - 1), base_offset));
            batches.drain(..batches.len().saturating_sub(REMEMBERED_BATCHES));
        }
        base_offset
    }

    /// A marker decides all of the producer's undecided records, whatever their epoch.
    pub fn mark(&mut self, producer: i64, epoch: i16, outcome: Visibility) {
        let open =
            self.records.iter_mut().filter(|it| it.producer == producer && it.visibility == Visibility::Undecided);
        open.for_each(|stored| stored.visibility = outcome);
        self.next_offset += 1;
        self.remember(producer, epoch, wall_clock());
    }

    fn remember(&mut self, id: i64, epoch: i16, timestamp: i64) -> &mut Producer {
        let producer =
            self.producers.entry(id).or_insert(Producer { epoch, batches: VecDeque::new(), last_timestamp: 0 });
        if epoch > producer.epoch {
            (producer.epoch, producer.batches) = (epoch, VecDeque::new());
        }
        producer.last_timestamp = timestamp;
        producer
    }
}
