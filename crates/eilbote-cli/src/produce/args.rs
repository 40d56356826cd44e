//! The flags of `produce`, and what they mean together.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, ValueEnum, value_parser};
use memchr::memmem::Finder;

use crate::cluster::ClusterArgs;
use crate::failure::{Exit, Result};
use crate::format::{CsvOptions, Encoding, PlainOptions, Skip};
use crate::input::{CSV_SEPARATORS, Framing};
use crate::parse::{self, Delimiter};
use crate::spool::DrainArgs;

const EXAMPLES: &str = "\
Examples:
  eilbote produce -b kafka:9092 -t logs app.log                  one record per line
  eilbote produce -b kafka:9092 -t users -K: users.txt           lines of KEY:VALUE
  eilbote produce -F client.properties -t orders --format csv --key-field id orders.csv
  eilbote produce -b kafka:9092 -t images --whole *.png          one record per file
  echo | eilbote produce -b kafka:9092 -t users -k u-17 -Z       a tombstone
  sensor | eilbote produce -b kafka:9092 -t data --spool queue   outlasts outages
  eilbote consume -b old -t a -J | eilbote produce -b new -t a --format envelope";

/// Send files or standard input to a topic, one record per line
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("draining").args(["drain_rate", "switch_cluster"]).multiple(true).requires("spool"))]
pub struct Args {
    /// Files to read in turn; none, or `-`, is standard input
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    #[command(flatten)]
    pub cluster: ClusterArgs,

    /// The topic to send to
    #[arg(short, long, value_parser = parse::topic, required_unless_present = "envelope_topic")]
    #[arg(help_heading = "Records")]
    pub topic: Option<String>,
    /// Without -t, send each envelope to the topic that it names
    #[arg(long, help_heading = "Records")]
    pub envelope_topic: bool,
    /// The partition for all records; -1 leaves it to the partitioner, even if an envelope names one
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    #[arg(help_heading = "Records")]
    pub partition: Option<i32>,
    /// The key of each record that has none of its own
    #[arg(short, long, allow_hyphen_values = true, conflicts_with = "key_field", help_heading = "Records")]
    pub key: Option<String>,
    /// Add a header; NAME alone is null, NAME= is empty. May be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", help_heading = "Records")]
    pub headers: Vec<String>,
    /// Send empty keys and values as null
    #[arg(short = 'Z', long, help_heading = "Records")]
    empty_as_null: bool,
    /// Compress with none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", help_heading = "Records")]
    pub compression: Option<String>,

    /// How the input is written
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Lines, help_heading = "Input")]
    format: Format,
    /// Split each line at the first DELIM into key and value
    #[arg(short = 'K', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    #[arg(help_heading = "Input")]
    key_delimiter: Option<Delimiter>,
    /// With -K, send a line that lacks DELIM without a key
    #[arg(long, requires = "key_delimiter", help_heading = "Input")]
    allow_missing_key: bool,
    /// Take the key from this JSON member or CSV column; /a/b is a nested member
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    key_field: Option<String>,
    /// End records at DELIM, not at line ends, and keep every other byte. Knows \n \r \t \0 \\ \xNN
    #[arg(short = 'D', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    #[arg(help_heading = "Input")]
    delimiter: Option<Delimiter>,
    /// Send each file or pipe as one record
    #[arg(long, conflicts_with_all = ["delimiter", "rejects"], help_heading = "Input")]
    pub whole: bool,
    /// Send empty and blank lines as records, instead of skipping them
    #[arg(long, help_heading = "Input")]
    keep_empty: bool,
    /// What separates CSV fields [default: the one of , ; | and tab that the header has]
    #[arg(long, value_name = "CHAR", value_parser = parse::csv_delimiter, help_heading = "Input")]
    csv_delimiter: Option<u8>,
    /// The line of the CSV header, if a title stands above it
    #[arg(long, value_name = "LINE", value_parser = value_parser!(u64).range(1..), help_heading = "Input")]
    pub csv_header_line: Option<u64>,
    /// Column names for a CSV file without a header
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', conflicts_with = "csv_header_line")]
    #[arg(help_heading = "Input")]
    csv_columns: Option<Vec<String>>,

    /// Stop after N records
    #[arg(short, long, value_name = "N", help_heading = "Running")]
    pub count: Option<u64>,
    /// Start at this line of the first input
    #[arg(long, value_name = "LINE", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Running")]
    pub start_line: u64,
    /// Write bad lines to this new file and go on, instead of stopping at the first
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub rejects: Option<PathBuf>,
    /// How long to go on delivering after Ctrl-C or SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse::seconds, help_heading = "Running")]
    pub drain_timeout: Duration,
    /// Print the closing report to stdout as JSON
    #[arg(long, help_heading = "Running")]
    pub json: bool,

    /// Keep records in DIR until Kafka has them, so that they outlast an outage or a crash
    #[arg(long, value_name = "DIR", help_heading = "Spool")]
    pub spool: Option<PathBuf>,
    /// The size at which the spool takes no more, such as 500MB [default: 4GiB]
    #[arg(long, value_name = "BYTES", value_parser = parse::bytes, requires = "spool", help_heading = "Spool")]
    pub spool_max_bytes: Option<u64>,
    #[command(flatten)]
    pub drain: DrainArgs,

    /// kcat needs -P and -l for what we do anyway.
    #[arg(short = 'P', short_alias = 'l', hide = true, action = clap::ArgAction::Count)]
    _kcat_mode: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Any bytes up to LF or CRLF
    Lines,
    /// One JSON value per line, checked and sent as it is
    #[value(alias = "ndjson")]
    Jsonl,
    /// A header, then rows; each is sent as a JSON object of strings
    Csv,
    /// JSON Lines with key, value, headers and more, from `consume --format envelope` or `kcat -C -J`
    Envelope,
    /// Lines whose key and value are base64
    Base64,
    /// Lines whose key and value are hexadecimal
    Hex,
    /// Each value behind its length as a big-endian 32-bit number; -1 is null
    LengthPrefixed,
}

