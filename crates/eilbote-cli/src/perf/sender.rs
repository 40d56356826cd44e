//! One thread's share of a test.

use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use eilbote::{Producer, Record};

use super::meter::Meter;
use super::payloads::Pool;
use crate::interrupt::Interrupt;

/// The most records between two looks at the clock, the signals and the shared counters.
const MAX_BURST: u64 = 1024;
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub struct Sender<'a> {
    pub producer: &'a Producer,
    pub topic: &'a str,
    pub keys: &'a Pool,
    pub values: &'a Pool,
    pub meter: &'a Arc<Meter>,
    pub interrupt: &'a Interrupt,
    pub start: Instant,
    /// Records per second and thread.
    pub rate: Option<f64>,
    /// Timing a record costs more than sending it, so on long runs only one in so many is timed.
    pub sample_every: u64,
}

impl Sender<'_> {
    /// Sends the records with these numbers, or as many as it can before a signal or a failure.
    pub fn run(&self, numbers: Range<u64>) -> eilbote::Result<()> {
        let (mut keys, mut values) = (self.keys.cycle(numbers.start), self.values.cycle(numbers.start));
        let mut rng = fastrand::Rng::with_seed(numbers.start);
        let (total, mut done, mut until_sample) = (numbers.end - numbers.start, 0, 0);
        while done < total && self.interrupt.check().is_ok() && self.meter.failure.get().is_none() {
            let burst = self.allowance(done).min(total - done);
            let mut bytes = 0;
            for value in values.by_ref().take(burst as usize) {
                let (mut record, key) = (Record::to(self.topic).value(value), keys.next());
                if let Some(key) = key {
                    record = record.key(key);
                }
                bytes += value.len() + key.map_or(0, <[u8]>::len);
                if until_sample == 0 {
                    // Random gaps keep the samples from falling into step with batches or keys.
                    until_sample = rng.u64(1..2 * self.sample_every);
                    self.send_timed(&record)?;
                } else {
                    self.producer.enqueue_blocking(&record)?;
                }
                until_sample -= 1;
            }
            self.meter.add_sent(burst, bytes as u64);
            done += burst;
        }
        Ok(())
    }

    fn send_timed(&self, record: &Record<'_>) -> eilbote::Result<()> {
        let (meter, sent) = (self.meter.clone(), Instant::now());
        self.producer.send_with_blocking(record, move |result| match result {
            Ok(_) => meter.add_latency(sent.elapsed()),
            Err(error) => _ = meter.failure.set(error),
        })
    }

    /// How many records may go now. If none, it sleeps a while first.
    fn allowance(&self, done: u64) -> u64 {
        let Some(rate) = self.rate else { return MAX_BURST };
        let ahead = done as f64 / rate - self.start.elapsed().as_secs_f64();
        if ahead > 0.0 {
            thread::sleep(Duration::from_secs_f64(ahead.min(LONGEST_SLEEP.as_secs_f64())));
            return 0;
        }
        ((-ahead * rate) as u64).saturating_add(1).min(MAX_BURST)
    }
}
