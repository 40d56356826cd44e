//! Which records the flags ask for.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::Args;
use super::offset::{Bound, Start};
use crate::failure::{Exit, Result};

pub struct Selection {
    pub topic: String,
    /// Empty for all.
    pub partitions: Vec<i32>,
    /// For the partitions that have no start of their own.
    start: Start,
    pub own_starts: BTreeMap<i32, Start>,
    /// The timestamp that ends a partition.
    pub stop_time: Option<i64>,
    /// The timestamps to print.
    pub window: RangeInclusive<i64>,
    pub follows: bool,
}

impl Selection {
    pub fn new(args: &Args) -> Result<Self> {
        let (mut start, mut own_starts, mut stop_time) = (args.since.map(Start::Time), BTreeMap::new(), None);
        for bound in &args.offset {
            match *bound {
                Bound::Start(new) if start.replace(new).is_some() => {
                    return refuse("give one start for all partitions, with -o or --since, or one each as -o 0:5,1:7");
                }
                Bound::PartitionStart(partition, new) if own_starts.insert(partition, new).is_some() => {
                    return refuse(format_args!("-o gives partition {partition} two starts"));
                }
                Bound::Stop(time) if stop_time.replace(time).is_some() => {
                    return refuse("-o gives two times to stop at");
                }
                _ => {}
            }
        }
        let selection = Self {
            topic: args.topic.clone(),
            partitions: args.partition.clone(),
            start: start.unwrap_or(Start::Beginning),
            own_starts,
            stop_time,
            window: args.since.unwrap_or(i64::MIN)..=args.until.map_or(i64::MAX, |until| until - 1),
            follows: args.follows(),
        };
        selection.check(args).map(|()| selection)
    }

    fn check(&self, args: &Args) -> Result<()> {
        if let Some(partition) = self.own_starts.keys().find(|partition| !self.includes(**partition)) {
            return refuse(format_args!("-o gives a start for partition {partition}, which -p leaves out"));
        }
        if let Start::Time(start) = self.start
            && args.until.into_iter().chain(self.stop_time).any(|end| end <= start)
        {
            return refuse("the time to stop at is not after the time to start at");
        }
        if self.follows && args.until.is_some() {
            return refuse("--until cannot end a command that follows; -o e@TIME stops at the first records that late");
        }
        if self.follows && args.kcat_exit > 0 {
            return refuse("-e stops at the end, and --follow does not");
        }
        if args.is_for_kcat() && (args.count == Some(0) || self.start == Start::BeforeEnd(0)) {
            return refuse("-c 0 and -o -0 print all records in kcat and none here; leave them out");
        }
        Ok(())
    }

    pub fn includes(&self, partition: i32) -> bool {
        self.partitions.is_empty() || self.partitions.contains(&partition)
    }

    pub fn start_of(&self, partition: i32) -> Start {
        self.own_starts.get(&partition).copied().unwrap_or(self.start)
    }
}

fn refuse<T>(message: impl Display) -> Result<T> {
    Err(Exit::Usage.because(message))
}
