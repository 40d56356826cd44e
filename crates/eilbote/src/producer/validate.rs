//! What makes a record unfit to send, whatever the cluster says.

use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::record::MAX_POSITION_LEN;
use eilbote_wire::topic;

use crate::config::Settings;
use crate::{Error, ErrorKind, Record, Result};

/// The most that a record takes beyond its fields, if it is alone in its batch.
pub(crate) const RECORD_OVERHEAD: usize = HEADER_LEN + MAX_POSITION_LEN;

#[inline]
pub(super) fn check_name(topic: &str) -> Result<()> {
    if topic::is_valid_name(topic) {
        return Ok(());
    }
    let message = format!("{:?} is no legal topic name: {}", format!("{topic:.260}"), topic::NAME_RULE);
    Err(Error::new(ErrorKind::InvalidRecord, message))
}

#[inline(always)]
pub(super) fn check_partition(record: &Record<'_>) -> Result<()> {
    if let Some(..0) = record.partition { Err(negative("partition")) } else { Ok(()) }
}

#[inline(always)]
pub(super) fn check_timestamp(record: &Record<'_>) -> Result<()> {
    if let Some(..0) = record.timestamp { Err(negative("timestamp")) } else { Ok(()) }
}

#[cold]
fn negative(field: &str) -> Error {
    Error::new(ErrorKind::InvalidRecord, format!("the record's {field} is negative"))
}

/// Checks a record whose key, value and headers take `fields_len` bytes against the configured size limits.
#[inline]
pub(super) fn check_size_limits(settings: &Settings, topic: &str, fields_len: usize) -> Result<()> {
    check_size_limit(topic, fields_len, "max.request.size", settings.max_request_size)?;
    check_size_limit(topic, fields_len, "buffer.memory", settings.buffer_memory)
}

/// The same for one `limit`, which the error calls `name`.
#[inline]
pub(crate) fn check_size_limit(topic: &str, fields_len: usize, name: &str, limit: usize) -> Result<()> {
    let size = RECORD_OVERHEAD + fields_len;
    if size <= limit {
        return Ok(());
    }
    let message = format!("a record for topic {topic:?} takes {size} bytes, and {name} is {limit}");
    Err(Error::new(ErrorKind::TooLarge, message))
}
