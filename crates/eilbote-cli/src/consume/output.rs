//! Records as they are printed.

use clap::ValueEnum;
use eilbote_wire::envelope::Envelope;
use eilbote_wire::record::Headers;

use crate::failure::{Exit, Result};
use crate::format::Encoding;
use crate::parse::{self, Delimiter};

/// A record that was fetched.
pub type Fetched<'a> = Envelope<'a, Headers<'a>>;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How to print records; `produce` reads each of these
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Lines)]
    #[arg(default_value_if("json", "true", "envelope"))]
    format: Format,
    /// The same as --format envelope
    #[arg(short = 'J', long, conflicts_with = "format")]
    json: bool,
    /// Print each key and DELIM in front of the value
    #[arg(short = 'K', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    key_delimiter: Option<Delimiter>,
    /// End each record with DELIM instead of a line end
    #[arg(short = 'D', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    delimiter: Option<Delimiter>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Each value as it is, and null as nothing
    Lines,
    /// JSON Lines with topic, partition, offset, timestamp, key, value and headers, without loss
    Envelope,
    /// Keys and values in base64
    Base64,
    /// Keys and values in hexadecimal
    Hex,
    /// Each value behind its length as a big-endian 32-bit number; -1 is null
    LengthPrefixed,
}

impl Output {
    /// Refuses a flag that the format would have to ignore.
    pub fn check(&self) -> Result<()> {
        match (self.format, &self.key_delimiter, &self.delimiter) {
            (Format::Envelope | Format::LengthPrefixed, Some(_), _) => {
                Err(Exit::Usage.because("-K needs --format lines or base64 or hex"))
            }
            (Format::LengthPrefixed, _, Some(_)) => Err(Exit::Usage.because("length-prefixed output has no -D")),
            _ => Ok(()),
        }
    }

    pub fn write(&self, record: &Fetched<'_>, out: &mut Vec<u8>) {
        match self.format {
            Format::Lines => self.write_plain(Encoding::Raw, record, out),
            Format::Base64 => self.write_plain(Encoding::Base64, record, out),
            Format::Hex => self.write_plain(Encoding::Hex, record, out),
            Format::Envelope => record.write(out),
            Format::LengthPrefixed => {
                out.extend_from_slice(&record.fields.value.map_or(-1, |value| value.len() as i32).to_be_bytes());
                return out.extend_from_slice(record.fields.value.unwrap_or_default());
            }
        }
        out.extend_from_slice(self.delimiter.as_deref().unwrap_or(b"\n"));
    }

    fn write_plain(&self, encoding: Encoding, record: &Fetched<'_>, out: &mut Vec<u8>) {
        if let Some(delimiter) = &self.key_delimiter {
            encoding.encode(record.fields.key.unwrap_or_default(), out);
            out.extend_from_slice(delimiter);
        }
        encoding.encode(record.fields.value.unwrap_or_default(), out);
    }
}
