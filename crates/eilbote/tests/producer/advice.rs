//! Each test provokes an error, does what its advice says, and checks the log. The advice about TLS and logins is
//! followed in `security`, and that about other clients' keys in `other_clients`.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use eilbote::{Partitioner, Partitions};

use crate::support::*;

const SHORT_BLOCK: (&str, &str) = ("max.block.ms", "200");
const TIMEOUT: &str = "delivery.timeout.ms";
const RAISED: (&str, &str) = (TIMEOUT, "100000");

fn advises(error: &Error, advice: &str) -> bool {
    error.to_string().contains(advice)
}

#[track_caller]
fn assert_advises<T>(result: Result<T>, advice: &str) {
    let error = result.err().expect("the call succeeded");
    assert!(advises(&error, advice), "{advice:?} is missing from: {error}");
}

/// Writes a record. On a busy machine a short `max.block.ms` may cost some tries.
#[track_caller]
fn write(producer: &Producer, record: Record<'_>) {
    eventually(|| finish(producer.enqueue(&record)).is_ok());
    finish(producer.flush()).unwrap();
}

/// Runs the scenarios side by side, since they mostly wait.
fn side_by_side(scenarios: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| scenarios.iter().for_each(|scenario| _ = scope.spawn(scenario)));
}

#[test]
fn metadata_comes_with_the_right_servers_and_a_topic_that_exists() {
    let advice = "check bootstrap.servers and that the topic exists";
    let (cluster, silent) = (cluster(1, 1), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let elsewhere = silent.local_addr().unwrap().to_string();
    assert_advises(
        deliver(&cold_producer(&cluster, &[SHORT_BLOCK, ("bootstrap.servers", &elsewhere)]), record(0)),
        advice,
    );

    let (producer, record) = (producer(&cluster, &[SHORT_BLOCK]), Record::to("new").value("x"));
    assert_advises(deliver(&producer, record.clone()), advice);
    cluster.create_topic("new", 1);
    write(&producer, record);
    assert_eq!((cluster.end_offset(TOPIC, 0), cluster.end_offset("new", 0)), (0, 1));
}

#[test]
fn a_record_that_expired_is_written_once_the_cluster_is_repaired() {
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED]);
    let refusing = rig.cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
    eventually(|| advises(&rig.deliver(0).unwrap_err(), "check the cluster, or raise delivery.timeout.ms"));
    refusing.clear();
    rig.write(0);
    rig.audit();
}

#[test]
fn a_full_buffer_takes_the_same_records_when_they_are_sent_more_slowly() {
    for (limit, advice) in [
        (SMALL_BUFFER, "send more slowly, or raise buffer.memory"),
        (("queue.buffering.max.messages", "10"), "send more slowly, or raise that limit"),
    ] {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[limit]);
        let send = |number| producer.try_enqueue(record(format_args!("{number:1000}")));
        let held = cluster.on(ApiKey::Produce).hold();
        let (refused, error) = (0..100).find_map(|number| Some((number, send(number).err()?))).unwrap();
        assert_error(&error, ErrorKind::BufferFull, &[advice]);
        held.release();
        (refused..100).for_each(|number| finish(producer.flush()).and_then(|()| send(number)).unwrap());
        finish(producer.flush()).unwrap();
        assert!(values(cluster, 0).iter().map(|value| value.trim()).eq(numbers(0..100)));
    }
}

#[test]
fn records_outlast_a_refusing_cluster_once_it_is_repaired_or_the_buffer_is_larger() {
    for (memory, fits) in [(SMALL_BUFFER, false), (("buffer.memory", "4000000"), true)] {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[memory, SHORT_BLOCK]);
        let refusing = cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
        producer.try_enqueue(kilobyte()).unwrap();
        refusing.wait_for_hits(2);
        let accepted = 1 + (1..100).take_while(|_| producer.try_enqueue(kilobyte()).is_ok()).count();
        assert_eq!(accepted == 100, fits);
        if !fits {
            assert_advises(producer.try_enqueue(kilobyte()), "check the cluster, or raise buffer.memory");
        }
        refusing.clear();
        (accepted..100).for_each(|_| write(producer, kilobyte()));
        finish(producer.flush()).unwrap();
        assert_eq!(cluster.end_offset(TOPIC, 0), 100);
    }
}

