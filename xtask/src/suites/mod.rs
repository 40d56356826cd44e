//! The suites of `cargo xtask interop`. A suite is a file here and a line in [`SUITES`].

mod broker;
mod commands;
mod produce;
mod security;
pub mod transactions;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::kafka::Version;

type Suite = fn(&mut Run) -> Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("produce", produce::run),
    ("transactions-v1", |run| transactions::run(run, 1)),
    ("transactions-v2", |run| transactions::run(run, 2)),
    ("commands", commands::run),
    ("broker", broker::run),
    ("security", security::run),
];

/// Which checks to run.
#[derive(clap::Args)]
pub struct Selection {
    /// The release of Kafka
    #[arg(long, value_name = "VERSION", default_value_t = Version::NEWEST)]
    kafka: Version,
    /// Run only the checks whose name contains this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Leave out the checks whose name contains this
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// The suites to run; all if none is named
    #[arg(value_name = "SUITE", value_parser = PossibleValuesParser::new(SUITES.iter().map(|(name, _)| name)))]
    suites: Vec<String>,
}

impl Selection {
    pub fn run(self) -> Result<()> {
        let mut run = Run {
            kafka: self.kafka,
            only: self.only.unwrap_or_default(),
            skip: self.skip,
            passed: 0,
            failed: Vec::new(),
        };
        for (name, suite) in SUITES {
            if self.suites.is_empty() || self.suites.iter().any(|wanted| wanted == name) {
                println!("suite {name}, Kafka {}", self.kafka);
                if let Err(error) = suite(&mut run) {
                    run.fail(&format!("the set-up of {name}"), &error);
                }
            }
        }
        println!("{} passed, {} failed", run.passed, run.failed.len());
        ensure!(run.failed.is_empty(), "failed: {} (the brokers' logs are in target/kafka)", run.failed.join("; "));
        ensure!(run.passed > 0, "no check was selected");
        Ok(())
    }
}

/// What a suite needs to know, and where it reports.
pub struct Run {
    /// The release to test against.
    pub kafka: Version,
    only: String,
    skip: Vec<String>,
    passed: usize,
    failed: Vec<String>,
}

impl Run {
    /// Runs one check. If it fails, the suite goes on and the run fails at the end.
    pub fn check(&mut self, name: &str, check: impl FnOnce() -> Result<()>) {
        if !name.contains(&self.only) || self.skip.iter().any(|text| name.contains(text)) {
            return;
        }
        let start = Instant::now();
        match check() {
            Ok(()) => {
                println!("  ok      {name} ({:.1} s)", start.elapsed().as_secs_f64());
                self.passed += 1;
            }
            Err(error) => self.fail(name, &error),
        }
    }

    fn fail(&mut self, name: &str, error: &anyhow::Error) {
        println!("  FAILED  {name}: {error:#}");
        self.failed.push(name.into());
    }
}
