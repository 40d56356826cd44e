//! Whether a row looks like names or like values, judged by the rows around it.

use std::collections::HashSet;

/// What programs and people write where a number is missing.
const PLACEHOLDERS: [&str; 8] = ["", "-", "?", "na", "inf", "nil", "none", "unknown"];
/// Those that nobody would name a column.
const NULLS: [&str; 5] = ["null", r"\n", "n/a", "#n/a", "nan"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Number,
    /// Numbers with marks between them, as in a date, a time or an IP address.
    Date,
    Boolean,
    /// Of e-mail, the web or a file.
    Address,
    Word,
}

impl Kind {
    /// `None` for a placeholder.
    fn of(cell: &str) -> Option<Self> {
        let is = |word: &&str| word.eq_ignore_ascii_case(cell);
        let bare = cell.trim_matches(|c: char| "+-$€£% ".contains(c));
        let is_numeric = bare.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit())
            && bare.chars().all(|c| c.is_ascii_digit() || "+-.,:/' TZeEUC".contains(c));
        let has_marks = || bare.contains(['-', ':', '/']) && bare.parse::<f64>().is_err();
        Some(match is_numeric {
            _ if PLACEHOLDERS.iter().chain(&NULLS).any(is) => return None,
            true if has_marks() || bare.matches('.').count() > 1 => Self::Date,
            true => Self::Number,
            false if ["true", "false"].iter().any(is) => Self::Boolean,
            false
                if cell.starts_with('/')
                    || cell.contains("://")
                    || cell.rfind('@').is_some_and(|at| at > 0 && cell[at..].contains('.')) =>
            {
                Self::Address
            }
            false => Self::Word,
        })
    }

    fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Date)
    }
}

/// What one cell of the first row suggests.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Vote {
    Name,
    Value,
    /// A word that is found below too, which may be chance.
    Repeat,
    /// A year over numbers that are none.
    Year(i32),
}

/// The first rows below a header, as trimmed cells.
pub struct Sample {
    pub rows: Vec<Vec<String>>,
}

impl Sample {
    /// A cell that makes `first` look like one more of these rows, unless more of its cells speak against that.
    pub fn resembles<'a>(&self, first: &'a [String]) -> Option<&'a str> {
        let votes: Vec<_> = first.iter().enumerate().map(|(column, cell)| self.vote(column, cell)).collect();
        let count = |vote| votes.iter().filter(|it| **it == Some(vote)).count();
        let years: Vec<_> =
            votes.iter().filter_map(|vote| if let Some(Vote::Year(it)) = vote { Some(it) } else { None }).collect();
        let is_series = years.len() > 1 && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b));
        let names = count(Vote::Name) + if is_series { years.len() } else { 0 };
        let is_value = |vote: &Option<Vote>| {
            matches!(vote, Some(Vote::Year(_) | Vote::Repeat) if names == 0) || *vote == Some(Vote::Value)
        };
        let values = votes.iter().filter(|vote| is_value(vote)).count();
        votes.iter().position(is_value).filter(|_| values >= names).map(|column| &first[column][..])
    }

    /// The columns that hold numbers or dates, with few exceptions.
    pub fn numeric_columns(&self, width: usize) -> Vec<usize> {
        let is_numeric = |column: &usize| {
            let numeric = self.cells(*column).filter(|(_, kind)| kind.is_numeric()).count();
            numeric >= 2 && numeric * 3 >= self.cells(*column).count() * 2
        };
        (0..width).filter(is_numeric).collect()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = (&str, Kind)> {
        self.rows.iter().filter_map(move |row| row.get(column)).filter_map(|cell| Some((&cell[..], Kind::of(cell)?)))
    }

    fn vote(&self, column: usize, cell: &str) -> Option<Vote> {
        if NULLS.iter().any(|null| null.eq_ignore_ascii_case(cell)) {
            return Some(Vote::Value);
        }
        let (kind, below) = (Kind::of(cell)?, Vec::from_iter(self.cells(column)));
        if below.is_empty() {
            // With nothing to compare it to, only a word can be a name.
            return (kind != Kind::Word && self.rows.is_empty()).then_some(Vote::Value);
        }
        let mostly = |test: &dyn Fn(&str, Kind) -> bool| {
            below.iter().filter(|(other, kind)| test(other, *kind)).count() * 2 >= below.len()
        };
        match kind {
            Kind::Word if mostly(&|_, other| other != Kind::Word) && !mostly(&|other, _| is_alike(cell, other)) => {
                Some(Vote::Name)
            }
            Kind::Word if mostly(&|other, _| is_alike(cell, other)) => Some(Vote::Value),
            Kind::Word => below.iter().any(|(other, _)| *other == cell).then_some(Vote::Repeat),
            _ if mostly(&|_, other| other == kind) => {
                Some(year(cell).filter(|_| !mostly(&|other, _| year(other).is_some())).map_or(Vote::Value, Vote::Year))
            }
            _ if mostly(&|_, other| other != Kind::Word) => Some(Vote::Name),
            // As in a title.
            _ => (kind == Kind::Date).then_some(Vote::Value),
        }
    }
}

