//! The flags that say which cluster, and how to talk to it.

use std::path::PathBuf;
use std::time::Duration;

use eilbote::Config;

use crate::failure::{Exit, Failure, Result};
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

impl ClusterArgs {
    /// The keys that were set with `-X`, in lower case and without librdkafka's `topic.` in front.
    pub fn typed_keys(&self) -> impl Iterator<Item = String> {
        let keys = self.config.settings.iter().filter_map(|it| Some(it.split_once('=')?.0.trim().to_ascii_lowercase()));
        keys.map(|key| key.strip_prefix("topic.").unwrap_or(&key).to_owned())
    }
}

impl ConfigArgs {
    /// Files first, then `-X`, then `-b`: the later wins.
    pub fn load(&self) -> Result<Config> {
        let mut config = Config::new();
        for path in &self.config_files {
            config.load(path)?;
        }
        for (number, setting) in (1..).zip(&self.settings) {
            let (key, value) = split_setting(setting)?;
            // An error may not repeat the key, so its number has to tell which it is.
            let which = if self.settings.len() > 1 { format!("-X number {number}") } else { "-X".into() };
            config.require(key, value).map_err(|error| Failure::from(error).about(which))?;
        }
        if let Some(brokers) = &self.brokers {
            config.set("bootstrap.servers", brokers)?;
        }
        Ok(config)
    }
}

/// The error does not repeat the text: it may be a password that lost its key.
pub fn split_setting(setting: &str) -> Result<(&str, &str)> {
    setting.split_once('=').ok_or_else(|| Exit::Usage.because("-X takes KEY=VALUE; `eilbote config` lists the keys"))
}
