//! A table's header: its separator and its names.

use std::collections::{HashMap, HashSet};

use super::fields::Dialect;
use crate::format::picks::Pick;
use crate::format::{quoted, require_utf8};
use crate::input::CSV_SEPARATORS;

pub const FURTHER_DOWN: &str = "if the header is further down, pass --csv-header-line with its number";
pub const NO_HEADER: &str = "if there is no header, name the columns with --csv-columns";

/// Six times what Excel allows.
const MAX_COLUMNS: usize = 100_000;

#[derive(PartialEq, Eq)]
pub struct Header {
    pub dialect: Dialect,
    /// As the file has them, but trimmed.
    pub labels: Vec<String>,
}

impl Header {
    /// `None` for a row of empty cells.
    pub fn read(row: &[u8], dialect: Dialect) -> Result<Option<Self>, String> {
        require_utf8(row)?;
        let dialect = Dialect { padded: false, ..dialect };
        let fields = dialect.fields(row).take(MAX_COLUMNS + 1).map(|field| Ok(field?.to_text()));
        let mut labels = fields.collect::<Result<Vec<_>, &str>>()?;
        if labels.len() > MAX_COLUMNS {
            return Err(format!("the header has more than {MAX_COLUMNS} columns"));
        }
        while labels.pop_if(|label| label.trim().is_empty()).is_some() {}
        let padded = labels.len() > 1 && labels[1..].iter().all(|label| label.starts_with(' '));
        let labels: Vec<_> = labels.iter().map(|label| label.trim().to_owned()).collect();
        Ok((!labels.is_empty()).then_some(Self { dialect: Dialect { padded, ..dialect }, labels }))
    }
}

/// The one usual separator that splits `header`, or else that of `dialect`.
pub fn find_separator(header: &[u8], dialect: Dialect) -> Result<u8, String> {
    let mut splitting = CSV_SEPARATORS.iter().filter(|&&separator| dialect.at(separator).count(header) > 1);
    match (splitting.next(), splitting.next()) {
        (Some(first), Some(second)) => Err(format!(
            "the header has both '{}' and '{}'; say which separates the columns with --csv-delimiter",
            first.escape_ascii(),
            second.escape_ascii()
        )),
        (only, _) => Ok(only.copied().unwrap_or(dialect.separator)),
    }
}

/// The columns that every input of a load must have, in any order.
pub struct Columns {
    /// The first header.
    labels: Vec<String>,
    /// What each of them is called in the records.
    names: Vec<String>,
    indexes: HashMap<String, usize>,
}

impl Columns {
    /// Only the first may go without a name, which is how pandas and R write the index.
    pub fn new(labels: &[String], names: &[String], separator: u8) -> Result<Self, String> {
        // A first column without a name between bars is the frame of a Markdown table.
        let may_be_unnamed = |column: usize| column == 0 && names.len() > 1 && separator != b'|';
        let advice = "to name all columns anew, pass --csv-columns, and --csv-header-line with the header's number";
        let mut seen = HashSet::new();
        for (column, name) in names.iter().enumerate() {
            if name.is_empty() && !may_be_unnamed(column) {
                return Err(format!("column {} has no name; {advice}; {FURTHER_DOWN}; {NO_HEADER}", column + 1));
            }
            if !seen.insert(name) {
                return Err(format!("two columns are named {}; {advice}; {NO_HEADER}", quoted(name.as_bytes())));
            }
        }
        Ok(Self { labels: labels.into(), names: names.into(), indexes: labels.iter().cloned().zip(0..).collect() })
    }

    /// The names for `labels`, if they are just these columns.
    pub fn names_of(&self, labels: &[String]) -> Option<Vec<String>> {
        if labels == self.labels {
            return Some(self.names.clone());
        }
        let is_complete =
            labels.len() == self.names.len() && labels.iter().collect::<HashSet<_>>().len() == labels.len();
        let name = |label| Some(self.names[*self.indexes.get(label)?].clone());
        labels.iter().map(name).collect::<Option<_>>().filter(|_| is_complete)
    }

    /// Why `labels` are not these columns.
    pub fn difference(&self, labels: &[String]) -> String {
        let present: HashSet<_> = labels.iter().collect();
        let new = labels.iter().find(|label| !self.indexes.contains_key(*label));
        let lost = self.labels.iter().find(|label| !present.contains(label));
        let detail = match (new, lost) {
            (Some(new), _) => format!("{} is new", quoted(new.as_bytes())),
            (_, Some(lost)) => format!("{} is missing", quoted(lost.as_bytes())),
            _ => "one is there twice".to_owned(),
        };
        format!(
            "the columns are not those of the input before: {detail}; if that is meant, send it in a run of its own"
        )
    }
}

/// The column that `pick` names or, failing that, the only one that differs from it in letter case alone.
pub fn find_column(names: &[String], pick: &Pick<'_>) -> Result<usize, String> {
    let mut alike = (0..names.len()).filter(|&column| names[column].to_lowercase() == pick.field.to_lowercase());
    let only_alike = alike.next().filter(|_| alike.next().is_none());
    names.iter().position(|name| name == pick.field).or(only_alike).ok_or_else(|| {
        let names: Vec<_> = names.iter().take(30).map(|name| quoted(name.as_bytes())).collect();
        format!("{pick} is not among {}; {FURTHER_DOWN}; {NO_HEADER}", names.join(", "))
    })
}
