use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use crate::{Driver, Job};

const TICK: Duration = Duration::from_millis(1);

impl Job {
    /// Makes a driver, times it in the job's way, and prints the figures.
    pub fn drive<D: Driver>(&self, new: impl FnOnce() -> D) {
        let start = Instant::now();
        let driver = new();
        match self.way.as_str() {
            "plain" => self.measure(|records| {
                self.on_threads(records, |numbers| driver.send(numbers));
                driver.flush();
            }),
            "round-trip" => self.measure(|records| (0..records).for_each(|number| driver.send_and_wait(number))),
            "paced" => self.measure_latency(&driver),
            "first" => {
                driver.send_and_wait(0);
                println!(r#"{{"first_ms":{:.3}}}"#, start.elapsed().as_secs_f64() * 1e3);
            }
            way => panic!("this driver has no way `{way}`"),
        }
    }

    /// Warms `send_and_flush` up, times it on the job's records, and prints the figures.
    pub fn measure(&self, send_and_flush: impl FnMut(usize)) {
        println!("{{{}}}", self.rates(send_and_flush));
    }

    /// Notes the time of a paced record's acknowledgement.
    pub fn acknowledged(&self, number: usize) {
        self.acknowledged[number].store(self.nanos(), Relaxed);
    }

    fn rates(&self, mut send_and_flush: impl FnMut(usize)) -> String {
        (0..self.option("warmups")).for_each(|_: usize| send_and_flush(self.records / 2));
        let (start, cpu_before) = (Instant::now(), cpu_time());
        send_and_flush(self.records);
        let rate = self.records as f64 / start.elapsed().as_secs_f64();
        let cpu = (cpu_time() - cpu_before).as_nanos() as f64 / self.records as f64;
        format!(r#""records_per_s":{rate:.0},"cpu_ns_per_record":{cpu:.1},"rss_mib":{}"#, peak_rss_kib() / 1024)
    }

    fn measure_latency(&self, driver: &impl Driver) {
        let (mut latencies, mut calls) = (Vec::new(), Vec::new());
        let rates = self.rates(|records| (latencies, calls) = self.pace(driver, records));
        let [p50, p99] = [50, 99].map(|percent| percentile(&mut latencies, percent) / 1e6);
        let call = percentile(&mut calls, 99) / 1e3;
        println!(r#"{{{rates},"p50_ms":{p50:.3},"p99_ms":{p99:.3},"send_p99_us":{call:.3}}}"#);
    }

    /// Sends a group of records each millisecond, and returns how long each took to be acknowledged and to be sent.
    fn pace(&self, driver: &impl Driver, records: usize) -> (Vec<u64>, Vec<u64>) {
        let (group, mut due): (usize, _) = (self.option("group"), Instant::now());
        let (mut sent, mut calls) = (Vec::with_capacity(records), Vec::with_capacity(records));
        for number in 0..records {
            if number % group == 0 {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                due += TICK;
            }
            sent.push(self.nanos());
            driver.send_timed(number);
            calls.push(self.nanos() - sent[number]);
        }
        driver.flush();
        let latency = |(number, sent): (usize, u64)| loop {
            // Some producers' callbacks trail their flush.
            match self.acknowledged[number].swap(0, Relaxed) {
                0 => thread::sleep(TICK),
                acknowledged => break acknowledged - sent,
            }
        };
        (sent.into_iter().enumerate().map(latency).collect(), calls)
    }

    fn nanos(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

fn percentile(nanos: &mut [u64], percent: usize) -> f64 {
    let rank = nanos.len() * percent / 100;
    *nanos.select_nth_unstable(rank).1 as f64
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

fn peak_rss_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