/// Which decoder reads the pieces.
pub enum Decoding {
    Plain(Box<PlainOptions>),
    JsonLines { key_field: Option<String> },
    Csv(CsvOptions),
    Envelope,
    LengthPrefixed,
}

impl Args {
    /// Refuses a flag that the format would have to ignore.
    pub fn check(&self) -> Result<()> {
        use Format::*;
        let flags: [(&str, bool, &[Format]); 11] = [
            ("-K", self.key_delimiter.is_some(), &[Lines, Base64, Hex]),
            ("-k", self.key.is_some(), &[Lines, Base64, Hex, Jsonl, Csv, LengthPrefixed]),
            ("-Z", self.empty_as_null, &[Lines, Base64, Hex, Csv]),
            ("-D", self.delimiter.is_some(), &[Lines, Base64, Hex, Jsonl, Envelope]),
            ("--whole", self.whole, &[Lines, Base64, Hex, Jsonl, Envelope]),
            ("--keep-empty", self.keep_empty, &[Lines, Base64, Hex]),
            ("--key-field", self.key_field.is_some(), &[Jsonl, Csv]),
            ("--csv-delimiter", self.csv_delimiter.is_some(), &[Csv]),
            ("--csv-header-line", self.csv_header_line.is_some(), &[Csv]),
            ("--csv-columns", self.csv_columns.is_some(), &[Csv]),
            ("--envelope-topic", self.envelope_topic, &[Envelope]),
        ];
        let misplaced = flags.iter().find(|(_, given, formats)| *given && !formats.contains(&self.format));
        let Some((flag, _, formats)) = misplaced else { return Ok(()) };
        let names = formats.iter().filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
        Err(Exit::Usage.because(format_args!("{flag} needs --format {}", names.collect::<Vec<_>>().join(" or "))))
    }

    pub fn framing(&self) -> Framing {
        match (self.format, &self.delimiter) {
            (Format::Csv, _) => {
                Framing::CsvRows { separators: self.csv_delimiter.map_or(CSV_SEPARATORS.to_vec(), |byte| vec![byte]) }
            }
            (Format::LengthPrefixed, _) => Framing::LengthPrefixed,
            _ if self.whole => Framing::Whole,
            (_, Some(delimiter)) => Framing::delimiter(delimiter),
            (_, None) => Framing::Lines,
        }
    }

    pub fn decoding(&self) -> Decoding {
        match self.format {
            Format::Lines => self.plain(Encoding::Raw),
            Format::Base64 => self.plain(Encoding::Base64),
            Format::Hex => self.plain(Encoding::Hex),
            Format::Jsonl => Decoding::JsonLines { key_field: self.key_field.clone() },
            Format::Csv => Decoding::Csv(CsvOptions {
                separator: self.csv_delimiter,
                columns: self.csv_columns.clone(),
                header_line: self.csv_header_line.unwrap_or(1),
                key_field: self.key_field.clone(),
                empty_as_null: self.empty_as_null,
            }),
            Format::Envelope => Decoding::Envelope,
            Format::LengthPrefixed => Decoding::LengthPrefixed,
        }
    }

    fn plain(&self, encoding: Encoding) -> Decoding {
        // With a fixed key and nothing to split, -Z can only mean that an empty line is a tombstone.
        let wants_tombstones = self.empty_as_null && self.key.is_some() && self.key_delimiter.is_none();
        Decoding::Plain(Box::new(PlainOptions {
            encoding,
            key_delimiter: self.key_delimiter.as_ref().map(|delimiter| Finder::new(delimiter).into_owned()),
            allow_missing_key: self.allow_missing_key || self.key.is_some(),
            empty_as_null: self.empty_as_null,
            skip: match self.framing() {
                _ if self.keep_empty || wants_tombstones => Skip::Nothing,
                Framing::Lines => Skip::Blank,
                _ => Skip::Empty,
            },
        }))
    }
}
