//! Where in each partition to begin.

use jiff::Timestamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// This offset, or the nearest that exists.
    Offset(i64),
    /// This many offsets before the end.
    BeforeEnd(i64),
    /// The first record with this timestamp or a later one.
    Time(i64),
}

impl Start {
    /// kcat's spellings of `-o`.
    pub fn parse_offset(text: &str) -> Result<Self, &'static str> {
        match (text, text.strip_prefix("s@"), text.parse::<i64>()) {
            ("beginning", ..) => Ok(Self::Offset(0)),
            ("end", ..) => Ok(Self::BeforeEnd(0)),
            (_, Some(time), _) => Self::parse_time(time),
            (_, _, Ok(number)) if text.starts_with('-') => Ok(Self::BeforeEnd(number.saturating_neg())),
            (_, _, Ok(offset)) => Ok(Self::Offset(offset)),
            _ => Err("expected beginning, end, an offset, -N for the last N, or s@MILLISECONDS"),
        }
    }

    pub fn parse_time(text: &str) -> Result<Self, &'static str> {
        // A time of day without a zone is refused: it may mean UTC or the user's own.
        let instant = || text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00Z").parse()).ok();
        // These are a day without its dashes, and seconds. As milliseconds they would select everything.
        let number = text.parse::<i64>().ok().filter(|_| !matches!(text.len(), 8 | 10));
        let millis = number.or_else(|| Some(instant()?.as_millisecond()));
        millis.map(|millis| Self::Time(millis.max(0))).ok_or(
            "expected a time with its zone (2026-01-31T12:00:00Z), a day in UTC (2026-01-31), or milliseconds since 1970",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_only_if_they_are_unambiguous() {
        for text in ["1767225600000", "2026-01-01", "20260101", "2026-01-01T00:00:00Z", "2026-01-01 01:00+01:00"] {
            assert_eq!(Start::parse_time(text), Ok(Start::Time(1_767_225_600_000)), "{text}");
        }
        for text in ["1970-01-02T12:00:00", "02/01/1970", "yesterday", "1767225600"] {
            assert!(Start::parse_time(text).is_err(), "{text}");
        }
    }
}
