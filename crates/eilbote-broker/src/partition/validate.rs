//! Kafka's checks on a produced batch.

use std::borrow::Cow;

use eilbote_wire::Error;
use eilbote_wire::batch::{Batch, CONTROL, HEADER_LEN, Header, LOG_APPEND_TIME, TRANSACTIONAL};
use eilbote_wire::codec::Codec;
use eilbote_wire::record::Records;

use crate::ResponseError::*;
use crate::api_error::{ApiError, ApiResult, refuse};
use crate::resources::Decompression;
use crate::topics::config::Config;
use crate::{limits, now_ms};

const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const NO_KEY: &str = "a record for a compacted topic needs a key";
const BAD_TIME: &str = "the record's timestamp is further from the broker's clock than the topic allows";

/// A batch that may be stored.
pub(crate) struct Valid<'a> {
    pub header: Header,
    pub bytes: Cow<'a, [u8]>,
}

/// Checks the records of one partition in a Produce request of `version`.
pub(crate) fn validate<'a>(
    records: &'a [u8],
    version: i16,
    config: &Config,
    decompression: &Decompression,
) -> ApiResult<Valid<'a>> {
    let batch = take_only_batch(records)?;
    check_batch_header(&batch, version, config)?;
    check_header(&batch.header)?;
    let now = now_ms();
    let checked = decompression.with_records(&batch, |records| check_records(&batch, records, config, now));
    let max_timestamp = checked.or_else(unreadable)??;
    let mut header = Header { max_timestamp, attributes: batch.header.attributes & !LOG_APPEND_TIME, ..batch.header };
    if config.log_append_time {
        (header.attributes, header.max_timestamp) = (header.attributes | LOG_APPEND_TIME, now);
    }
    if header == batch.header {
        return Ok(Valid { header, bytes: batch.bytes.into() });
    }
    let body = &batch.bytes[HEADER_LEN..];
    Ok(Valid { header, bytes: [&header.encode([body]), body].concat().into() })
}

fn take_only_batch(mut records: &[u8]) -> ApiResult<Batch<'_>> {
    match Batch::take(&mut records) {
        Ok(batch) if records.is_empty() => Ok(batch),
        Ok(_) => refuse(InvalidRecord, "a request holds one batch for each partition, not more"),
        Err(error @ Error::Malformed(_)) => refuse(CorruptMessage, error.to_string()),
        Err(error) => refuse(InvalidRecord, error.to_string()),
    }
}

fn check_batch_header(batch: &Batch, version: i16, config: &Config) -> ApiResult<()> {
    let (size, limit) = (batch.bytes.len(), config.max_message_bytes);
    if batch.header.codec() == Ok(Codec::Zstd) && (version < FIRST_VERSION_WITH_ZSTD || !cfg!(feature = "zstd")) {
        refuse(UnsupportedCompressionType, "zstd needs Produce version 7, and a broker that was built with it")
    } else if size > limit {
        refuse(MessageTooLarge, format!("the batch has {size} bytes, but max.message.bytes is {limit}"))
    } else if let Err(error) = batch.verify() {
        refuse(CorruptMessage, error.to_string())
    } else if size as u64 > config.segment_bytes {
        refuse(RecordListTooLarge, format!("the batch has {size} bytes, but segment.bytes is {}", config.segment_bytes))
    } else {
        Ok(())
    }
}

fn check_header(header: &Header) -> ApiResult<()> {
    if header.base_offset != 0 {
        refuse(InvalidRecord, "a producer's batch starts at offset 0")
    } else if header.count <= 0 || header.count - 1 != header.last_offset_delta {
        refuse(InvalidRecord, "the batch's record count does not fit its range of offsets")
    } else if header.has(CONTROL) {
        refuse(InvalidRecord, "only a broker writes control batches")
    } else if header.producer_id >= 0 && (header.base_sequence < 0 || header.producer_epoch < 0) {
        refuse(InvalidRecord, "a batch with a producer id needs an epoch and a sequence number")
    } else if header.producer_id < 0 && header.has(TRANSACTIONAL) {
        refuse(InvalidRecord, "a transactional batch needs a producer id")
    } else {
        Ok(())
    }
}

/// Returns the greatest timestamp, or names each record that the topic refuses.
fn check_records(batch: &Batch, records: Records, config: &Config, now: i64) -> ApiResult<i64> {
    let allowed = match config.log_append_time {
        true => i64::MIN..=i64::MAX,
        false => now.saturating_sub(config.timestamp_before_ms)..=now.saturating_add(config.timestamp_after_ms),
    };
    let (mut count, mut newest, mut blamed) = (0, -1, Vec::new());
    let mut blame = |index, reason| blamed.extend((blamed.len() < limits::BLAMED_RECORDS).then_some((index, reason)));
    for record in records {
        let record = record.or_else(unreadable)?;
        if record.position.offset_delta != count {
            return refuse(InvalidRecord, "the records' offsets do not count up from 0");
        }
        let timestamp = batch.header.base_timestamp.wrapping_add(record.position.timestamp_delta);
        if config.needs_keys && record.fields.key.is_none() {
            blame(count, NO_KEY);
        } else if !allowed.contains(&timestamp) && timestamp != -1 {
            blame(count, BAD_TIME);
        }
        (count, newest) = (count + 1, newest.max(timestamp));
    }
    if count != batch.header.count {
        return refuse(InvalidRecord, format!("the batch counts {} records but holds {count}", batch.header.count));
    }
    if blamed.is_empty() {
        return Ok(newest);
    }
    let bad_time = blamed.iter().any(|&(_, reason)| reason == BAD_TIME);
    let (error, reason) = if bad_time { (InvalidTimestamp, BAD_TIME) } else { (InvalidRecord, NO_KEY) };
    Err(ApiError { error, message: Some(format!("{} records are refused: {reason}", blamed.len())), records: blamed })
}

#[cold]
fn unreadable<T>(error: Error) -> ApiResult<T> {
    refuse(if matches!(error, Error::TooLarge(_)) { MessageTooLarge } else { InvalidRecord }, error.to_string())
}
