//! Records get through outages and restarts, once and in order.

use std::sync::{Arc, Mutex};

use eilbote::{Ack, BoxError, ErrorKind, Fate, Interceptor, Verdict};
use eilbote_broker::{ApiKey, ResponseError};
use futures_lite::future::block_on;

use super::*;

#[test]
fn a_record_arrives_as_it_was_given() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let spool = open(&disk, &cluster);
    let full = Record::to(TOPIC).key("").value(&[0, 255]).partition(2).timestamp(0).header("a", "1").null_header("a");
    let (bare, ack) = block_on(async {
        let bare = spool.send(Record::to(TOPIC).partition(2)).await?;
        let full = spool.send(full).await?;
        full.on_disk().await?;
        Ok::<_, eilbote::Error>((bare.in_kafka().await?, full.in_kafka().await?))
    })
    .unwrap();

    assert_eq!((ack.partition, ack.offset, ack.timestamp, bare.offset), (2, Some(1), 0, Some(0)));
    let [bare, full] = &cluster.records(TOPIC, 2)[..] else { panic!("expected two records") };
    assert_eq!((&bare.key, &bare.value, bare.headers.len()), (&None, &None, 0));
    assert_eq!((&full.key, &full.value, full.timestamp), (&Some(vec![]), &Some(vec![0, 255]), 0));
    assert_eq!(full.headers, [("a".into(), Some(b"1".to_vec())), ("a".into(), None)]);
}

#[test]
fn records_are_safe_on_disk_before_any_broker_was_seen() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    let receipts: Vec<_> = (0..3000).map(|number| spool.send_blocking(numbered(number)).unwrap()).collect();
    receipts[2999].on_disk_blocking().unwrap();
    eventually(|| spool.stats().trouble.is_some_and(|it| it.to_string().contains(&cluster.bootstrap())));
    assert_eq!((spool.stats().on_disk, spool.stats().backlog), (3000, 3000));

    cluster.clear_faults();
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..3000);
    let stored = [0, 1, 2].map(|partition| cluster.records(TOPIC, partition));
    for (number, receipt) in receipts.iter().enumerate() {
        let Ack { partition, offset, .. } = receipt.in_kafka_blocking().unwrap();
        assert_eq!(stored[partition as usize][offset.unwrap() as usize].text().trim(), number.to_string());
    }
    assert!(spool.stats().trouble.is_none());
}

#[test]
fn the_backlog_goes_first_at_the_next_start_and_is_then_deleted() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    enqueue(&spool, 0..79_999);
    let last = spool.send_blocking(numbered(79_999)).unwrap();
    assert_eq!(spool.close_blocking(Duration::ZERO).unwrap().backlog, 80_000);
    assert_eq!(last.in_kafka_blocking().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(spool.flush_blocking().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(spool.try_enqueue(numbered(0)).unwrap_err().kind(), ErrorKind::Closed);

    cluster.clear_faults();
    let spool = open(&disk, &cluster);
    enqueue(&spool, 80_000..81_000);
    let stats = spool.close_blocking(LONG).unwrap();
    assert_eq!((stats.accepted, stats.written, stats.backlog, stats.bytes), (1000, 81_000, 0, 0));
    assert_once_in_order(&cluster, 0..81_000);
    assert!(disk.used() < 100 + read(&disk, "spool/reserve").len() as u64, "{} bytes remain", disk.used());
}

#[test]
fn replay_starts_without_any_call() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    cluster.stop_unnoticed(0);
    enqueue(&open(&disk, &cluster), 0..10);
    cluster.restart(0);
    let _spool = open(&disk, &cluster);
    eventually(|| cluster.all_records(TOPIC).len() == 10);
}

#[test]
fn a_silent_outage_beyond_every_timeout_loses_and_repeats_nothing() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let mut config = config(&cluster);
    config.request_timeout(Duration::from_millis(300)).delivery_timeout(Duration::from_millis(500));
    let spool = open_with(&disk, config, Options::default());
    enqueue(&spool, 0..100);
    spool.flush_blocking().unwrap();

    cluster.stall(0);
    enqueue(&spool, 100..20_000);
    eventually(|| spool.stats().trouble.is_some());
    enqueue(&spool, 20_000..21_000);
    cluster.resume(0);
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..21_000);
}

