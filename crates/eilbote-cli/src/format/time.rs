//! A field's text as a record's timestamp. What could mean two moments is refused.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;

const NO_ZONE: &str = "which has no time zone; pass --time-zone UTC, or the zone that it is in";
const NO_UNIT: &str = "whose unit is unclear; pass --timestamp-format s, ms, us or ns, or a pattern such as %Y%m%d%H%M";
const NO_ORDER: &str = "where the day or the month may come first; pass --timestamp-format with a pattern such as";
const UNKNOWN: &str = "which is neither ISO 8601 nor a number since 1970; \
    pass --timestamp-format with a pattern such as '%d %b %Y %H:%M:%S'";
const TOO_EARLY: &str = "which is before 1970, where Kafka's timestamps begin";

#[derive(Debug, Clone)]
pub enum TimeFormat {
    /// A number of this many nanoseconds each since 1970.
    Unit(i128),
    /// As for `strptime`.
    Pattern(String),
}

impl TimeFormat {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(match text {
            "s" => Self::Unit(1_000_000_000),
            "ms" => Self::Unit(1_000_000),
            "us" => Self::Unit(1000),
            "ns" => Self::Unit(1),
            _ if text.contains('%') => Self::Pattern(text.to_owned()),
            _ => return Err("expected s, ms, us, ns, or a pattern such as '%d/%m/%Y %H:%M'"),
        })
    }
}

pub struct TimeReader {
    pub format: Option<TimeFormat>,
    /// For times that name none.
    pub zone: Option<TimeZone>,
}

impl TimeReader {
    /// `UTC`, an offset or a name from the time zone database.
    pub fn parse_zone(text: &str) -> Result<TimeZone, String> {
        jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text).map_err(|error| error.to_string())
    }

    /// Milliseconds since 1970. The error goes on from "the field is ...,".
    pub fn read(&self, text: &[u8]) -> Result<i64, String> {
        let text = text.trim_ascii();
        let moment = match (&self.format, Number::parse(text)) {
            (Some(TimeFormat::Pattern(pattern)), _) => self.by_pattern(pattern, text)?,
            (Some(TimeFormat::Unit(unit)), number) => number.ok_or("which is no number from 0 up")?.of(*unit)?,
            // Each of these lengths spans the years 2001 to 2286 in one unit, and an unlikely time in the others.
            (None, Some(number)) if matches!(number.digits, 10 | 13 | 16 | 19) => {
                number.of(10_i128.pow(19 - number.digits as u32))?
            }
            (None, Some(number)) if number.digits == 8 && (1970..2100).contains(&(number.whole / 10_000)) => {
                self.by_standard(text).map_err(|_| NO_UNIT)?
            }
            (None, Some(_)) => return Err(NO_UNIT.into()),
            (None, None) => self.by_standard(text)?,
        };
        if moment < Timestamp::UNIX_EPOCH { Err(TOO_EARLY.into()) } else { Ok(moment.as_millisecond()) }
    }

    fn by_standard(&self, text: &[u8]) -> Result<Timestamp, String> {
        let (text, zone) = text.strip_suffix(b" UTC").map_or((text, None), |text| (text, Some(TimeZone::UTC)));
        let Ok(pieces) = Pieces::parse(text) else { return self.by_other_spelling(text, zone) };
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let named = match pieces.to_numeric_offset() {
            Some(offset) => Some(TimeZone::fixed(offset)),
            None => pieces.to_time_zone().map_err(|error| format!("whose zone is unknown: {error}"))?,
        };
        self.in_zone(local, pieces.time().is_some(), named.or(zone))
    }

    #[cold]
    fn by_other_spelling(&self, text: &[u8], zone: Option<TimeZone>) -> Result<Timestamp, String> {
        let numbers: Vec<_> = text.splitn(4, |byte| !byte.is_ascii_digit()).map(<[u8]>::len).collect();
        let suffix: &[u8] = if zone.is_some() { b" UTC" } else { b"" };
        match (&numbers[..], text.get(numbers[0])) {
            // With the year first, nobody puts the day second.
            ([4, 2, 2, ..], Some(b'/' | b'.')) => {
                self.by_standard(&[&text[..4], b"-", &text[5..7], b"-", &text[8..], suffix].concat())
            }
            ([1 | 2, 1 | 2, year @ (2 | 4), time @ ..], Some(&mark)) if mark != b':' => {
                let (mark, year) = (char::from(mark), if *year == 2 { "%y" } else { "%Y" });
                let colons = text.iter().filter(|byte| **byte == b':').count();
                let time = if time.is_empty() { "" } else { [" %H", " %H:%M", " %H:%M:%S"][colons.min(2)] };
                Err(format!("{NO_ORDER} '%d{mark}%m{mark}{year}{time}' or '%m{mark}%d{mark}{year}{time}'"))
            }
            _ => by_rfc_2822(&[text, suffix].concat()),
        }
    }

    fn by_pattern(&self, pattern: &str, text: &[u8]) -> Result<Timestamp, String> {
        let unfit = |error: jiff::Error| format!("which does not fit --timestamp-format: {error}");
        let parts = strtime::parse(pattern, text).map_err(unfit)?;
        if let Ok(moment) = parts.to_timestamp() {
            return Ok(moment);
        }
        let named = parts.iana_time_zone().map(TimeZone::get).transpose().map_err(unfit)?;
        self.in_zone(parts.to_datetime().map_err(unfit)?, parts.hour().is_some(), named)
    }

    /// A day without a time or a zone starts at midnight in UTC.
    fn in_zone(&self, local: DateTime, has_time: bool, named: Option<TimeZone>) -> Result<Timestamp, String> {
        let zone = named.as_ref().or(self.zone.as_ref());
        let moments = zone.or((!has_time).then_some(&TimeZone::UTC)).ok_or(NO_ZONE)?.to_ambiguous_timestamp(local);
        if has_time && moments.is_ambiguous() {
            return Err("which a change of the clocks skips or repeats; write it with its offset".into());
        }
        moments.compatible().map_err(|error| format!("which is out of range: {error}"))
    }
}

