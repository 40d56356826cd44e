//! The flags of `produce`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, ValueEnum, value_parser};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::cluster::ClusterArgs;
use crate::format::{HeaderField, TimeFormat, TimeReader, Totals};
use crate::input::Quoting;
use crate::parse::{self, Delimiter};
use crate::spool::DrainArgs;

const EXAMPLES: &str = "\
Examples:
  eilbote produce -b kafka:9092 -t logs app.log                  one record per line
  eilbote produce -b kafka:9092 -t users -K: users.txt           lines of KEY:VALUE
  eilbote produce -F client.properties -t orders --format csv --key-field id orders.csv
  eilbote produce -b kafka:9092 -t events --format json --timestamp-field time --dry-run events.json.gz
  eilbote produce -b kafka:9092 -t events --format jsonl export/ a folder's files, by name
  eilbote produce -b kafka:9092 -t images --whole *.png          one record per file
  echo u-17: | eilbote produce -b kafka:9092 -t users -K: -Z     a tombstone
  sensor | eilbote produce -b kafka:9092 -t data --spool queue   outlasts outages
  eilbote consume -b old -t a -J | eilbote produce -b new -t a --format envelope";

/// Send files or standard input to a topic, one record per line
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("draining").args(["drain_rate", "switch_cluster"]).multiple(true).requires("spool"))]
pub struct Args {
    /// Files and folders to read in turn, compressed or not; none, or `-`, is standard input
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
    /// Send each envelope to the partition that it names, even if that is not where its key belongs
    #[arg(long, conflicts_with = "partition", help_heading = "Records")]
    pub keep_partitions: bool,
    /// Send records that are older than the topic keeps, although the broker will soon delete them
    #[arg(long, help_heading = "Records")]
    pub allow_expired: bool,
    /// The key of each record that has none of its own
    #[arg(short, long, allow_hyphen_values = true, conflicts_with = "key_field", help_heading = "Records")]
    pub key: Option<String>,
    /// Add a header; NAME alone is null, NAME= is empty. May be repeated
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = parse::header)]
    #[arg(help_heading = "Records")]
    pub headers: Vec<(String, Option<String>)>,
    /// Send empty keys and values as null
    #[arg(short = 'Z', long, help_heading = "Records")]
    pub empty_as_null: bool,
    /// Compress with none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", help_heading = "Records")]
    pub compression: Option<String>,

    /// How the input is written
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Lines, help_heading = "Input")]
    pub format: Format,
    /// Split each line at the first DELIM into key and value
    #[arg(short = 'K', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    #[arg(help_heading = "Input")]
    pub key_delimiter: Option<Delimiter>,
    /// With -K, send a line that lacks DELIM without a key
    #[arg(long, requires = "key_delimiter", help_heading = "Input")]
    pub allow_missing_key: bool,
    /// Take the key from this JSON member or CSV column; /a/b is a nested member
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub key_field: Option<String>,
    /// Take the timestamp from this member or column: ISO 8601, or seconds to nanoseconds since 1970
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub timestamp_field: Option<String>,
    /// How the timestamp field is written: s, ms, us, ns, or a pattern such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT", value_parser = TimeFormat::parse, requires = "timestamp_field")]
    #[arg(help_heading = "Input")]
    pub timestamp_format: Option<TimeFormat>,
    /// The zone of timestamps that name none: UTC, +01:00 or Europe/Berlin
    #[arg(long, value_name = "ZONE", value_parser = TimeReader::parse_zone, requires = "timestamp_field")]
    #[arg(allow_hyphen_values = true, help_heading = "Input")]
    pub time_zone: Option<TimeZone>,
    /// Copy this member or column into a header, of its own name or of HEADER. May be repeated
    #[arg(long = "header-field", value_name = "[HEADER=]NAME", value_parser = HeaderField::parse)]
    #[arg(help_heading = "Input")]
    pub header_fields: Vec<HeaderField>,
    /// Read text in this encoding, such as windows-1252, and send it as UTF-8. A byte-order mark wins
    #[arg(long, value_name = "NAME", value_parser = parse::encoding, help_heading = "Input")]
    pub encoding: Option<&'static Encoding>,
    /// Unpack compressed input also with -D, --whole and length-prefixed
    #[arg(long, help_heading = "Input")]
    pub unpack: bool,
    /// End records at DELIM, not at line ends, and keep every other byte. Knows \n \r \t \0 \\ \xNN
    #[arg(short = 'D', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    #[arg(help_heading = "Input")]
    pub delimiter: Option<Delimiter>,
    /// Send each file or pipe as one record
    #[arg(long, conflicts_with_all = ["delimiter", "rejects"], help_heading = "Input")]
    pub whole: bool,
    /// Send empty and blank lines as records, instead of skipping them
    #[arg(long, help_heading = "Input")]
    pub keep_empty: bool,
    /// What separates CSV fields [default: the one of , ; | and tab that the header has]
    #[arg(long, value_name = "CHAR", value_parser = parse::csv_delimiter, help_heading = "Input")]
    pub csv_delimiter: Option<u8>,
    /// How CSV fields hold separators and line ends [default: double, unless the file looks otherwise]
    #[arg(long, value_enum, value_name = "STYLE", ignore_case = true, help_heading = "Input")]
    pub csv_quoting: Option<Quoting>,
    /// Send CSV fields of this text as null, unless they are quoted; --csv-null= means the empty ones
    #[arg(long, value_name = "TEXT", help_heading = "Input")]
    pub csv_null: Option<String>,
    /// What to do with CSV rows of "Total" or "Sum" and numbers [default: they are bad lines]
    #[arg(long, value_enum, value_name = "WHAT", ignore_case = true, help_heading = "Input")]
    pub csv_totals: Option<Totals>,
    /// The line of the CSV header, if a title stands above it or it looks like a row; 0 for none
    #[arg(long, value_name = "LINE", help_heading = "Input")]
    pub csv_header_line: Option<u64>,
    /// Column names for a CSV file without a header; with --csv-header-line, in place of the header's
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', required_if_eq("csv_header_line", "0"))]
    #[arg(help_heading = "Input")]
    pub csv_columns: Option<Vec<String>>,

    /// Check all of the input, and show the first records and their partitions; writes and creates nothing
    #[arg(long, help_heading = "Running")]
    pub dry_run: bool,
    /// Send at most N records per second
    #[arg(long, value_name = "N", value_parser = parse::rate, help_heading = "Running")]
    pub rate: Option<f64>,
    /// Stop after N records
    #[arg(short, long, value_name = "N", help_heading = "Running")]
    pub count: Option<u64>,
    /// Start at this line of the first input
    #[arg(long, value_name = "LINE", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Running")]
    pub start_line: u64,
    /// Send only these lines, such as 7,20-29,100- (and all later inputs). May be repeated; @PATH reads a list
    #[arg(long, value_name = "[FILE:]LINES", conflicts_with = "start_line", allow_hyphen_values = true)]
    #[arg(help_heading = "Running")]
    pub lines: Vec<String>,
    /// Write bad lines to this new file and go on, instead of stopping at the first
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub rejects: Option<PathBuf>,
    /// How long to go on delivering after Ctrl-C, SIGTERM or SIGHUP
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

    /// Make the records that `kcat -P` would: lines byte for byte, and no key where -K finds none
    #[arg(short = 'P', action = clap::ArgAction::Count, help_heading = "As in kcat")]
    pub kcat_producer: u8,
    /// The same, for the lines of files
    #[arg(short = 'l', action = clap::ArgAction::Count, conflicts_with = "whole", help_heading = "As in kcat")]
    pub kcat_lines: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Any bytes up to LF or CRLF
    Lines,
    /// One JSON value per line, checked and sent as it is
    #[value(alias = "ndjson")]
    Jsonl,
    /// A JSON array or a series of documents, indented or not; each item or document is sent on one line
    Json,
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
