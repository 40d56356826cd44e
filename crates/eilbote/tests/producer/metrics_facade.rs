use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use crate::support::*;

/// By name and label values, with spaces between. The recorder is global, so each test has its own `client.id`.
static CELLS: Mutex<BTreeMap<String, Arc<AtomicU64>>> = Mutex::new(BTreeMap::new());

struct Cells;

fn cell(key: &Key) -> Arc<AtomicU64> {
    let name = key.labels().fold(key.name().to_owned(), |name, label| format!("{name} {}", label.value()));
    let cell = CELLS.lock().unwrap().entry(name.clone()).or_default().clone();
    assert!(!name.contains("unlucky"), "a recorder that panics");
    while name.contains("stuck") {
        std::thread::park();
    }
    cell
}

impl Recorder for Cells {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

fn recorded(client_id: &str) -> Rig {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| assert!(metrics::set_global_recorder(Cells).is_ok()));
    Rig::start(1, 1, &[("client.id", client_id)])
}

fn counter(name: &str) -> Option<u64> {
    CELLS.lock().unwrap().get(name).map(|cell| cell.load(Ordering::Acquire))
}

fn gauge(name: &str) -> Option<f64> {
    counter(name).map(f64::from_bits)
}

#[test]
fn a_running_producer_publishes_every_name_in_the_manual() {
    let mut rig = recorded("running");
    rig.write(0);
    eventually(|| gauge("eilbote_broker_latency_p99_seconds running 0") > Some(0.0));
    eventually(|| counter("eilbote_records_total running written") == Some(1));
    refuse_records(&rig.cluster);
    rig.deliver(0).unwrap_err();
    eventually(|| counter("eilbote_records_failed_total running orders broker") == Some(1));
    // The sender has nothing to do for this one.
    rig.producer.try_enqueue(record("a").timestamp(-5)).unwrap_err();
    eventually(|| counter("eilbote_sends_refused_total running orders invalid_record") == Some(1));
    assert_eq!(counter("eilbote_topic_records_written_total running orders"), Some(1));
    let names = CELLS.lock().unwrap().keys().cloned().collect::<Vec<_>>();
    let names: Vec<_> = names.iter().filter_map(|name| Some(name.split_once(" running")?.0)).collect();
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring.md")).unwrap();
    let mut documented = manual.split('`').filter(|word| word.starts_with("eilbote_") && !word.contains(':'));
    assert!(names.iter().all(|name| documented.clone().any(|word| word == *name)), "{names:?}");
    assert!(documented.all(|word| names.contains(&word)), "{names:?}");
}

#[test]
fn the_counters_of_producers_with_one_client_id_add_up() {
    for count in [2, 3] {
        let mut rig = recorded("twins");
        rig.send_many(0, count);
        finish(rig.producer.close(PATIENCE)).unwrap();
    }
    assert_eq!(counter("eilbote_records_total twins written"), Some(5));
}

#[test]
fn a_recorder_that_panics_harms_no_record() {
    let mut rig = recorded("unlucky");
    eventually(|| counter("eilbote_records_total unlucky written").is_some());
    rig.write(0);
    finish(rig.producer.close(PATIENCE)).unwrap();
}

#[test]
fn records_that_a_close_gives_up_on_are_counted() {
    let mut rig = recorded("closing");
    rig.send_into(&rig.cluster.on(ApiKey::Produce).hold(), 0);
    finish(rig.producer.close(Duration::ZERO)).unwrap_err();
    assert_eq!(counter("eilbote_records_total closing possibly_written"), Some(1));
    assert_eq!(gauge("eilbote_records_pending closing"), Some(0.0));
}

#[test]
fn a_recorder_that_blocks_stops_nothing() {
    let scenario = || {
        let mut rig = recorded("stuck");
        rig.write(0);
        eventually(|| !CELLS.lock().unwrap().is_empty());
        in_time(move || {
            rig.write(0);
            rig.assert_all_written();
            rig.producer.close_blocking(Duration::from_secs(1)).unwrap();
            drop(recorded("stuck too"));
        });
    };
    in_a_process(scenario, |_, _| {});
}
