//! Sending many records in one call.

use std::sync::{Arc, Mutex};
use std::thread;

use eilbote::{BoxError, BulkDelivery, Interceptor, Partitioner, Partitions, Verdict};

use crate::support::*;

type SendAll = fn(&Producer, &[Record<'_>]) -> Result<BulkDelivery>;

const BOTH_FORMS: [SendAll; 2] = [|producer, records| finish(producer.send_all(records)), Producer::try_send_all];

fn wide(range: std::ops::Range<usize>) -> Vec<Record<'static>> {
    range.map(|number| record(format_args!("{number:1000}"))).collect()
}

fn trimmed(cluster: &TestCluster, partition: i32) -> Vec<String> {
    values(cluster, partition).iter().map(|value| value.trim().into()).collect()
}

fn kinds(delivery: BulkDelivery) -> Vec<Option<ErrorKind>> {
    delivery.into_iter().map(|delivery| finish(delivery).err().map(|error| error.kind())).collect()
}

#[test]
fn each_record_lands_where_a_single_send_puts_it_and_learns_its_offset() {
    for (send_all, is_cold) in BOTH_FORMS.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let (bulk, single) = (cluster(2, 5), cluster(2, 5));
        [&bulk, &single].iter().for_each(|cluster| cluster.create_topic("other", 3));
        let record = |number: usize| {
            let record = Record::to([TOPIC, TOPIC, "other"][number % 3]).value(format!("{number:0$}", number % 700));
            let record = record.header("n", number.to_string()).timestamp(1_700_000_000_000 + number as i64 % 50);
            if number.is_multiple_of(7) { record.partition(1) } else { record.key((number % 41).to_string()) }
        };
        let records: Vec<_> = (0..3000).map(record).collect();
        let bulk_producer = if is_cold { cold_producer(&bulk, &[]) } else { producer(&bulk, &[]) };
        let mut delivery = send_all(&bulk_producer, &records).unwrap();
        finish(&mut delivery).unwrap();

        let single_producer = producer(&single, &[]);
        let singles: Vec<_> = records.iter().map(|record| single_producer.send_blocking(record).unwrap()).collect();
        assert!(
            delivery.into_iter().map(|it| finish(it).unwrap()).eq(singles.into_iter().map(|it| it.wait().unwrap()))
        );
        (0..5).for_each(|partition| assert_eq!(values(&bulk, partition), values(&single, partition)));
        finish(bulk_producer.flush()).unwrap();
        assert_eq!((bulk_producer.stats().written, bulk_producer.stats().memory_used), (3000, 0));
    }
}

#[test]
fn a_bad_record_fails_alone_and_is_never_lost_silently() {
    for send_all in BOTH_FORMS {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
        let bad = [record("x".repeat(2 << 20)), Record::to("no name"), record(0).timestamp(-1), record(0).partition(9)];
        let records = [&[record(0)][..], &bad, &[record(1)]].concat();
        let mut delivery = send_all(producer, &records).unwrap();
        assert_error(&finish(&mut delivery).unwrap_err(), ErrorKind::RecordsFailed, &["4 records", "max.request.size"]);
        use ErrorKind::{InvalidRecord, TooLarge, UnknownPartition};
        let failed = [TooLarge, InvalidRecord, InvalidRecord, UnknownPartition].map(Some);
        assert_eq!(kinds(delivery), [&[None][..], &failed, &[None]].concat());
        finish(producer.flush()).unwrap();
        assert_eq!(values(cluster, 0), numbers(0..2));

        drop(send_all(producer, &records[1..3]).unwrap());
        assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::RecordsFailed, &["2 records"]);
        assert_eq!(producer.take_failures().records().count(), 2);
        assert_eq!((producer.stats().not_written, producer.stats().pending), (6, 0));
    }
}

#[test]
fn a_failure_counts_as_reported_only_once_the_wait_is_over() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let held = cluster.on(ApiKey::Produce).hold();
    let mut delivery = producer.try_send_all(&[record(0).timestamp(-1), record(1)]).unwrap();
    assert!(delivery.wait_timeout(Duration::ZERO).is_none());
    drop(delivery);
    held.release();
    assert_eq!(finish(producer.flush()).unwrap_err().kind(), ErrorKind::RecordsFailed);
}

#[test]
fn a_call_larger_than_the_buffer_waits_and_no_later_send_passes_it() {
    for settings in [&[SMALL_BUFFER][..], &[("queue.buffering.max.messages", "7")]] {
        let cluster = cluster(1, 1);
        for (round, producer) in [cold_producer(&cluster, settings), producer(&cluster, settings)].iter().enumerate() {
            let (from, held) = (round * 501, cluster.on(ApiKey::Produce).hold());
            let (first, second) = (wide(from..from + 300), wide(from + 300..from + 500));
            let calls = [&first, &second].map(|records| start(producer.send_all(records)));
            let last = start(producer.enqueue(record(from + 500)));
            held.release();
            thread::scope(|scope| {
                scope.spawn(|| finish(last).unwrap());
                calls.into_iter().for_each(|call| _ = scope.spawn(|| finish(call).and_then(finish).unwrap()));
            });
            finish(producer.flush()).unwrap();
        }
        assert_eq!(trimmed(&cluster, 0), numbers(0..1002));
    }
}