#[test]
fn a_slow_broker_takes_all_records_if_they_come_more_slowly_or_have_more_time() {
    const COUNT: usize = 40;
    let rig = |settings: Settings| {
        let rig = Rig::start(1, 1, &[&[ONE_RECORD_PER_BATCH], settings].concat());
        rig.cluster.on(ApiKey::Produce).delay(Duration::from_millis(50));
        rig
    };
    let burst = |settings: Settings| {
        let mut rig = rig(settings);
        // Until the first reply no rate is known, so no send is held back.
        let held = rig.cluster.on(ApiKey::Produce).hold();
        rig.send_many(0, COUNT);
        held.clear();
        rig.audit()
    };
    let (short, advice) = ((TIMEOUT, "1500"), "send more slowly, or raise or unset delivery.timeout.ms");
    side_by_side(&[
        &|| eventually(|| burst(&[short]).iter().any(|(_, error)| advises(error, advice))),
        &|| assert!(burst(&[RAISED]).is_empty()),
        &|| assert!(burst(&[]).is_empty()),
        &|| {
            eventually(|| {
                let mut rig = rig(&[short]);
                (0..COUNT).for_each(|_| _ = rig.deliver(0));
                rig.audit().is_empty()
            });
        },
    ]);
}

#[test]
fn a_brokers_backlog_may_grow_once_the_delivery_timeout_is_raised_or_unset() {
    // The timeout limits the backlog only after the broker's rate was measured under load.
    let burst = |settings: Settings| {
        let mut rig = Rig::start(1, 1, settings);
        let quota = rig.cluster.on(ApiKey::Produce).quota(400_000);
        rig.width = 1000;
        for _ in 0..800 {
            let number = rig.send(0);
            let _ = rig.result(number.saturating_sub(200));
        }
        let send = |number| rig.producer.try_enqueue(record(format_args!("{number:1000}")));
        let outcome = (800..2000).try_for_each(send);
        quota.clear();
        let failed = rig.failed();
        outcome.map(|()| (failed, rig.cluster.end_offset(TOPIC, 0)))
    };
    let advice = "within delivery.timeout.ms (not written); send more slowly, or raise or unset delivery.timeout.ms";
    side_by_side(&[
        &|| eventually(|| burst(&[(TIMEOUT, "2000")]).is_err_and(|error| advises(&error, advice))),
        &|| assert_eq!(burst(&[RAISED]).unwrap(), (vec![], 2000)),
        &|| assert_eq!(burst(&[]).unwrap(), (vec![], 2000)),
    ]);
}

#[test]
fn slow_compression_keeps_up_with_a_faster_codec_or_level_or_more_time() {
    let (gzip, best, short) = (("compression.type", "gzip"), ("compression.gzip.level", "9"), (TIMEOUT, "200"));
    let send = |len: usize, settings: Settings| {
        // Few letters make many short matches, which is gzip's worst case.
        let mut random = fastrand::Rng::with_seed(1);
        let value: String = (0..len).map(|_| random.char('a'..='c')).collect();
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, settings);
        deliver(producer, record(&value)).map(|_| assert!(values(cluster, 0) == [value]))
    };
    let advice = "choose a faster codec or level, or raise delivery.timeout.ms";
    let mut len = 20_000;
    eventually(|| {
        len = (2 * len).min(900_000);
        send(len, &[gzip, best, short]).is_err_and(|error| advises(&error, advice))
    });
    send(len, &[gzip, best, RAISED]).unwrap();
    eventually(|| send(len, &[("compression.type", "lz4"), short]).is_ok());
    eventually(|| send(len, &[gzip, ("compression.gzip.level", "1"), short]).is_ok());
}