#[test]
fn lost_replies_and_moving_leaders_keep_each_threads_order() {
    let (disk, cluster) = (MemoryDisk::default(), TestCluster::start(3));
    cluster.create_topic(TOPIC, 5);
    cluster.on(ApiKey::Produce).skip(2).times(3).drop_reply();
    cluster.on(ApiKey::Produce).skip(8).times(3).fail_after_applying(ResponseError::RequestTimedOut);
    let spool = &open(&disk, &cluster);
    std::thread::scope(|scope| {
        for key in 0..KEYS {
            scope.spawn(move || (key..70_000).step_by(KEYS as usize).for_each(|at| enqueue(spool, at..at + 1)));
        }
        for step in 1..10 {
            eventually(|| spool.stats().written >= step * 1000);
            cluster.move_leader(TOPIC, step as i32 % 5, step as i32 % 3);
        }
    });
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..70_000);
}

#[test]
fn what_other_partitions_took_during_one_outage_is_not_sent_again() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    (0..3).for_each(|number| spool.enqueue_blocking(numbered(number).partition(number as i32)).unwrap());
    spool.sync_blocking().unwrap();
    cluster.remove_leader(TOPIC, 1);
    cluster.clear_faults();
    eventually(|| spool.stats().written == 2);
    let cut = disk.after_power_cut();
    assert_eq!(spool.close_blocking(Duration::ZERO).unwrap().backlog, 1);

    cluster.move_leader(TOPIC, 1, 0);
    assert_eq!(open(&cut, &cluster).close_blocking(LONG).unwrap().written, 1);
    assert_once_in_order(&cluster, 0..3);
}

#[test]
fn records_are_placed_again_when_their_partition_vanishes() {
    let (disk, cluster) = (MemoryDisk::default(), cluster());
    cluster.auto_create_topics(None);
    let spool = open(&disk, &cluster);
    enqueue(&spool, 0..10);
    spool.flush_blocking().unwrap();

    let refused = cluster.on(ApiKey::Produce).fail(ResponseError::NotLeaderOrFollower);
    enqueue(&spool, 10..500);
    refused.wait_for_hits(1);
    cluster.delete_topic(TOPIC);
    cluster.create_topic(TOPIC, 1);
    refused.clear();
    spool.flush_blocking().unwrap();
    assert_eq!(arrivals(&cluster).0, (10..500).collect());
}

#[test]
fn a_spool_drains_into_no_other_cluster_unless_told_to() {
    let (disk, home, other) = (MemoryDisk::default(), cluster(), cluster());
    let spool = open(&disk, &home);
    enqueue(&spool, 0..1);
    spool.close_blocking(LONG).unwrap();

    let spool = open(&disk, &other);
    enqueue(&spool, 1..5);
    let error = spool.flush_blocking().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(error.to_string().contains(home.id()) && error.to_string().contains(other.id()), "{error}");
    assert_eq!(spool.close_blocking(LONG).unwrap().backlog, 4);
    assert_once_in_order(&other, []);

    let switch = Options { switch_cluster: true, ..Options::default() };
    open_with(&disk, config(&other), switch).flush_blocking().unwrap();
    let spool = open(&disk, &other);
    enqueue(&spool, 5..6);
    spool.flush_blocking().unwrap();
    assert_once_in_order(&other, 1..6);
}

#[test]
fn interceptors_see_each_record_once_however_often_it_is_tried() {
    struct Tally(Arc<Mutex<Vec<Fate>>>);

    impl Interceptor for Tally {
        fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
            record.headers.push("seen", "yes");
            Ok(if record.key.is_some() { Verdict::Send } else { Verdict::Filter })
        }

        fn on_outcome(&self, _: &str, outcome: &eilbote::Result<Ack>) {
            self.0.lock().unwrap().push(outcome.as_ref().map_or_else(|error| error.fate(), |ack| ack.fate));
        }
    }

    let (disk, cluster, fates) = (MemoryDisk::default(), cluster(), Arc::default());
    cluster.on(ApiKey::Produce).once().fail(ResponseError::TopicAuthorizationFailed);
    let mut config = config(&cluster);
    config.interceptor(Tally(Arc::clone(&fates)));
    let spool = open_with(&disk, config, Options::default());
    for (record, fate) in [(Record::to(TOPIC), Fate::Filtered), (numbered(0), Fate::Written)] {
        assert_eq!(spool.send_blocking(record).unwrap().in_kafka_blocking().unwrap().fate, fate);
    }
    assert_eq!(*fates.lock().unwrap(), [Fate::Filtered, Fate::Written]);
    assert_eq!(cluster.all_records(TOPIC)[0].headers.len(), 1);
}

