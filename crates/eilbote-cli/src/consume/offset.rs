//! Offsets and times as they are typed.

use jiff::Timestamp;

const TIMES: &str =
    "expected a time with its zone (2026-01-31T12:00:00Z), a day in UTC (2026-01-31), or milliseconds since 1970";

/// Where in a partition to begin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
    Offset(i64),
    /// This many offsets before the end, or the beginning if that is nearer.
    BeforeEnd(i64),
    /// The first record with this timestamp or a later one.
    Time(i64),
}

/// One value of `-o`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Start(Start),
    PartitionStart(i32, Start),
    /// Each partition ends before its first record with this timestamp or a later one.
    Stop(i64),
}

impl Bound {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let of_partition = text.split_once(':').and_then(|(number, start)| Some((number.parse().ok()?, start)));
        match (of_partition, text.strip_prefix("e@")) {
            (Some((partition @ 0.., start)), _) => Ok(Self::PartitionStart(partition, Start::parse(start)?)),
            (_, Some(stop)) => time(stop).map(Self::Stop),
            _ => Start::parse(text).map(Self::Start),
        }
    }
}

impl Start {
    /// kcat's spellings.
    fn parse(text: &str) -> Result<Self, &'static str> {
        match (text, text.strip_prefix("s@"), text.parse::<i64>()) {
            ("beginning", ..) => Ok(Self::Beginning),
            ("end", ..) => Ok(Self::End),
            (_, Some(start), _) => time(start).map(Self::Time),
            (_, _, Ok(number)) if text.starts_with('-') => Ok(Self::BeforeEnd(number.saturating_neg())),
            (_, _, Ok(offset)) => Ok(Self::Offset(offset)),
            _ => Err("expected beginning, end, an offset, -N for the last N, s@TIME, e@TIME or PARTITION:START"),
        }
    }
}

/// Milliseconds since 1970.
fn time(text: &str) -> Result<i64, &'static str> {
    // A time of day without a zone is refused: it may mean UTC or the user's own.
    let instant = || text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00Z").parse()).ok();
    // These are a day without its dashes, seconds, and units below milliseconds.
    let number = text.parse::<i64>().ok().filter(|_| !matches!(text.len(), 8 | 10 | 14..));
    number.or_else(|| Some(instant()?.as_millisecond())).map(|millis| millis.max(0)).ok_or(TIMES)
}

/// Like [`time`], but without the small numbers that are far more likely a year or a span than a moment in 1970.
pub fn date(text: &str) -> Result<i64, &'static str> {
    let is_small = text.len() != 8 && text.parse().is_ok_and(|number: i64| number != 0 && number < 10_000_000_000);
    if is_small { Err(TIMES) } else { time(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_only_if_they_are_unambiguous() {
        for text in ["1767225600000", "2026-01-01", "20260101", "2026-01-01T00:00:00Z", "2026-01-01 01:00+01:00"] {
            assert_eq!(date(text), Ok(1_767_225_600_000), "{text}");
        }
        let numbers = ["1767225600", "1767225600000000", "20260101120000", "2026", "3600", "-60"];
        for text in ["1970-01-02T12:00:00", "02/01/1970", "yesterday"].into_iter().chain(numbers) {
            assert!(date(text).is_err(), "{text}");
        }
    }
}