#[cfg(unix)]
#[test]
fn records_outlast_a_suspended_process_once_the_delivery_timeout_is_raised_or_unset() {
    let scenario = || {
        eventually(|| {
            let linger = ("linger.ms", "900");
            let mut rigs =
                [&[linger, (TIMEOUT, "1500")][..], &[linger, RAISED], &[linger]].map(|it| Rig::start(1, 1, it));
            rigs.iter_mut().for_each(|rig| _ = rig.send(0));
            let suspend = format!("kill -STOP {0}; sleep 3; kill -CONT {0}", std::process::id());
            assert!(std::process::Command::new("sh").args(["-c", &suspend]).status().unwrap().success());

            let [short, mended @ ..] = &mut rigs;
            mended.iter_mut().for_each(Rig::assert_all_written);
            let is_advised =
                |error| advises(error, "suspended") && advises(error, "raise or unset delivery.timeout.ms");
            short.audit().iter().map(|(_, error)| error).any(is_advised)
        });
    };
    in_a_process(scenario, |_, _| {});
}

#[test]
fn a_send_that_was_polled_too_late_can_be_repeated() {
    let cluster = cluster(1, 1);
    let held = cluster.on(ApiKey::Metadata).hold();
    let producer = cold_producer(&cluster, &[SHORT_BLOCK]);
    let late = start(producer.enqueue(record(0)));
    thread::sleep(Duration::from_millis(1300));
    assert_advises(finish(late), "send it again");
    held.release();
    write(&producer, record(0));
    assert_eq!(values(&cluster, 0), ["0"]);
}

#[test]
fn sends_go_on_once_an_earlier_one_is_awaited_or_dropped() {
    for (is_awaited, expected) in [(true, &["first", "early", "next"][..]), (false, &["first", "next"])] {
        let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER, SHORT_BLOCK]);
        let large = |value| record(format_args!("{value:40000}"));
        let held = cluster.on(ApiKey::Produce).hold();
        producer.try_enqueue(large("first")).unwrap();
        let early = start(producer.enqueue(large("early")));
        held.release();
        finish(producer.flush()).unwrap();
        let refusal = || producer.try_enqueue(record("next")).unwrap_err();
        eventually(|| advises(&refusal(), "try again; if it lasts, that send is neither polled nor dropped"));
        assert_advises(finish(producer.enqueue(record("next"))), "await or drop every send");

        if is_awaited {
            finish(early).unwrap()
        } else {
            drop(early)
        }
        write(producer, record("next"));
        assert!(values(cluster, 0).iter().map(|value| value.trim()).eq(expected.iter().copied()));
    }
}

#[test]
fn a_record_that_cannot_be_staged_goes_on_a_later_try_or_with_a_send_that_waits() {
    let (cluster, large) = (cluster(1, 1), record("x".repeat(20_000)));
    let [retrying, waiting] = [(); 2].map(|()| cold_producer(&cluster, &[SMALL_BUFFER]));
    for producer in [&retrying, &waiting] {
        assert_advises(producer.try_enqueue(&large), "try again, or use a send that waits");
    }
    eventually(|| retrying.try_enqueue(&large).is_ok());
    finish(retrying.flush()).and(deliver(&waiting, large)).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), 2);
}

#[test]
fn sends_and_flushes_go_on_once_the_callbacks_stop_blocking() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER, SHORT_BLOCK, (TIMEOUT, "1000")]);
    let (blocker, ballast) = (Arc::new(Mutex::new(())), [0_u8; 1000]);
    let send = |number: usize| {
        let blocker = blocker.clone();
        producer.try_send_with(record(number), move |_| _ = std::hint::black_box((blocker.lock().is_ok(), ballast)))
    };
    let blocking = blocker.lock().unwrap();
    let accepted = (0..100).take_while(|number| send(*number).is_ok()).count();
    eventually(|| producer.stats().written == accepted as u64);
    assert_advises((accepted..100).try_for_each(send), "make the callbacks faster");
    assert_advises(finish(producer.flush()), "keep callbacks from blocking");

    drop(blocking);
    finish(producer.flush()).unwrap();
    (values(cluster, 0).len()..100).for_each(|number| send(number).and_then(|()| finish(producer.flush())).unwrap());
    assert_eq!(values(cluster, 0), numbers(0..100));
}