/// Whether `cells`, which stand among the rows, look like a header. `numeric` are the columns of numbers and dates.
pub fn is_heading(cells: &[String], names: &[String], numeric: &[usize], is_first_row: bool) -> bool {
    let names: HashSet<_> = names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect();
    let named = cells.iter().filter(|cell| names.contains(&cell.to_lowercase())).count();
    let kinds: Vec<_> = numeric.iter().filter_map(|&column| Kind::of(cells.get(column)?)).collect();
    let has_only_words = !kinds.is_empty() && kinds.iter().all(|kind| *kind == Kind::Word);
    // Further down, words in place of numbers are more often bad values than a header.
    let could_be_names = || {
        let distinct = cells.iter().filter(|cell| is_word(cell)).collect::<HashSet<_>>().len();
        distinct == cells.len() && !cells.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()))
    };
    has_only_words && (is_first_row || (named > 0 || kinds.len() > 1) && could_be_names())
        || named > 1 && named * 2 > names.len() && (is_first_row || could_be_names())
}

pub fn is_word(cell: &str) -> bool {
    Kind::of(cell) == Some(Kind::Word)
}

/// Whether `cell` is a number, or stands in for one.
pub fn is_figure(cell: &str) -> bool {
    let is_date = |kind| kind == Kind::Date && cell.contains(['-', ':', '/']);
    Kind::of(cell).is_none_or(|kind| kind.is_numeric() && !is_date(kind))
}

fn year(cell: &str) -> Option<i32> {
    cell.parse().ok().filter(|year| (1800..=2200).contains(year))
}

/// Whether two words are identifiers of one make: `o-1` and `o-22`, or two hashes.
fn is_alike(one: &str, other: &str) -> bool {
    let letters =
        |word: &'_ str| word.split(|c: char| c.is_ascii_digit()).filter(|it| !it.is_empty()).collect::<String>();
    let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
    let class = |c: char| {
        if c.is_ascii_digit() {
            '0'
        } else if c.is_uppercase() {
            'A'
        } else {
            c
        }
    };
    let has_one_shape = one.len() >= 4 && one.chars().map(class).eq(other.chars().map(class));
    let is_long_twin = one.len() >= 8 && one.len() == other.len();
    has_digit(one) && has_digit(other) && (letters(one) == letters(other) || has_one_shape || is_long_twin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn looks_headless(table: &str) -> bool {
        let mut rows = table.split('|').map(|row| row.split(',').map(String::from).collect::<Vec<_>>());
        let first = rows.next().unwrap();
        Sample { rows: rows.collect() }.resembles(&first).is_some()
    }

    #[test]
    fn a_first_row_like_the_others_is_doubted() {
        for table in [
            "o-1,Ada,2026-12-30|o-2,Bob,2026-12-31",
            "o-1,Ada,2026-12-30",
            "o-1,Ada|o-22,Bob",
            "Ada,12.50|Bob,3",
            "Ada,2000|Bob,350|Cy,12",
            "DE,2023,2024|FR,2021,2022",
            "1,2,3|4,5,6",
            "Ada,Berlin|Bob,Paris|Cy,Berlin",
            "Ada,ada@example.com|Bob,bob@example.com",
            "Ada,true|Bob,false",
            "1,Ada,|2,Bob,7",
            "1,Ada,tbd|2,Bob,7",
            "f47ac10b-58cc,Ada|0e02b2c3-d479,Bob",
            "Ada,NULL,Ulm|Bob,34,Paris",
            "A-100,red|B-200,blue",
            "home,/index.html|about,/about.html",
            "Customers,2026-01-04|name,city|Ada,Ulm",
            "10.0.0.1,GET|10.0.0.2,PUT",
        ] {
            assert!(looks_headless(table), "{table}");
        }
    }

    #[test]
    fn names_are_believed_even_if_they_are_years_or_dates() {
        for table in [
            "country,2023,2024|DE,83.1,83.5|FR,68,68.4",
            "country,2024,2020,2010|DE,83100,81000,900",
            "country,2020-01-22,2020-01-23|DE,0,4",
            "id,name,2024|1,Ada,55",
            "name,city|Ada,Berlin|Bob,Berlin",
            "id,name",
            "col1,col2|a1,b2",
            "q1,q2|4,5",
            "age,0-4,5-9|f,12,13",
            "@timestamp,email|2026-12-30,ada@example.com",
            "product,qty,unit|egg,6,unit|tea,2,box",
            "region,NA,EU|x,1,2",
        ] {
            assert!(!looks_headless(table), "{table}");
        }
    }
}
