//! What the flags of `produce` mean together.

use std::path::Path;

use clap::ValueEnum;
use eilbote::Config;
use memchr::memmem::Finder;

use super::args::{Args, Format};
use crate::failure::{Exit, Result};
use crate::format::{CsvOptions, Encoding, JsonLayout, Picks, PlainOptions, Skip, TimeReader};
use crate::input::{CSV_SEPARATORS, Content, Framing, Inputs, Place, Reading, Selection};

/// Which decoder reads the pieces.
pub enum Decoding {
    Plain(Box<PlainOptions>),
    Json(JsonLayout, Box<Picks>),
    Csv(Box<CsvOptions>),
    Envelope,
    LengthPrefixed,
}

impl Args {
    /// Refuses a flag that the format would have to ignore, and a command that could mean two things.
    pub fn check(&self) -> Result<()> {
        use Format::*;
        let flags: [(&str, bool, &[Format]); 19] = [
            ("-K", self.key_delimiter.is_some(), &[Lines, Base64, Hex]),
            ("-k", self.key.is_some(), &[Lines, Base64, Hex, Jsonl, Json, Csv, LengthPrefixed]),
            ("-Z", self.empty_as_null, &[Lines, Base64, Hex, Csv]),
            ("-D", self.delimiter.is_some(), &[Lines, Base64, Hex, Jsonl, Envelope]),
            ("--whole", self.whole, &[Lines, Base64, Hex, Jsonl, Envelope]),
            ("--keep-empty", self.keep_empty, &[Lines, Base64, Hex]),
            ("--encoding", self.encoding.is_some(), &[Lines, Base64, Hex, Jsonl, Json, Csv, Envelope]),
            ("--key-field", self.key_field.is_some(), &[Jsonl, Json, Csv]),
            ("--timestamp-field", self.timestamp_field.is_some(), &[Jsonl, Json, Csv]),
            ("--header-field", !self.header_fields.is_empty(), &[Jsonl, Json, Csv]),
            ("--allow-expired", self.allow_expired, &[Jsonl, Json, Csv, Envelope]),
            ("--csv-delimiter", self.csv_delimiter.is_some(), &[Csv]),
            ("--csv-quoting", self.csv_quoting.is_some(), &[Csv]),
            ("--csv-null", self.csv_null.is_some(), &[Csv]),
            ("--csv-totals", self.csv_totals.is_some(), &[Csv]),
            ("--csv-header-line", self.csv_header_line.is_some(), &[Csv]),
            ("--csv-columns", self.csv_columns.is_some(), &[Csv]),
            ("--envelope-topic", self.envelope_topic, &[Envelope]),
            ("--keep-partitions", self.keep_partitions, &[Envelope]),
        ];
        if let Some((flag, _, formats)) =
            flags.iter().find(|(_, given, formats)| *given && !formats.contains(&self.format))
        {
            let names = formats.iter().filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            let names = names.collect::<Vec<_>>().join(" or ");
            return Err(Exit::Usage.because(format_args!("{flag} needs --format {names}")));
        }
        let names_files = self.files.iter().any(|file| file.as_os_str() != "-");
        if self.reads_like_kcat() && names_files && self.kcat_lines == 0 && !self.whole {
            let cause =
                "with -P, kcat sends each file as one record; pass --whole for that, or -l for a record per line";
            return Err(Exit::Usage.because(cause));
        }
        Ok(())
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = self.cluster.config.load()?;
        if let Some(codec) = &self.compression {
            config.set("compression.type", codec)?;
        }
        if self.has_kcat_flags() {
            config.written_for_librdkafka();
        }
        Ok(config)
    }

    pub fn inputs(&self) -> Result<Inputs> {
        let is_exact = self.whole || self.delimiter.is_some() || self.format == Format::LengthPrefixed;
        let content = match (is_exact, self.unpack) {
            (false, _) => Content::Text,
            (true, true) => Content::Unpacked,
            (true, false) => Content::Exact,
        };
        let outputs = [&self.rejects, &self.spool, &self.cluster.local];
        let outputs: Vec<&Path> = outputs.into_iter().filter_map(Option::as_deref).collect();
        Inputs::new(&self.files, &outputs, self.framing(), Reading { content, encoding: self.encoding })
    }