#[test]
fn sends_go_on_once_the_partitioner_stops_blocking() {
    struct Blocking(Mutex<mpsc::Receiver<()>>);
    impl Partitioner for Blocking {
        fn partition(&self, _: &Record<'_>, _: Partitions<'_>) -> Option<i32> {
            let _ = self.0.lock().unwrap().recv();
            Some(0)
        }
    }
    let (cluster, (blocking, released)) = (cluster(1, 1), mpsc::channel());
    let config = config(&cluster, &[SHORT_BLOCK]).partitioner(Blocking(released.into())).clone();
    let producer = Producer::new(config).unwrap();
    producer.try_enqueue(record(0)).unwrap();
    let behind = || finish(producer.enqueue(record(1).partition(0))).unwrap_err();
    eventually(|| advises(&behind(), "keep the partitioner from blocking"));
    drop(blocking);
    write(&producer, record(1));
    assert_eq!(values(&cluster, 0), numbers(0..2));
}

#[test]
fn a_flush_that_a_callback_cannot_make_works_from_another_thread() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let (inside, (done, results)) = (producer.clone(), mpsc::channel());
    let callback = move |_| {
        inside.try_enqueue(record(1)).unwrap();
        done.send(inside.flush_blocking()).unwrap();
        thread::spawn(move || done.send(inside.flush_blocking()));
    };
    finish(producer.send_with(record(0), callback)).unwrap();
    assert_advises(results.recv_timeout(PATIENCE).unwrap(), "call it from another thread");
    results.recv_timeout(PATIENCE).unwrap().unwrap();
    assert_eq!(values(cluster, 0), numbers(0..2));
}

#[test]
fn a_flush_works_with_a_mark_of_the_producer_that_sends() {
    let cluster = cluster(1, 1);
    let [ours, theirs] = [(); 2].map(|()| producer(&cluster, &[LINGER]));
    assert_advises(finish(ours.flush_since(theirs.mark())), "take a mark from the producer that sends the records");
    let mark = ours.mark();
    ours.try_enqueue(record(0)).and_then(|()| finish(ours.flush_since(mark))).unwrap();
    assert_eq!(values(&cluster, 0), ["0"]);
}

#[test]
fn a_halted_partition_has_no_gap_after_a_resume_and_a_repeat_from_the_failed_record() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[STRICT]);
    cluster.on(ApiKey::Produce).skip(1).once().fail(ResponseError::PolicyViolation);
    let failed = (0..3).find(|number| deliver(producer, record(number)).is_err()).unwrap();
    assert_advises(deliver(producer, record(2)), "resume");
    producer.resume(TOPIC);
    (failed..3).for_each(|number| _ = deliver(producer, record(number)).unwrap());
    assert_eq!(values(cluster, 0), numbers(0..3));
}

#[test]
fn a_transactional_id_works_in_a_transactional_producer() {
    let cluster = cluster(1, 2);
    let config = config(&cluster, &[("transactional.id", "billing")]);
    assert_advises(Producer::new(config.clone()), "use a TransactionalProducer, or remove the key");
    commit_one(&mut TransactionalProducer::new(config).unwrap(), "x");
    assert_eq!(committed(&cluster), ["x"]);
}

#[cfg(feature = "spool")]
mod spool {
    use std::io;
    use std::path::Path;
    use std::sync::RwLock;

    use eilbote::spool::{Options, Spool};
    use eilbote_log::storage::{Access, File, Lock, MemoryDisk, Storage};

    use super::*;

