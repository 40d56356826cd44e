//! The coordinator's state machine for one transactional id, in both generations of the protocol.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError::{self, *};

use super::log::{Log, Name, Visibility};
use crate::simulator::scenario::{Shape, one_in, up_to};
use crate::simulator::tasks::now;

/// An id and an epoch.
pub type Producer = (i64, i16);

/// The last epoch that is handed out; the one above is kept for markers.
const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Empty,
    Ongoing {
        since: Instant,
    },
    /// The outcome is decided, and its markers are on their way.
    Ending {
        outcome: Visibility,
        marker: Producer,
        done_at: Instant,
    },
    Ended(Visibility),
}

pub struct Coordinator {
    pub node: usize,
    loaded_at: Instant,
    first_epoch: i16,
    next_id: i64,
    producer: Option<Producer>,
    /// Who asked for the last new epoch, and may ask again.
    previous: Option<Producer>,
    state: State,
    partitions: BTreeSet<Name>,
    pub timeout: Duration,
    /// Whether the producer has been given a reason to stop for good.
    pub doomed: bool,
}

impl Coordinator {
    pub fn new(shape: &Shape) -> Self {
        Self {
            node: fastrand::usize(..shape.nodes),
            loaded_at: now(),
            first_epoch: shape.first_epoch,
            next_id: 100,
            producer: None,
            previous: None,
            state: State::Empty,
            partitions: BTreeSet::new(),
            timeout: Duration::MAX,
            doomed: false,
        }
    }

    pub fn move_to(&mut self, node: usize, loaded_at: Instant) {
        (self.node, self.loaded_at) = (node, loaded_at);
    }

    pub fn serves(&self, node: usize) -> Result<(), ResponseError> {
        match (node == self.node, self.loaded_at <= now()) {
            (false, _) => Err(NotCoordinator),
            (true, false) => Err(CoordinatorLoadInProgress),
            (true, true) => Ok(()),
        }
    }

    /// Does what was due by now: aborting a transaction that has run out of time, and writing markers.
    pub fn catch_up(&mut self, logs: &mut [Log]) {
        if matches!(self.state, State::Ongoing { since } if now() - since > self.timeout) {
            let producer = self.producer;
            self.fence();
            // Newer brokers let the producer abort and go on.
            self.previous = producer.filter(|_| one_in(2));
        }
        if matches!(self.state, State::Ending { done_at, .. } if done_at <= now()) {
            self.write_markers(logs);
        }
    }

    pub fn write_markers(&mut self, logs: &mut [Log]) {
        if let State::Ending { outcome, marker: (id, epoch), .. } = self.state {
            let partitions = std::mem::take(&mut self.partitions);
            logs.iter_mut().filter(|log| partitions.contains(&log.name())).for_each(|log| log.mark(id, epoch, outcome));
            self.state = State::Ended(outcome);
        }
    }

    pub fn admit_rival(&mut self) {
        if self.producer.is_some() && !matches!(self.state, State::Ending { .. }) {
            self.fence();
        }
    }

    fn fence(&mut self) {
        tracing::info!("the coordinator fences {:?}", self.producer);
        self.end_with_new_epoch(Visibility::Aborted);
        (self.previous, self.doomed) = (None, true);
    }

    pub fn new_id(&mut self) -> Producer {
        self.next_id += 1;
        (self.next_id, self.first_epoch)
    }

    fn bump(&mut self) -> Producer {
        let next = self.producer.filter(|(_, epoch)| *epoch < LAST_EPOCH).map(|(id, epoch)| (id, epoch + 1));
        let next = next.unwrap_or_else(|| self.new_id());
        self.previous = self.producer.replace(next);
        next
    }

    fn begin_to_end(&mut self, outcome: Visibility, marker: Producer) {
        self.state = State::Ending { outcome, marker, done_at: now() + up_to(Duration::from_millis(50)) };
    }

    fn end_with_new_epoch(&mut self, outcome: Visibility) -> Producer {
        let (id, epoch) = self.producer.unwrap();
        self.begin_to_end(outcome, (id, epoch + 1));
        self.bump()
    }

    /// `expected` is what the caller believes it holds, if it says.
    pub fn init(&mut self, expected: Option<Producer>) -> Result<Producer, ResponseError> {
        match self.state {
            State::Ending { .. } => Err(ConcurrentTransactions),
            State::Ongoing { .. } => {
                self.fence();
                Err(ConcurrentTransactions)
            }
            _ if expected.is_some() && expected == self.previous => Ok(self.producer.unwrap()),
            _ if expected.is_some() && expected != self.producer => Err(ProducerFenced),
            _ => {
                // Without a claim this may be a late request, which fences the very producer that sent it.
                self.doomed |= expected.is_none() && self.producer.is_some();
                self.state = State::Empty;
                let producer = self.bump();
                self.previous = expected;
                Ok(producer)
            }
        }
    }

    fn check(&self, (id, epoch): Producer) -> Result<(), ResponseError> {
        match self.producer {
            Some(current) if current == (id, epoch) => Ok(()),
            Some((current, _)) if current == id => Err(ProducerFenced),
            _ => Err(InvalidProducerIdMapping),
        }
    }

    pub fn add(&mut self, producer: Producer, partitions: &[Name]) -> Result<(), ResponseError> {
        self.check(producer)?;
        match self.state {
            State::Ending { .. } => return Err(ConcurrentTransactions),
            State::Ongoing { .. } => {}
            State::Empty | State::Ended(_) => self.state = State::Ongoing { since: now() },
        }
        self.partitions.extend(partitions);
        Ok(())
    }

    pub fn includes(&self, producer: Producer, partition: Name) -> bool {
        self.producer == Some(producer)
            && matches!(self.state, State::Ongoing { .. })
            && self.partitions.contains(&partition)
    }

    pub fn end(&mut self, producer: Producer, wanted: Visibility) -> Result<(), ResponseError> {
        self.check(producer)?;
        match self.state {
            State::Ongoing { .. } => self.begin_to_end(wanted, producer),
            State::Ending { outcome, .. } if outcome == wanted => return Err(ConcurrentTransactions),
            State::Ended(outcome) if outcome == wanted => {}
            _ => return Err(InvalidTxnState),
        }
        Ok(())
    }

    /// The second generation, where every end brings a new epoch.
    pub fn end_and_renew(&mut self, producer: Producer, wanted: Visibility) -> Result<Producer, ResponseError> {
        if self.previous == Some(producer) {
            return match self.state {
                State::Ending { outcome, .. } if outcome == wanted => Err(ConcurrentTransactions),
                State::Ended(outcome) if outcome == wanted => Ok(self.producer.unwrap()),
                State::Empty | State::Ongoing { .. } => Err(ProducerFenced),
                _ => Err(InvalidTxnState),
            };
        }
        self.check(producer)?;
        match self.state {
            State::Ending { .. } => Err(ConcurrentTransactions),
            State::Empty | State::Ended(_) if wanted == Visibility::Visible => Err(InvalidTxnState),
            _ => Ok(self.end_with_new_epoch(wanted)),
        }
    }
}