    pub fn selection(&self, inputs: &Inputs) -> Result<Selection> {
        match self.lines[..] {
            [] => Ok(Selection::from(Place { input: 0, line: self.start_line })),
            _ => Selection::parse(&self.lines, inputs),
        }
    }

    /// To kcat, a count of 0 is no limit.
    pub fn most_records(&self) -> Option<u64> {
        self.count.filter(|count| *count > 0 || !self.has_kcat_flags())
    }

    /// Whether an empty line may have been meant as a tombstone, which takes `--keep-empty`.
    pub fn hints_at_tombstone(&self) -> bool {
        let is_plain = matches!(self.format, Format::Lines | Format::Base64 | Format::Hex);
        is_plain && self.empty_as_null && self.key.is_some() && self.key_delimiter.is_none() && !self.has_kcat_flags()
    }

    pub fn decoding(&self) -> Decoding {
        let json = |layout| Decoding::Json(layout, Box::new(self.picks()));
        match self.format {
            Format::Lines => self.plain(Encoding::Raw),
            Format::Base64 => self.plain(Encoding::Base64),
            Format::Hex => self.plain(Encoding::Hex),
            Format::Jsonl if self.framing().is_text() => json(JsonLayout::Lines),
            Format::Jsonl => json(JsonLayout::Delimited),
            Format::Json => json(JsonLayout::Free),
            Format::Csv => Decoding::Csv(Box::new(CsvOptions {
                separator: self.csv_delimiter,
                quoting: self.csv_quoting,
                null: self.csv_null.clone(),
                columns: self.csv_columns.as_ref().map(|names| names.iter().map(|name| name.trim().into()).collect()),
                header_line: self.csv_header_line,
                totals: self.csv_totals,
                picks: self.picks(),
                empty_as_null: self.empty_as_null,
            })),
            Format::Envelope => Decoding::Envelope,
            Format::LengthPrefixed => Decoding::LengthPrefixed,
        }
    }

    fn has_kcat_flags(&self) -> bool {
        self.kcat_producer > 0 || self.kcat_lines > 0
    }

    /// kcat knows no other format.
    fn reads_like_kcat(&self) -> bool {
        self.has_kcat_flags() && self.format == Format::Lines
    }

    fn framing(&self) -> Framing {
        match (self.format, &self.delimiter) {
            (Format::Csv, _) => Framing::CsvRows {
                separators: self.csv_delimiter.map_or(CSV_SEPARATORS.to_vec(), |byte| vec![byte]),
                quoting: self.csv_quoting.unwrap_or_default(),
            },
            (Format::Json, _) => Framing::Json,
            (Format::LengthPrefixed, _) => Framing::LengthPrefixed,
            _ if self.whole => Framing::Whole,
            (_, Some(delimiter)) => Framing::delimiter(delimiter),
            _ if self.reads_like_kcat() => Framing::delimiter(b"\n"),
            _ => Framing::Lines,
        }
    }

    fn picks(&self) -> Picks {
        Picks {
            key: self.key_field.clone(),
            timestamp: self.timestamp_field.clone(),
            times: TimeReader { format: self.timestamp_format.clone(), zone: self.time_zone.clone() },
            headers: self.header_fields.clone(),
        }
    }

    fn plain(&self, encoding: Encoding) -> Decoding {
        let are_lines = self.framing().is_text();
        Decoding::Plain(Box::new(PlainOptions {
            encoding,
            key_delimiter: self.key_delimiter.as_ref().map(|delimiter| Finder::new(delimiter).into_owned()),
            allow_missing_key: self.allow_missing_key || self.key.is_some() || self.reads_like_kcat(),
            empty_as_null: self.empty_as_null,
            skip: match are_lines {
                _ if self.keep_empty => Skip::Nothing,
                true => Skip::Blank,
                false => Skip::Empty,
            },
            are_lines,
        }))
    }
}
