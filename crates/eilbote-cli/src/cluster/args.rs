//! The flags that say which cluster, and how to talk to it.

use std::path::PathBuf;
use std::time::Duration;

use eilbote::Config;

use crate::failure::{Exit, Result};
use crate::parse;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConfigArgs {
    /// Some of the cluster's brokers, as HOST[:PORT],...
    #[arg(short, long, value_name = "HOSTS", alias = "bootstrap-server")]
    brokers: Option<String>,
    /// Read settings from a Java client.properties or a librdkafka or kcat file. May be repeated
    #[arg(short = 'F', long = "config-file", value_name = "FILE")]
    config_files: Vec<PathBuf>,
    /// Change a setting, whatever the files say; `eilbote config` lists them. May be repeated
    #[arg(short = 'X', long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    #[command(flatten)]
    pub config: ConfigArgs,
    /// Instead of a cluster, use a broker inside this process that keeps its records in DIR
    #[arg(long, value_name = "DIR", conflicts_with = "brokers")]
    pub local: Option<PathBuf>,
    /// With --local, how many partitions a new topic gets [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub partitions: Option<i32>,
    /// How long to try to reach the cluster and the topic
    #[arg(short = 'm', long, value_name = "SECONDS", default_value = "10", value_parser = parse::seconds)]
    pub connect_timeout: Duration,
}

impl ConfigArgs {
    /// Files first, then `-X`, then `-b`: the later wins.
    pub fn load(&self) -> Result<Config> {
        let mut config = Config::new();
        for path in &self.config_files {
            config.load(path)?;
        }
        for setting in &self.settings {
            // The text is not repeated: it may be a password that lost its key.
            let malformed = || Exit::Usage.because("-X takes KEY=VALUE; `eilbote config` lists the keys");
            let (key, value) = setting.split_once('=').ok_or_else(malformed)?;
            config.set(key, value)?;
        }
        if let Some(brokers) = &self.brokers {
            config.set("bootstrap.servers", brokers)?;
        }
        Ok(config)
    }
}
