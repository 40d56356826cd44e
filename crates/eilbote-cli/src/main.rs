//! The `eilbote` command.

mod broker;
mod check;
mod cluster;
mod command_line;
mod config;
mod console;
mod consume;
mod failure;
mod format;
mod input;
mod interrupt;
mod parse;
mod perf;
mod produce;
mod spool;
mod topics;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use crate::failure::Result;

const AFTER_HELP: &str = "\
Examples:
  eilbote produce --local data -t orders orders.txt    try it without a cluster
  eilbote consume --local data -t orders
  tail -f app.log | eilbote produce -b kafka:9092 -t logs
  eilbote topics describe orders -b kafka:9092
  eilbote check -F client.properties -t orders

Exit codes:
  0 done   1 not delivered   2 wrong usage or settings   3 bad input   4 fate unknown
  5 only in the spool   129, 130, 143 stopped by SIGHUP, Ctrl-C or SIGTERM";

/// Sends files and pipes to Kafka, fast and without losing a record
#[derive(Parser)]
#[command(name = "eilbote", version, after_help = AFTER_HELP, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Say nothing unless something goes wrong
    #[arg(short, long, global = true, help_heading = "Messages")]
    quiet: bool,
    /// Say more; twice for connections and retries
    #[arg(short, long, global = true, action = ArgAction::Count, conflicts_with = "quiet", help_heading = "Messages")]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    Produce(Box<produce::Args>),
    Consume(Box<consume::Args>),
    Topics(topics::Args),
    Check(check::Args),
    Perf(perf::Args),
    Spool(spool::Args),
    Config(config::Args),
    Broker(broker::Args),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  source <(eilbote completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let cli = match command_line::read(Cli::command()) {
        Ok(arguments) => Cli::parse_from(arguments),
        Err(failure) => return failure.report(),
    };
    console::init(cli.quiet, cli.verbose);
    let result = match cli.command {
        Command::Produce(args) => produce::run(&args),
        Command::Consume(args) => consume::run(&args),
        Command::Topics(args) => topics::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Perf(args) => perf::run(&args),
        Command::Spool(args) => spool::run(&args),
        Command::Config(args) => config::run(&args),
        Command::Broker(args) => broker::run(&args),
        Command::Completions { shell } => completions(shell),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "eilbote", &mut script);
    console::output(&script)
}
