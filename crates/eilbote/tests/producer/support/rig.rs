//! Sending numbered records, and holding what the producer said of them against the log.

use std::collections::HashMap;

use eilbote::Delivery;
use eilbote_broker::testing::Fault;

use super::*;

pub struct Rig {
    pub producer: Producer,
    pub cluster: TestCluster,
    /// A record's index here is its number.
    sent: Vec<Delivery>,
    /// The length that values are padded to.
    pub width: usize,
}

impl Rig {
    pub fn start(nodes: usize, partitions: i32, settings: Settings) -> Self {
        Self::on(cluster(nodes, partitions), settings)
    }

    pub fn on(cluster: TestCluster, settings: Settings) -> Self {
        Self { producer: producer(&cluster, settings), cluster, sent: Vec::new(), width: 0 }
    }

    /// Sends the next record in the shape that `shape` gives it, and returns its number.
    #[track_caller]
    pub fn send_as(&mut self, shape: impl FnOnce(Record<'static>) -> Record<'static>) -> usize {
        let record = shape(record(format_args!("{:1$}", self.sent.len(), self.width)));
        self.sent.push(finish(self.producer.send(record)).unwrap());
        self.sent.len() - 1
    }

    #[track_caller]
    pub fn send(&mut self, partition: i32) -> usize {
        self.send_as(|record| record.partition(partition))
    }

    #[track_caller]
    pub fn send_many(&mut self, partition: i32, count: usize) {
        (0..count).for_each(|_| _ = self.send(partition));
    }

    #[track_caller]
    pub fn result(&mut self, number: usize) -> Result<Ack> {
        finish(&mut self.sent[number])
    }

    #[track_caller]
    pub fn deliver(&mut self, partition: i32) -> Result<Ack> {
        let number = self.send(partition);
        self.result(number)
    }

    /// Gets one record written. On a slow machine a short delivery timeout may cost some tries.
    #[track_caller]
    pub fn write(&mut self, partition: i32) {
        eventually(|| {
            self.deliver(partition).inspect_err(|error| assert_error(error, ErrorKind::Expired, &[])).is_ok()
        });
    }

    /// Gets one record struck by `fault`, and returns its number.
    #[track_caller]
    pub fn send_into(&mut self, fault: &Fault, partition: i32) -> usize {
        let (hits, mut number) = (fault.hits(), self.send(partition));
        eventually(|| {
            if self.sent[number].try_wait().is_some() && fault.hits() == hits {
                number = self.send(partition);
            }
            fault.hits() > hits
        });
        number
    }

    /// Checks every promise about the records so far, and returns those that failed.
    #[track_caller]
    pub fn audit(&mut self) -> Vec<(usize, Error)> {
        let _ = finish(self.producer.flush());
        let (mut places, mut last) = (HashMap::new(), None);
        for stored in self.cluster.all_records(TOPIC) {
            let number: usize = stored.text().trim().parse().unwrap();
            assert_eq!(places.insert(number, (stored.partition, stored.offset)), None, "{number} is stored twice");
            assert!(last < Some((stored.partition, number)), "{number} is stored behind {last:?}");
            last = Some((stored.partition, number));
        }
        let mut failed = Vec::new();
        for (number, delivery) in self.sent.iter_mut().enumerate() {
            let place = places.get(&number).copied();
            match delivery.try_wait().expect("a flush settles every record") {
                Ok(ack) => {
                    let (partition, offset) = place.unwrap_or_else(|| panic!("{number} is lost: {ack:?}"));
                    assert_eq!((ack.partition, ack.offset.unwrap_or(offset)), (partition, offset), "record {number}");
                }
                Err(error) => {
                    assert!(place.is_none() || error.fate() == Fate::PossiblyWritten, "{number} is stored: {error}");
                    failed.push((number, error));
                }
            }
        }
        failed
    }

    /// [`audit`](Self::audit), with only the numbers.
    #[track_caller]
    pub fn failed(&mut self) -> Vec<usize> {
        self.audit().into_iter().map(|(number, _)| number).collect()
    }

    #[track_caller]
    pub fn assert_all_written(&mut self) {
        let failed = self.audit();
        assert!(failed.is_empty(), "{} failed, first {:?}", failed.len(), failed[0]);
    }
}
