//! The flags that say how records are printed, and each record in that style.

use clap::ValueEnum;

use super::batches::Fetched;
use super::printer::Size;
use super::template::{Template, or_null, put_length};
use super::{Args, json};
use crate::failure::{Exit, Result};
use crate::format::Encoding;
use crate::parse::{self, Delimiter};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How to print records; `produce` reads each of these [default: lines]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format envelope
    #[arg(short = 'J', long, conflicts_with = "format")]
    json: bool,
    /// Print each record as TEXT, where %s is the value, %k the key, %S and %K their lengths, %R the value's length in
    /// four bytes, %t the topic, %p the partition, %o the offset, %T the timestamp, %h the headers, and \n a line end
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "kcat_format")]
    format_string: Option<String>,
    /// Print each key and DELIM in front of the value
    #[arg(short = 'K', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    key_delimiter: Option<Delimiter>,
    /// End each record with DELIM instead of a line end
    #[arg(short = 'D', long, value_name = "DELIM", value_parser = parse::delimiter, allow_hyphen_values = true)]
    delimiter: Option<Delimiter>,
    /// Print NULL for a key or value that is null or empty, as kcat does
    #[arg(short = 'Z', long)]
    show_null: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Each value as it is, and null as nothing
    Lines,
    /// JSON Lines with topic, partition, offset, timestamp, key, value and headers, without loss
    Envelope,
    /// JSON Lines with the members that `kcat -J` has
    KcatJson,
    /// Keys and values in base64
    Base64,
    /// Keys and values in hexadecimal
    Hex,
    /// Each value behind its length as a big-endian 32-bit number; -1 is null
    LengthPrefixed,
}

pub struct Style {
    layout: Layout,
    /// What stands for a key or value without bytes.
    null: &'static [u8],
    /// Empty if the layout has none.
    pub key_delimiter: Delimiter,
    pub delimiter: Delimiter,
}

enum Layout {
    Plain(Encoding),
    Envelope,
    KcatJson,
    LengthPrefixed,
    Template(Template),
}

impl Style {
    /// Refuses a flag that the layout would have to ignore.
    pub fn new(args: &Args) -> Result<Self> {
        let Output { key_delimiter, delimiter, show_null, .. } = &args.output;
        let layout = Layout::new(args)?;
        let is_delimited = !matches!(layout, Layout::LengthPrefixed | Layout::Template(_));
        let refusal = match layout {
            Layout::Template(_) if key_delimiter.is_some() || delimiter.is_some() => {
                Some("a format string has its own delimiters; leave out -K and -D")
            }
            Layout::Envelope | Layout::KcatJson | Layout::LengthPrefixed if key_delimiter.is_some() => {
                Some("-K needs --format lines or base64 or hex")
            }
            Layout::LengthPrefixed if delimiter.is_some() => Some("length-prefixed output has no -D"),
            Layout::Plain(Encoding::Base64 | Encoding::Hex) | Layout::LengthPrefixed if *show_null => {
                Some("-Z needs --format lines or a format string")
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |refusal| Err(Exit::Usage.because(refusal)))?;
        Ok(Self {
            layout,
            null: if *show_null { b"NULL" } else { b"" },
            key_delimiter: key_delimiter.clone().unwrap_or_default(),
            delimiter: delimiter.clone().or_else(|| is_delimited.then(|| [b'\n'].into())).unwrap_or_default(),
        })
    }

    /// Whether a record's own bytes may look like its delimiters.
    pub fn can_be_ambiguous(&self) -> bool {
        match self.layout {
            Layout::Plain(Encoding::Raw) => true,
            Layout::Plain(_) if !self.key_delimiter.is_empty() => true,
            _ => !matches!(*self.delimiter, [] | [b'\n']),
        }
    }

    /// Appends `record`, and returns where in `out` its key delimiter is, if it has one.
    #[inline]
    pub fn write(&self, record: &Fetched<'_>, out: &mut Vec<u8>) -> Option<usize> {
        let (mut key_end, value) = (None, record.fields.value);
        match &self.layout {
            Layout::Plain(encoding) => {
                if !self.key_delimiter.is_empty() {
                    encode(*encoding, or_null(record.fields.key, self.null), out);
                    key_end = Some(out.len());
                    out.extend_from_slice(&self.key_delimiter);
                }
                encode(*encoding, or_null(value, self.null), out);
            }
            Layout::Envelope => json::write_as_envelope(record, out),
            Layout::KcatJson => json::write_as_kcat(record, out),
            Layout::LengthPrefixed => {
                put_length(value, out);
                out.extend_from_slice(value.unwrap_or_default());
            }
            Layout::Template(template) => template.write(record, self.null, out),
        }
        out.extend_from_slice(&self.delimiter);
        key_end
    }

    /// The memory that [`write`](Self::write) takes for the contents of `record`. The rest is a few bytes.
    pub fn size(&self, record: &Fetched<'_>) -> Size {
        let (key, value) = (record.fields.key.map_or(0, <[u8]>::len), record.fields.value.map_or(0, <[u8]>::len));
        let key = if self.key_delimiter.is_empty() { 0 } else { key };
        let output = match &self.layout {
            Layout::Plain(Encoding::Raw) | Layout::LengthPrefixed => key + value,
            Layout::Plain(_) => (key + value).saturating_mul(2),
            Layout::Envelope => return json::size(record, json::Binary::Base64),
            Layout::KcatJson => return json::size(record, json::Binary::Escaped),
            Layout::Template(template) => template.size(record),
        };
        Size { output, temporary: 0 }
    }
}

impl Layout {
    fn new(args: &Args) -> Result<Self> {
        let Output { format, json, format_string, .. } = &args.output;
        if args.kcat_format.is_some() && !args.has_dash_f() {
            return Err(Exit::Usage.because("an argument has no flag; name the topic with -t, and a format with -f"));
        }
        if let Some(text) = format_string.as_ref().or(args.kcat_format.as_ref()) {
            if *json || format.is_some() {
                return Err(Exit::Usage.because("a format string takes the place of --format and -J"));
            }
            return Template::parse(text).map(Self::Template).map_err(|problem| Exit::Usage.because(problem));
        }
        let json = json.then_some(if args.is_for_kcat() { Format::KcatJson } else { Format::Envelope });
        Ok(match format.or(json).unwrap_or(Format::Lines) {
            Format::Lines => Self::Plain(Encoding::Raw),
            Format::Base64 => Self::Plain(Encoding::Base64),
            Format::Hex => Self::Plain(Encoding::Hex),
            Format::Envelope => Self::Envelope,
            Format::KcatJson => Self::KcatJson,
            Format::LengthPrefixed => Self::LengthPrefixed,
        })
    }
}

/// In pieces, since each is encoded into a buffer of its own. Base64 needs no padding after a multiple of three.
#[inline]
fn encode(encoding: Encoding, bytes: &[u8], out: &mut Vec<u8>) {
    match encoding {
        Encoding::Raw => out.extend_from_slice(bytes),
        _ => bytes.chunks(3 << 14).for_each(|piece| encoding.encode(piece, out)),
    }
}