#[test]
fn a_dead_broker_fails_only_its_own_records() {
    let Rig { producer, cluster, .. } = &Rig::start(2, 2, &[SMALL_BUFFER, ("max.block.ms", "3000")]);
    cluster.stall(cluster.leader(TOPIC, 0).unwrap());
    let records: Vec<_> = wide(0..200).into_iter().zip([0, 1].repeat(100)).map(|(it, to)| it.partition(to)).collect();
    let mut deliveries: Vec<_> = finish(producer.send_all(&records)).unwrap().into_iter().collect();
    finish(deliveries.pop().unwrap()).unwrap();
    let error = finish(deliveries.pop().unwrap()).unwrap_err();
    assert_eq!((error.kind(), error.fate(), error.partition()), (ErrorKind::BufferFull, Fate::NotWritten, Some(0)));
    assert_eq!(values(cluster, 1).len(), 100);
    let _ = finish(producer.close(Duration::ZERO));
}

#[test]
fn a_cancelled_call_has_sent_the_first_records_and_holds_up_nothing() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    drop(start(producer.send_all(&wide(0..200))));
    let queued = producer.stats().pending as usize;
    assert!((1..200).contains(&queued));
    held.release();
    deliver(producer, record(queued)).unwrap();
    assert_eq!(trimmed(cluster, 0), numbers(0..queued + 1));
}

#[test]
fn a_close_fails_the_records_that_still_wait() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    cluster.on(ApiKey::Produce).hold();
    let records = wide(0..200);
    let call = start(producer.send_all(&records));
    finish(producer.close(Duration::ZERO)).unwrap_err();
    assert_eq!(kinds(finish(call).unwrap()), [Some(ErrorKind::Closed); 200]);
    BOTH_FORMS.iter().for_each(|send| assert_eq!(send(producer, &records).unwrap_err().kind(), ErrorKind::Closed));
}

#[test]
fn the_form_that_never_waits_takes_all_or_none() {
    for (limit, never) in [(SMALL_BUFFER, "buffer.memory"), (("queue.buffering.max.messages", "60"), "max.messages")] {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[limit]);
        let error = producer.try_send_all(&wide(0..70)).unwrap_err();
        assert_error(&error, ErrorKind::TooLarge, &[never, "send fewer in one call, or use send_all"]);

        let held = cluster.on(ApiKey::Produce).hold();
        let first = producer.try_send_all(&wide(0..40)).unwrap();
        assert_error(&producer.try_send_all(&wide(40..70)).unwrap_err(), ErrorKind::BufferFull, &["not written"]);
        assert_eq!((producer.stats().pending, producer.stats().refused), (40, 100));
        held.release();
        finish(first).and_then(|()| finish(producer.try_send_all(&wide(40..70))?)).unwrap();
        finish(producer.send_all(&wide(70..140))).and_then(finish).unwrap();
        assert_eq!(trimmed(cluster, 0), numbers(0..140));
    }
}

#[test]
fn records_for_an_unknown_topic_are_staged_all_or_none() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    cluster.create_topic("cold", 1);
    let cold = Record::to("cold").value(vec![0; 1000]);
    let records = [vec![record(0)], vec![cold; 30]].concat();
    assert_eq!(producer.try_send_all(&records).unwrap_err().kind(), ErrorKind::BufferFull);
    assert_eq!((producer.stats().pending, producer.stats().memory_used), (0, 0));
    eventually(|| producer.try_send_all(&records).and_then(finish).is_ok());
    assert_eq!((cluster.end_offset(TOPIC, 0), cluster.end_offset("cold", 0)), (1, 30));
}

#[test]
fn strict_mode_takes_nothing_of_a_call_with_a_bad_record() {
    for send_all in BOTH_FORMS {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[STRICT]);
        let error = send_all(producer, &[record(0), record(1).timestamp(-1), record(2)]).unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::InvalidRecord, Fate::NotWritten));
        assert_eq!(send_all(producer, &[record(3)]).unwrap_err().kind(), ErrorKind::Halted);
        producer.resume(TOPIC);
        send_all(producer, &[record(0)]).and_then(finish).unwrap();
        assert_eq!(values(cluster, 0), ["0"]);
    }
}

