use bytes::Bytes;
use eilbote_wire::batch::{Batch, Builder, HEADER_LEN, Header};
use eilbote_wire::codec::Codec;
use eilbote_wire::record::{Fields, Records};
use eilbote_wire::{Error, Result};
use fastrand::Rng;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    Compression, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use crate::{LIMIT, codecs, compress, garbled, text};

const PRODUCER: Header = Header { producer_id: 77, producer_epoch: 3, base_sequence: 500, ..Header::EMPTY };

fn blank(header: &Header, offset: i32, timestamp: i64) -> Record {
    Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: header.leader_epoch,
        producer_id: header.producer_id,
        producer_epoch: header.producer_epoch,
        timestamp_type: TimestampType::Creation,
        offset: offset.into(),
        sequence: header.base_sequence + offset,
        timestamp,
        key: None,
        value: None,
        headers: Default::default(),
    }
}

/// Null, empty, or up to `max_len` bytes.
fn field(rng: &mut Rng, max_len: usize) -> Option<Bytes> {
    let len = if rng.u8(..4) == 0 { 0 } else { rng.usize(..max_len) };
    (rng.u8(..5) > 0).then(|| text(rng, len).into())
}

/// Records whose timestamps go back and forth.
fn records(rng: &mut Rng, count: i32, max_len: usize) -> Vec<Record> {
    let record = |offset| Record {
        key: field(rng, 20),
        value: field(rng, max_len),
        headers: (0..rng.u8(..4)).map(|i| (format!("größe-{i}").into(), field(rng, 20))).collect(),
        ..blank(&PRODUCER, offset, 1_800_000_000_000 + rng.i64(-100_000..100_000))
    };
    (0..count).map(record).collect()
}

fn write(records: &[Record], codec: Codec) -> Vec<u8> {
    let mut builder = Builder::default();
    builder.header = PRODUCER;
    for record in records {
        let headers = record.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref()));
        builder.push(record.timestamp, &Fields { key: record.key.as_deref(), value: record.value.as_deref(), headers });
    }
    let body = compress(codec, None, builder.body());
    let header = Header { attributes: codec as i16, body_len: body.len(), ..builder.header };
    [&header.encode(body.chunks(1000))[..], &body].concat()
}

fn read(mut bytes: &[u8]) -> Result<Vec<Record>> {
    let batch = Batch::take(&mut bytes)?;
    batch.verify()?;
    let own = Bytes::copy_from_slice;
    let name = |name| StrBytes::from_utf8(own(name)).unwrap();
    let (mut scratch, mut records) = (Vec::new(), Vec::new());
    for view in batch.records(&mut scratch, LIMIT)? {
        let (position, fields) = view.map(|view| (view.position, view.fields))?;
        records.push(Record {
            key: fields.key.map(own),
            value: fields.value.map(own),
            headers: fields.headers.map(|(key, value)| (name(key), value.map(own))).collect(),
            ..blank(&batch.header, position.offset_delta, batch.header.timestamp_of(&position))
        });
    }
    assert_eq!(batch.header.count as usize, records.len());
    Ok(records)
}

/// From one record to more than two compression blocks' worth, with each codec.
fn cases() -> impl Iterator<Item = (Codec, Vec<Record>)> {
    let shapes = [(1, 10), (3, 200), (200, 100), (20, 30_000)];
    codecs().flat_map(move |codec| {
        let mut rng = Rng::with_seed(codec as u64);
        shapes.map(|(count, max_len)| (codec, records(&mut rng, count, max_len)))
    })
}

#[test]
fn we_and_kafka_protocol_read_what_we_write() {
    for (codec, records) in cases() {
        let bytes = write(&records, codec);
        assert!(read(&bytes).unwrap() == records, "{codec}");
        let theirs = RecordBatchDecoder::decode(&mut Bytes::from(bytes)).unwrap();
        assert_eq!(theirs.compression as i16, codec as i16);
        assert!(theirs.records == records, "{codec}");
    }
}

#[test]
fn we_read_what_kafka_protocol_writes() {
    let theirs = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for (codec, records) in cases() {
        let (mut bytes, compression) = (bytes::BytesMut::new(), theirs[codec as usize]);
        RecordBatchEncoder::encode(&mut bytes, &records, &RecordEncodeOptions { version: 2, compression }).unwrap();
        assert!(read(&bytes).unwrap() == records, "{codec}");
    }
}

#[test]
fn headers_keep_their_order_and_duplicates() {
    let headers = [(&b"b"[..], Some(&b"1"[..])), (b"a", None), (b"b", Some(b""))];
    let mut builder = Builder::default();
    builder.push(0, &Fields { key: None, value: None, headers: headers.into_iter() });
    let record = Records(builder.body()).next().unwrap().unwrap();
    assert_eq!(record.fields.headers.collect::<Vec<_>>(), headers);
}

#[test]
fn a_batch_cut_at_any_byte_is_reported_as_cut() {
    let bytes = write(&records(&mut Rng::with_seed(1), 5, 50), Codec::None);
    for len in 0..bytes.len() {
        assert_eq!(read(&bytes[..len]), Err(Error::Truncated), "cut at {len}");
    }
}

#[test]
fn damage_is_noticed_wherever_the_checksum_reaches() {
    let bytes = write(&records(&mut Rng::with_seed(2), 5, 50), Codec::None);
    // Brokers rewrite the base offset and the leader epoch, so nothing guards them.
    for at in (8..12).chain(16..bytes.len()) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        assert!(read(&damaged).is_err(), "damage at {at}");
    }
}

#[test]
fn garbled_records_end_at_their_first_error() {
    let rng = &mut Rng::with_seed(3);
    let bytes = write(&records(rng, 8, 30), Codec::None);
    for _ in 0..2000 {
        let body = garbled(rng, &bytes[HEADER_LEN..]);
        assert!(Records(&body).skip_while(Result::is_ok).count() <= 1);
    }
}
