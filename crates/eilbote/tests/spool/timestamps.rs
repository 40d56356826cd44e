//! Neither a long wait nor a wrong clock gets a record refused.

use std::time::SystemTime;

use eilbote::spool::CAPTURED_HEADER;
use eilbote_broker::testing::StoredRecord;
use eilbote_broker::{ApiKey, ResponseError};
use eilbote_wire::batch::Builder;
use eilbote_wire::record::Fields;

use super::*;

const WEEK: i64 = 7 * 24 * 3_600_000;

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

fn captured(record: &StoredRecord) -> Option<i64> {
    let (_, value) = record.headers.iter().find(|(name, _)| name == CAPTURED_HEADER)?;
    str::from_utf8(value.as_ref()?).ok()?.parse().ok()
}

/// Spells out format version 1, which every later release has to read.
fn spool_of_version_1(captures: &[i64]) -> MemoryDisk {
    let (disk, mut batch) = (MemoryDisk::default(), Builder::default());
    for &captured in captures {
        let partition_2_and_no_timestamp = [0, 0, 0, 2, 255, 255, 255, 255, 255, 255, 255, 255];
        let headers = [(TOPIC.as_bytes(), Some(&partition_2_and_no_timestamp[..]))].into_iter();
        batch.push(captured, &Fields { key: None, value: Some(b"old"), headers });
    }
    disk.create_dir("spool/records".as_ref()).unwrap();
    write(&disk, "spool/eilbote-format", b"eilbote-spool 1\n");
    write(&disk, "spool/records/00000000000000000000.log", batch.finish());
    disk
}

#[test]
fn a_fresh_record_has_its_capture_time_as_its_timestamp() {
    let (disk, cluster, before) = (MemoryDisk::default(), broken_cluster(), now());
    enqueue(&open(&disk, &cluster), 0..1);
    let after = now();
    cluster.clear_faults();
    open(&disk, &cluster).flush_blocking().unwrap();
    let record = &cluster.all_records(TOPIC)[0];
    assert!((before..=after).contains(&record.timestamp) && record.headers.is_empty(), "{record:?}");
}

#[test]
fn an_old_or_wrong_capture_time_moves_to_a_header() {
    let (cluster, began) = (cluster(), now());
    cluster.configure_topic(TOPIC, &[("message.timestamp.before.max.ms", "3600000")]);
    let captures = [began - 2 * WEEK, 0, began + WEEK];
    open(&spool_of_version_1(&captures), &cluster).flush_blocking().unwrap();
    let records = cluster.records(TOPIC, 2);
    assert!(records.iter().all(|record| (began..=now()).contains(&record.timestamp)), "{records:?}");
    assert_eq!(records.iter().flat_map(captured).collect::<Vec<_>>(), captures);
}

#[test]
fn a_topic_with_a_tight_window_gets_the_present() {
    let (cluster, capture) = (cluster(), now() - 30_000);
    cluster.configure_topic(TOPIC, &[("message.timestamp.before.max.ms", "20000")]);
    open(&spool_of_version_1(&[capture]), &cluster).flush_blocking().unwrap();
    let record = &cluster.records(TOPIC, 2)[0];
    assert!(record.timestamp > capture && captured(record) == Some(capture), "{record:?}");
}

#[test]
fn a_broker_that_refuses_our_clock_gets_no_timestamp() {
    let (cluster, capture) = (cluster(), now());
    cluster.on(ApiKey::Produce).times(2).fail(ResponseError::InvalidTimestamp);
    open(&spool_of_version_1(&[capture]), &cluster).flush_blocking().unwrap();
    let record = &cluster.records(TOPIC, 2)[0];
    assert_eq!((record.timestamp, captured(record)), (-1, Some(capture)));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (disk, cluster) = (spool_of_version_1(&[0]), cluster());
    write(&disk, "spool/eilbote-format", b"eilbote-spool 2\n");
    let error = Spool::open_on(disk.clone(), "spool", config(&cluster), Options::default()).unwrap_err();
    assert!(error.to_string().contains("eilbote-spool 2"), "{error}");
    assert_eq!(read(&disk, "spool/eilbote-format"), b"eilbote-spool 2\n");
}