#[test]
fn interceptors_and_the_partitioner_see_each_record() {
    struct Odd(Arc<Mutex<Vec<bool>>>);
    impl Interceptor for Odd {
        fn on_send(&self, record: &mut Record<'_>) -> std::result::Result<Verdict, BoxError> {
            let value = record.value.as_mut().ok_or("no value")?.to_mut();
            value.push(b'!');
            Ok(if value[0] % 2 == 1 { Verdict::Send } else { Verdict::Filter })
        }

        fn on_outcome(&self, _: &str, outcome: &Result<Ack>) {
            self.0.lock().unwrap().push(outcome.is_ok());
        }
    }
    impl Partitioner for Odd {
        fn partition(&self, _: &Record<'_>, _: Partitions<'_>) -> Option<i32> {
            Some(2)
        }
    }
    for send_all in BOTH_FORMS {
        let (cluster, outcomes) = (cluster(1, 3), Arc::default());
        let mut config = config(&cluster, &[]);
        config.interceptor(Odd(Arc::clone(&outcomes))).partitioner(Odd(Arc::default()));
        let producer = Producer::new(config).unwrap();
        let delivery = send_all(&producer, &[Record::to(TOPIC), record(1), record(2), record(3)]).unwrap();
        assert_eq!(kinds(delivery), [Some(ErrorKind::Rejected), None, None, None]);
        finish(producer.flush()).unwrap();
        assert_eq!(values(&cluster, 2), ["1!", "3!"]);
        assert_eq!((&outcomes.lock().unwrap()[..], producer.stats().filtered), (&[true, false, true, true][..], 1));
    }
}

#[test]
fn a_transaction_commits_a_call_unless_one_of_its_records_failed() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    for timestamp in [-1, 1_700_000_000_000] {
        let transaction = producer.begin_blocking().unwrap();
        let records = [record(0).partition(0), record(1).partition(0).timestamp(timestamp)];
        drop(transaction.send_all_blocking(&records).unwrap());
        assert_eq!(transaction.commit_blocking().is_ok(), timestamp >= 0);
    }
    assert_eq!(committed(&cluster), numbers(0..2));
}

#[test]
fn threads_that_mix_all_forms_in_a_small_buffer_keep_their_order() {
    let Rig { producer, cluster, .. } = &Rig::start(2, 4, &[SMALL_BUFFER, ("linger.ms", "1")]);
    let send = |thread: u64| {
        let (mut random, mut next) = (fastrand::Rng::with_seed(thread), 0);
        while next < 2000 {
            let (from, pad) = (next, random.usize(..300));
            next = (next + random.usize(1..60)).min(2000);
            let one = |number: usize| record(format_args!("{thread} {number:pad$}")).partition(number as i32 % 4);
            let records: Vec<_> = (from..next).map(one).collect();
            match random.u8(..3) {
                0 => records.iter().for_each(|record| producer.enqueue_blocking(record).unwrap()),
                1 if producer.try_send_all(&records).is_ok() => {}
                _ => drop(producer.send_all_blocking(&records).unwrap()),
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || send(thread))));
    finish(producer.flush()).unwrap();
    for (partition, thread) in (0..4).flat_map(|partition| (0..4).map(move |thread| (partition, thread))) {
        let values = values(cluster, partition);
        let own =
            values.iter().filter_map(|value| value.strip_prefix(&format!("{thread} "))?.trim().parse::<i32>().ok());
        assert!(own.eq((partition..2000).step_by(4)), "partition {partition}, thread {thread}");
    }
}

#[test]
fn a_first_call_that_waits_for_a_dead_broker_holds_up_no_other_partition() {
    let cluster = cluster(2, 2);
    let producer = cold_producer(&cluster, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).node(cluster.leader(TOPIC, 0).unwrap()).hold();
    let records: Vec<_> = wide(0..200).into_iter().zip([0, 1].repeat(100)).map(|(it, to)| it.partition(to)).collect();
    let call = start(producer.send_all(&records));
    thread::scope(|scope| {
        scope.spawn(|| finish(call).and_then(finish).unwrap());
        assert_eq!(deliver(&producer, record("behind").partition(1)).unwrap().offset, Some(100));
        held.release();
    });
}

#[test]
fn all_partitions_of_a_long_call_move_on_together() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 4, &[SMALL_BUFFER]);
    let records: Vec<_> = wide(0..4000).into_iter().zip((0..4).cycle()).map(|(it, to)| it.partition(to)).collect();
    let first = cluster.on(ApiKey::Produce).hold();
    fill(producer, &kilobyte().partition(0));
    let call = start(producer.send_all(&records));
    let held = cluster.on(ApiKey::Produce).skip(12).hold();
    first.clear();
    thread::scope(|scope| {
        scope.spawn(|| finish(call).and_then(finish).unwrap());
        held.wait_for_hits(1);
        let ends = [0, 1, 2, 3].map(|partition| cluster.end_offset(TOPIC, partition));
        held.release();
        assert!(ends.iter().all(|end| *end > 0), "{ends:?}");
    });
}

#[test]
fn small_batches_count_towards_what_can_never_fit() {
    for setting in [ONE_RECORD_PER_BATCH, ("batch.num.messages", "1")] {
        let Rig { producer, .. } = &Rig::start(1, 1, &[SMALL_BUFFER, setting, STRICT]);
        assert_eq!(producer.try_send_all(&vec![record(0); 1000]).unwrap_err().kind(), ErrorKind::TooLarge);
        let delivery = producer.try_send_all(&vec![record(0); 80]).unwrap();
        assert!(producer.stats().memory_used <= producer.stats().memory_limit);
        finish(delivery).unwrap();
    }
}
