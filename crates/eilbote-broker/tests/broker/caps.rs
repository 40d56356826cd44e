//! A broker in a process of its own, with little memory or few file descriptors.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread;

use eilbote_broker::ResponseError::*;
use eilbote_broker::{Broker, Durability, Options, limits};
use eilbote_wire::batch::Header;
use eilbote_wire::codec::{Codec, Compressor};
use eilbote_wire::frame::encode_request;
use eilbote_wire::protocol::protocol::Request;
use tempfile::TempDir;

use crate::client::*;

const TWO_GIB: &str = "-v 2097152";
const FEW_FILES: &str = "-n 256";
/// With this set to a folder, the first thing that any of these tests does is to become the broker.
const SERVE: &str = "EILBOTE_TEST_SERVE";

struct Capped {
    child: Child,
    address: SocketAddr,
    dir: Option<TempDir>,
}

impl Capped {
    fn start(ulimit: &str) -> Self {
        if let Some(dir) = std::env::var_os(SERVE) {
            let broker = Broker::start(Options { durability: Durability::Unsynced, ..Options::new(dir) }).unwrap();
            println!("\n{}", broker.address());
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            drop(broker);
            std::process::exit(0);
        }
        Self::start_in(tempfile::tempdir().unwrap(), ulimit)
    }

    fn start_in(dir: TempDir, ulimit: &str) -> Self {
        let test = "caps::connections_leave_descriptors_for_the_files";
        let mut child = Command::new("sh")
            .args(["-c", &format!("ulimit {ulimit} && exec \"$0\" --exact {test} --nocapture")])
            .arg(std::env::current_exe().unwrap())
            .env(SERVE, dir.path())
            // As on two cores. Each of glibc's arenas takes 64 MiB of the address space.
            .env("MALLOC_ARENA_MAX", "16")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let address = lines.find_map(|line| line.unwrap().parse().ok()).unwrap();
        Self { child, address, dir: Some(dir) }
    }

    fn restart(mut self, ulimit: &str) -> Self {
        assert!(self.child.wait().unwrap().success());
        Self::start_in(self.dir.take().unwrap(), ulimit)
    }

    fn client(&self) -> Client {
        Client::connect(self.address)
    }

    /// Has so many clients do `work` at once.
    fn crowd(&self, clients: usize, work: impl Fn(Client) + Sync) {
        thread::scope(|scope| (0..clients).for_each(|_| drop(scope.spawn(|| work(self.client())))));
    }

