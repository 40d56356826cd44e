//! Columns that line up.

#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// A line of headings, and one for each row.
pub fn table<const N: usize>(columns: [(&str, Align); N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [columns.map(|(heading, _)| heading.to_owned())].into_iter().chain(rows).collect();
    let widths: [_; N] = std::array::from_fn(|index| rows.iter().map(|row| row[index].chars().count()).max());
    let line = |row: &[String; N]| {
        let cell = |index: usize| {
            let (text, width) = (&row[index], widths[index].unwrap_or(0));
            let padding = " ".repeat(width - text.chars().count());
            match columns[index].1 {
                Align::Left => format!("{text}{padding}"),
                Align::Right => format!("{padding}{text}"),
            }
        };
        format!("{}\n", (0..N).map(cell).collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
