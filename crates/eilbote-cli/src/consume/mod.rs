//! `eilbote consume`.

mod args;
mod batches;
mod cursor;
mod json;
mod memory;
mod offset;
mod output;
mod printer;
mod reader;
mod selection;
mod settings;
mod template;

use crate::cluster::Cluster;
use crate::failure::{Exit, Result};
pub use args::Args;
use batches::Fetched;
use printer::Printer;
use reader::Reader;
use selection::Selection;
use settings::Settings;

pub fn run(args: &Args) -> Result<()> {
    let (selection, mut printer) = (Selection::new(args)?, Printer::new(args)?);
    let cluster = Cluster::open_existing(&args.cluster)?;
    let mut reader = Reader::open(&cluster, &selection, Settings::new(args, &cluster)?)?;
    let mut left = args.count.unwrap_or(u64::MAX);
    while left > 0 && !reader.is_done() {
        let fetched = reader.fetch(&mut |record: &Fetched<'_>| {
            printer.print(record)?;
            left -= 1;
            // What lies behind the last record that was asked for must not fail the command.
            if left > 0 { Ok(()) } else { Err(Exit::OutputClosed.because("")) }
        });
        printer.flush().and(fetched)?;
    }
    Ok(())
}