/// The standard says to take a zone that it does not name for UTC, which CET and IST are not.
fn by_rfc_2822(text: &[u8]) -> Result<Timestamp, String> {
    const ZONES: [&str; 12] = ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
    let moment = rfc2822::DateTimeParser::new().parse_timestamp(text).map_err(|_| UNKNOWN)?;
    let text = String::from_utf8_lossy(text);
    let zone = text.split('(').next().and_then(|text| text.split_whitespace().last()).unwrap_or_default();
    if zone.starts_with(['+', '-']) || ZONES.iter().any(|known| known.eq_ignore_ascii_case(zone)) {
        return Ok(moment);
    }
    let weekday = if text.contains(',') { "%a, " } else { "" };
    let time = if text.matches(':').count() > 1 { "%T" } else { "%R" };
    Err(format!(
        "whose zone's name is not unique; pass --timestamp-format '{weekday}%d %b %Y {time} {zone}' and its --time-zone"
    ))
}

/// Digits, perhaps with a fraction.
#[derive(Clone, Copy)]
struct Number {
    whole: i128,
    digits: usize,
    billionths: i128,
}

impl Number {
    fn parse(text: &[u8]) -> Option<Self> {
        let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, fraction) = match text.split_at(digits) {
            (whole, [] | [b'.']) => (whole, &[][..]),
            (whole, [b'.', fraction @ ..]) if fraction.iter().all(u8::is_ascii_digit) => (whole, fraction),
            _ => return None,
        };
        let value = |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
        let fraction = &fraction[..fraction.len().min(9)];
        let billionths = value(fraction) * 10_i128.pow(9 - fraction.len() as u32);
        (1..=20).contains(&digits).then(|| Self { whole: value(whole), digits, billionths })
    }

    fn of(self, unit: i128) -> Result<Timestamp, &'static str> {
        let nanoseconds = self.whole * unit + self.billionths * unit / 1_000_000_000;
        let millis = i64::try_from(nanoseconds / 1_000_000).ok();
        millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).ok_or("which is after the year 9999")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIDNIGHT: i64 = 1_798_588_800_000;

    fn read(text: &str, format: Option<&str>, zone: Option<&str>) -> Result<i64, String> {
        let format = format.map(|format| TimeFormat::parse(format).unwrap());
        TimeReader { format, zone: zone.map(|zone| TimeReader::parse_zone(zone).unwrap()) }.read(text.as_bytes())
    }

    #[test]
    fn every_spelling_that_has_one_meaning_is_read() {
        let spellings = "2026-12-30|20261230|2026/12/30|2026-12-30T00:00:00Z|2026-12-30t00:00z|20261230T000000Z|\
            2026-12-30 01:00:00+01|2026-12-29T19:00:00.000-05:00|2026-12-30 00:00:00 UTC|2026/12/30 00:00:00 UTC|\
            Wed, 30 Dec 2026 00:00:00 GMT|1798588800|1798588800.0| 1798588800000 |1798588800000000|1798588800000000999";
        for text in spellings.split('|') {
            assert_eq!(read(text, None, None), Ok(MIDNIGHT), "{text}");
        }
        for text in ["1798588800.1239", "2026-12-30T00:00:00.123999Z", "1798588800123.9"] {
            assert_eq!(read(text, None, None), Ok(MIDNIGHT + 123), "{text}");
        }
    }

    #[test]
    fn a_zone_and_a_format_settle_what_is_open_and_nothing_else() {
        assert_eq!(read("2026-12-30 01:00", None, Some("+01:00")), Ok(MIDNIGHT));
        assert_eq!(read("2026-12-30", None, Some("-01:00")), Ok(MIDNIGHT + 3_600_000));
        assert_eq!(read("2026-12-30T00:00Z", None, Some("+05:00")), Ok(MIDNIGHT));
        assert_eq!(read("30.12.26", Some("%d.%m.%y"), None), Ok(MIDNIGHT));
        assert_eq!(read("30/Dec/2026:02:00:00 +0200", Some("%d/%b/%Y:%T %z"), Some("UTC")), Ok(MIDNIGHT));
        assert_eq!(read("17", Some("s"), None), Ok(17_000));
    }

    #[test]
    fn what_is_ambiguous_or_no_time_is_refused_with_the_cause() {
        for (text, cause) in [
            ("2026-12-30T00:00:00", "no time zone"),
            ("01/02/2026", "'%d/%m/%Y' or '%m/%d/%Y'"),
            ("1.2.26 10:30", "'%d.%m.%y %H:%M' or"),
            ("202612300000", "unit is unclear"),
            ("46386", "unit is unclear"),
            ("20261340", "unit is unclear"),
            ("Wed, 30 Dec 2026 08:00:00 IST", "name is not unique"),
            ("2026-12-30T08:00[Asia/Tokio]", "zone is unknown"),
            ("1969-12-31", "before 1970"),
            ("2026-02-30", "neither"),
            ("2026/02/30", "neither"),
            ("-5", "neither"),
            ("", "neither"),
        ] {
            let error = read(text, None, None).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert!(read("99999999999999999999", Some("s"), None).unwrap_err().contains("9999"));
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        let twice = TimeReader { format: None, zone: berlin }.read(b"2026-10-25 02:30");
        assert!(twice.unwrap_err().contains("change of the clocks"));
    }
}
