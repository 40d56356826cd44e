//! Results go to standard output; messages and the progress bar share standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tracing::level_filters::LevelFilter;

use crate::failure::{Exit, Result};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Sets how much we say, and the library with us.
pub fn init(quiet: bool, verbose: u8) {
    let level = match (quiet, verbose) {
        (true, _) => LevelFilter::ERROR,
        (_, 0) => LevelFilter::WARN,
        (_, 1) => LevelFilter::INFO,
        _ => LevelFilter::DEBUG,
    };
    tracing_subscriber::fmt().with_max_level(level).without_time().with_target(false).with_writer(|| AboveBar).init();
}

pub fn is_quiet() -> bool {
    LevelFilter::current() < LevelFilter::WARN
}

pub fn is_verbose() -> bool {
    LevelFilter::current() > LevelFilter::WARN
}

/// Says something that `--quiet` leaves out.
pub fn note(message: impl Display) {
    if !is_quiet() {
        say(message);
    }
}

pub fn error(message: impl Display) {
    say(format_args!("error: {message}"));
}

pub fn say(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    _ = AboveBar.write_all(format!("{message}\n").as_bytes());
}

/// Writes to standard output.
pub fn output(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::OutputClosed.because(""),
        _ => Exit::Failed.because(format_args!("cannot write to stdout: {error}")),
    })
}

/// A bar that shows only on a terminal, and leaves no trace when it is dropped.
pub fn progress_bar(length: Option<u64>, template: &str) -> ProgressBar {
    if is_quiet() || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let bar = BARS.add(length.map_or_else(ProgressBar::no_length, ProgressBar::new));
    bar.set_style(ProgressStyle::with_template(template).expect("templates are constants"));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(ProgressFinish::AndClear)
}

/// `count` and its noun, with a plural where it needs one.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

struct AboveBar;

impl Write for AboveBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
