//! The floor: one thread encodes records into one batch, checksums it and writes it to partition 0.
//! No locks, clock, partitioning, idempotence, retries or delivery reports.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::SystemTime;

use bytes::BufMut;
use job::Job;

const BATCH_BYTES: usize = 256 << 10;
const BATCH_HEADER_LEN: usize = 61;
const IN_FLIGHT: usize = 5;

fn zigzag(n: i64) -> u64 {
    ((n << 1) ^ (n >> 63)) as u64
}

fn varint(out: &mut Vec<u8>, n: i64) {
    let mut z = zigzag(n);
    while z >= 0x80 {
        out.push(z as u8 | 0x80);
        z >>= 7;
    }
    out.push(z as u8);
}

fn width(n: i64) -> i64 {
    (70 - i64::from((zigzag(n) | 1).leading_zeros())) / 7
}

/// A Produce v3 request with acks=all and a batch header; lengths, counts and CRC are left zero.
fn request_head(topic: &str) -> Vec<u8> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let mut head = b"\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\xff\xff\xff\xff\0\0\x75\x30\0\0\0\x01".to_vec();
    head.put_i16(topic.len() as i16);
    head.put_slice(topic.as_bytes());
    head.put_i32(1);
    head.put_bytes(0, 8 + 12);
    head.put_i32(-1);
    head.put_i8(2);
    head.put_bytes(0, 10);
    head.put_i64(now);
    head.put_i64(now);
    head.put_bytes(0xff, 14);
    head.put_i32(0);
    head
}

fn skip_reply(socket: &mut TcpStream) {
    let mut size = [0; 4];
    socket.read_exact(&mut size).unwrap();
    socket.read_exact(&mut [0; 512][..u32::from_be_bytes(size) as usize]).unwrap();
}

#[inline]
fn put_record(frame: &mut Vec<u8>, delta: i64, key: Option<&[u8]>, value: &[u8]) {
    let (key_len, value_len) = (key.map_or(-1, |key| key.len() as i64), value.len() as i64);
    varint(frame, 3 + width(delta) + width(key_len) + key_len.max(0) + width(value_len) + value_len);
    frame.extend_from_slice(&[0, 0]);
    varint(frame, delta);
    varint(frame, key_len);
    frame.extend_from_slice(key.unwrap_or_default());
    varint(frame, value_len);
    frame.extend_from_slice(value);
    frame.push(0);
}

/// Fills in what [`request_head`] left zero. The batch starts at `batch`.
fn finish(frame: &mut [u8], batch: usize, count: usize) {
    let len = frame.len() - batch;
    let fields =
        [(0, frame.len() - 4), (batch - 4, len), (batch + 8, len - 12), (batch + 23, count - 1), (batch + 57, count)];
    for (at, value) in fields {
        (&mut frame[at..]).put_u32(value as u32);
    }
    let crc = crc_fast::crc32_iscsi(&frame[batch + 21..]);
    (&mut frame[batch + 17..]).put_u32(crc);
}

fn main() {
    let job = Job::from_args();
    let mut socket = TcpStream::connect(&job.config["bootstrap.servers"]).unwrap();
    socket.set_nodelay(true).unwrap();
    let mut frame = request_head(job.topic(0));
    let head = frame.len();
    let (batch_bytes, window) = if job.way == "round-trip" { (head + 1, 1) } else { (BATCH_BYTES, IN_FLIGHT) };
    job.measure(|records| {
        let (mut number, mut in_flight) = (0, 0);
        while number < records {
            frame.truncate(head);
            let first = number;
            while number < records && frame.len() < batch_bytes {
                put_record(&mut frame, (number - first) as i64, job.key(number), job.value(number));
                number += 1;
            }
            finish(&mut frame, head - BATCH_HEADER_LEN, number - first);
            socket.write_all(&frame).unwrap();
            in_flight += 1;
            if in_flight == window {
                skip_reply(&mut socket);
                in_flight -= 1;
            }
        }
        (0..in_flight).for_each(|_| skip_reply(&mut socket));
    });
}