    /// A disk, or a file on it, whose writes wait while the test holds the lock for writing.
    #[derive(Debug, Clone)]
    struct Slow<T>(T, Arc<RwLock<()>>);

    macro_rules! forward {
        ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
            $(fn $name(&self, $($argument: $type),*) -> io::Result<$output> { self.0.$name($($argument),*) })*
        };
    }

    impl Storage for Slow<MemoryDisk> {
        forward! {
            create_dir(path: &Path) -> ();
            remove_dir(path: &Path) -> ();
            sync_dir(path: &Path) -> ();
            list(path: &Path) -> Vec<String>;
            rename(from: &Path, to: &Path) -> ();
            remove(path: &Path) -> ();
            lock(path: &Path) -> Lock;
        }

        fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
            Ok(Arc::new(Slow(self.0.open(path, access)?, self.1.clone())))
        }
    }

    impl File for Slow<Arc<dyn File>> {
        forward! {
            size() -> u64;
            read_at(position: u64, buffer: &mut [u8]) -> ();
            truncate(size: u64) -> ();
            sync() -> ();
        }

        fn write_at(&self, position: u64, pieces: &[&[u8]]) -> io::Result<()> {
            drop(self.1.read());
            self.0.write_at(position, pieces)
        }
    }

    #[test]
    fn a_flush_that_an_interceptor_cannot_make_works_from_another_thread() {
        struct Flushing(Arc<Mutex<Option<Spool>>>, mpsc::Sender<Result<()>>);
        impl eilbote::Interceptor for Flushing {
            fn on_outcome(&self, _: &str, _: &Result<Ack>) {
                let (spool, done) = (self.0.lock().unwrap().take().unwrap(), self.1.clone());
                done.send(spool.flush_blocking()).unwrap();
                thread::spawn(move || done.send(spool.flush_blocking()));
            }
        }
        let (cluster, handle, (done, results)) = (cluster(1, 1), Arc::default(), mpsc::channel());
        let config = config(&cluster, &[]).interceptor(Flushing(Arc::clone(&handle), done)).clone();
        let spool = Spool::open_on(MemoryDisk::default(), "spool", config, Options::default()).unwrap();
        *handle.lock().unwrap() = Some(spool.clone());
        finish(spool.enqueue(record(0))).unwrap();
        assert_advises(results.recv_timeout(PATIENCE).unwrap(), "call from another thread");
        results.recv_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(values(&cluster, 0), ["0"]);
    }

    #[test]
    fn a_slow_disk_takes_all_records_if_they_come_more_slowly_and_every_send_is_awaited() {
        let (cluster, pause) = (cluster(1, 1), Arc::new(RwLock::new(())));
        let (disk, config) = (Slow(MemoryDisk::default(), pause.clone()), config(&cluster, &[SHORT_BLOCK]));
        let spool = Spool::open_on(disk, "spool", config, Options::default()).unwrap();
        let send = |number: usize| spool.enqueue(record(format!("{number}{}", " ".repeat(500_000))));

        let paused = pause.write().unwrap();
        let (refused, error) = (0..40).find_map(|number| Some((number, finish(send(number)).err()?))).unwrap();
        assert_error(&error, ErrorKind::BufferFull, &["slower than the sends", "send more slowly"]);
        let [awaited, forgotten] = [refused, refused + 1].map(|number| start(send(number)));
        drop(paused);
        finish(spool.flush()).unwrap();
        assert_advises(finish(send(refused + 2)), "await or drop every send");
        finish(awaited).unwrap();
        assert_advises(finish(send(refused + 2)), "await or drop every send");

        finish(forgotten).unwrap();
        for number in refused + 2..refused + 4 {
            finish(send(number)).and_then(|()| spool.sync_blocking()).unwrap();
        }
        finish(spool.flush()).unwrap();
        assert!(values(&cluster, 0).iter().map(|value| value.trim_end()).eq(numbers(0..refused + 4)));
    }
}