    #[track_caller]
    fn assert_peak_below_mib(&self, limit: usize) {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
        let peak = kib.trim().parse::<usize>().unwrap() >> 10;
        assert!(peak < limit, "a peak of {peak} MiB");
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn frame<R: Request>(request: &R, version: i16) -> Vec<u8> {
    encode_request(request, version, 7, &text("tests")).unwrap()
}

/// A batch of one record with a value of so many bytes.
fn compressed(codec: Codec, bytes: usize) -> Vec<u8> {
    let (plain, mut compressor) = (batch(&[&"x".repeat(bytes)]), Compressor::new(codec, None).unwrap());
    let body = compressor.compress([plain.body()]).unwrap();
    [&Header { attributes: codec as i16, body_len: body.len(), ..plain.header }.encode([body]), body].concat()
}

#[test]
#[cfg(feature = "zstd")]
fn many_batches_that_unpack_to_the_limit_are_all_stored() {
    let (broker, batch) = (Capped::start(TWO_GIB), compressed(Codec::Zstd, 127 << 20));
    broker.client().metadata(TOPIC);
    broker.crowd(16, |mut client| assert_eq!(client.produce_bytes(&batch).error_code, 0));
    broker.crowd(16, |mut client| assert_eq!(client.list_offset(0), 0));
    broker.assert_peak_below_mib(300);
}

#[test]
fn many_large_requests_take_turns() {
    let broker = Capped::start(TWO_GIB);
    let request = frame(&produce_request(&[0], &vec![0; limits::REQUEST_BYTES - 100]), 9);
    broker.crowd(24, |mut client| {
        client.0.write_all(&request).unwrap();
        client.receive::<ProduceRequest>(9).unwrap();
    });
    broker.assert_peak_below_mib(300);
}

#[test]
fn idle_connections_keep_no_buffers() {
    let broker = Capped::start(TWO_GIB);
    let (plain, packed) = (batch(&[&"x".repeat(4 << 20)]).finish().to_vec(), compressed(Codec::Lz4, 4 << 20));
    broker.client().metadata(TOPIC);
    let mut clients: Vec<_> = (0..50).map(|_| broker.client()).collect();
    for client in &mut clients {
        assert_eq!(verdict(client.produce_bytes(&plain).error_code), Err(MessageTooLarge));
        assert_eq!(client.produce_bytes(&packed).error_code, 0);
    }
    broker.assert_peak_below_mib(100);
}

#[test]
fn a_thousand_connections_fit_a_capped_address_space() {
    let broker = Capped::start(TWO_GIB);
    // It raises this process's limit on open files too.
    let _cluster = eilbote_broker::TestCluster::start(1);
    let mut clients = Vec::new();
    for _ in 0..1000 {
        let mut client = broker.client();
        client.metadata(TOPIC);
        clients.push(client);
    }
}

#[test]
fn many_large_fetches_of_records_that_need_checking_hold_none_in_memory() {
    let broker = Capped::start(TWO_GIB);
    let (mut client, value) = (broker.client(), "x".repeat(20 << 20));
    client.create_topic(TOPIC, 1, &[("max.message.bytes", "30000000")]).unwrap();
    (0..3).for_each(|offset| assert_eq!(client.produce(batch(&[&value])), Ok(offset)));
    let (broker, mut request) = (broker.restart(TWO_GIB), fetch_request(0));
    request.topics[0].partitions[0].partition_max_bytes = i32::MAX;
    broker.crowd(16, |mut client| {
        client.send(&request, 11).unwrap();
        let mut len = [0; 4];
        client.0.read_exact(&mut len).unwrap();
        assert!(u32::from_be_bytes(len) > 40 << 20);
    });
    broker.assert_peak_below_mib(50);
}

#[test]
fn many_requests_that_grow_when_decoded_take_turns() {
    let broker = Capped::start(TWO_GIB);
    let request = frame(&DeleteTopicsRequest::default().with_topic_names(vec![text(""); 200_000]), 5);
    broker.crowd(16, |mut client| {
        client.0.write_all(&request).unwrap();
        client.0.read_exact(&mut [0]).unwrap();
    });
    broker.assert_peak_below_mib(500);
}

#[test]
fn clients_that_stall_in_large_requests_make_way_for_others() {
    let broker = Capped::start(TWO_GIB);
    let begun = [&(limits::REQUEST_BYTES as u32).to_be_bytes()[..], &vec![0; 50 << 20]].concat();
    let mut stalled = [broker.client(), broker.client()];
    stalled.iter_mut().for_each(|client| client.0.write_all(&begun).unwrap());
    broker.client().metadata(TOPIC);
    broker.client().produce_bytes(&vec![0; 90 << 20]);
    assert!(stalled[0].is_closed());
}

#[test]
fn clients_that_take_no_large_replies_make_way_for_others() {
    let broker = Capped::start(TWO_GIB);
    let list = "x".repeat(7 << 20);
    broker.client().create_topic(TOPIC, 1, &[("leader.replication.throttled.replicas", &list)]).unwrap();
    let mut stalled: Vec<_> = (0..30).map(|_| broker.client()).collect();
    for client in &mut stalled {
        (0..3).for_each(|_| client.send(&describe_configs_request(1), 4).unwrap());
    }
    stalled.iter_mut().for_each(|client| client.0.read_exact(&mut [0]).unwrap());
    let mut rest = vec![0; list.len()];
    assert!(stalled.iter_mut().any(|client| client.0.read_exact(&mut rest).is_err()), "nobody was hung up on");
}

/// Each partition gets one record, twice, and then all are read back.
fn write_and_read(client: &mut Client, partitions: i32) {
    let partitions: Vec<_> = (0..partitions).collect();
    for _ in 0..2 {
        let written = client.call(&produce_request(&partitions, batch(&["a"]).finish()), 9).responses.remove(0);
        assert!(written.partition_responses.iter().all(|partition| partition.error_code == 0));
    }
    read_all(client, partitions);
}

fn read_all(client: &mut Client, mut unread: Vec<i32>) {
    let mut request = fetch_request(0);
    let wanted = request.topics[0].partitions[0].clone();
    while !unread.is_empty() {
        request.topics[0].partitions = unread.drain(..).map(|index| wanted.clone().with_partition(index)).collect();
        for fetched in client.call(&request, 11).responses.remove(0).partitions {
            assert_eq!(verdict(fetched.error_code), Ok(()));
            match values(&fetched.records.unwrap()).0.len() {
                0 => unread.push(fetched.partition_index),
                count => assert_eq!(count, 2),
            }
        }
        assert!(unread.len() < request.topics[0].partitions.len());
    }
}

#[test]
fn more_partitions_than_descriptors_are_written_and_read() {
    let broker = Capped::start(FEW_FILES);
    broker.client().create_topic(TOPIC, 300, &[]).unwrap();
    write_and_read(&mut broker.client(), 300);
    let broker = broker.restart(FEW_FILES);
    broker.crowd(8, |mut client| read_all(&mut client, (0..300).collect()));
}

#[test]
fn connections_leave_descriptors_for_the_files() {
    let broker = Capped::start(FEW_FILES);
    let mut first = broker.client();
    first.create_topic(TOPIC, 300, &[]).unwrap();
    let connect = |_| {
        let mut client = broker.client();
        client.try_call(&ApiVersionsRequest::default(), 0).ok().map(|_| client)
    };
    let others: Vec<_> = (0..256).map_while(connect).collect();
    assert_eq!(others.len(), 127);
    write_and_read(&mut first, 300);
}