#[test]
fn a_flush_from_an_interceptor_fails_instead_of_hanging() {
    struct Impatient(Arc<Mutex<Option<Spool>>>, std::sync::mpsc::Sender<eilbote::Result<()>>);

    impl Interceptor for Impatient {
        fn on_outcome(&self, _: &str, _: &eilbote::Result<Ack>) {
            self.1.send(self.0.lock().unwrap().take().unwrap().flush_blocking()).unwrap();
        }
    }

    let (cluster, handle, (results, result)) = (cluster(), Arc::default(), std::sync::mpsc::channel());
    let mut config = config(&cluster);
    config.interceptor(Impatient(Arc::clone(&handle), results));
    let spool = open_with(&MemoryDisk::default(), config, Options::default());
    *handle.lock().unwrap() = Some(spool.clone());
    enqueue(&spool, 0..1);
    assert_eq!(result.recv().unwrap().unwrap_err().kind(), ErrorKind::WouldDeadlock);
}

#[test]
fn a_panic_in_the_partitioner_hangs_nobody_and_loses_nothing() {
    struct Broken;

    impl eilbote::Partitioner for Broken {
        fn partition(&self, _: &Record<'_>, _: eilbote::Partitions<'_>) -> Option<i32> {
            panic!("on purpose")
        }
    }

    let (disk, cluster) = (MemoryDisk::default(), cluster());
    let mut config = config(&cluster);
    config.partitioner(Broken);
    let spool = open_with(&disk, config, Options::default());
    enqueue(&spool, 0..1);
    assert_eq!(spool.flush_blocking().unwrap_err().kind(), ErrorKind::Crashed);
    open(&disk, &cluster).flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..1);
}

#[test]
fn the_folder_is_private_locked_and_open_to_inspection() {
    let (temp, cluster) = (tempfile::tempdir().unwrap(), broken_cluster());
    let dir = temp.path().join("spool");
    assert!(Spool::inspect(&dir).is_err() && Spool::inspect(temp.path()).is_err());
    let spool = Spool::open(&dir, config(&cluster)).unwrap();
    enqueue(&spool, 0..50);
    spool.sync_blocking().unwrap();
    assert!(Spool::open(&dir, config(&cluster)).unwrap_err().to_string().contains("in use"));
    assert!(Spool::open(temp.path(), config(&cluster)).unwrap_err().to_string().contains("new or empty"));

    eventually(|| Spool::inspect(&dir).unwrap().trouble.is_some());
    let status = Spool::inspect(&dir).unwrap();
    assert_eq!((status.records, status.bytes, status.cluster_id), (50, spool.stats().bytes, None));
    assert!(status.oldest.is_some());
    #[cfg(unix)]
    for entry in [dir.clone(), dir.join("records")].iter().flat_map(|dir| dir.read_dir().unwrap()).flatten() {
        let mode = std::os::unix::fs::MetadataExt::mode(&entry.metadata().unwrap());
        assert_eq!(mode & 0o077, 0, "{entry:?}");
    }

    cluster.clear_faults();
    spool.flush_blocking().unwrap();
    let status = Spool::inspect(&dir).unwrap();
    assert_eq!((status.records, status.oldest, status.trouble), (0, None, None));
    assert_eq!(status.cluster_id.as_deref(), Some(cluster.id()));
}

#[test]
fn settings_that_would_break_its_promises_are_refused_by_name() {
    for (key, value) in [("acks", "0"), ("transactional.id", "loader")] {
        let mut config = Config::new();
        config.bootstrap_servers("127.0.0.1:9092").set(key, value).unwrap();
        let error = Spool::open_on(MemoryDisk::default(), "spool", config, Options::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(key), "{error}");
    }
}
