//! The cluster that a command works with, and the first contact with it.

mod args;
mod retry;
mod topic;

use std::time::Duration;

use eilbote::Config;
use eilbote::admin::Admin;
use eilbote::client::Connection;
use eilbote_broker::{Broker, Options};

use crate::failure::{Exit, Result};
pub use args::{ClusterArgs, ConfigArgs, split_setting};
pub use retry::{Attempt, AttemptError, retry};
pub use topic::{no_such_partition, no_such_topic};

pub struct Cluster {
    pub config: Config,
    /// How long to try when nothing answers.
    pub patience: Duration,
    pub admin: Admin,
    /// `--partitions`.
    partitions: Option<i32>,
    _local: Option<Broker>,
}

impl Cluster {
    /// Starts the broker if it is a local one. It makes no connection yet.
    pub fn open(args: &ClusterArgs, config: Config) -> Result<Self> {
        if args.partitions.is_some() && args.local.is_none() {
            let advice = "on a cluster, first run `eilbote topics create TOPIC --partitions N`";
            return Err(Exit::Usage.because(format_args!("--partitions goes with --local; {advice}")));
        }
        Self::open_to_create(args, config)
    }

    /// For a command that applies `--partitions` to any cluster.
    pub fn open_to_create(args: &ClusterArgs, mut config: Config) -> Result<Self> {
        let options = |dir| Options { partitions: args.partitions.unwrap_or(1), ..Options::new(dir) };
        let local = args.local.as_ref().map(|dir| Broker::start(options(dir))).transpose()?;
        if let Some(broker) = &local {
            config.set("bootstrap.servers", broker.address().to_string())?;
        }
        if config.get("bootstrap.servers").is_none() {
            return Err(Exit::Usage.because("name a cluster with -b HOSTS, or a folder with --local DIR"));
        }
        let (patience, partitions) = (args.connect_timeout, args.partitions);
        Ok(Self { admin: Admin::new(&config, patience)?, config, patience, partitions, _local: local })
    }

    /// For commands that only look, and should not make a broker's folder of a mistyped name.
    pub fn open_existing(args: &ClusterArgs) -> Result<Self> {
        match &args.local {
            _ if args.partitions.is_some() => {
                Err(Exit::Usage.because("--partitions is the size of a new topic, and this command creates none"))
            }
            Some(dir) if !dir.is_dir() => Err(Exit::Failed.because("there is no such folder").about(dir.display())),
            Some(dir) if dir.read_dir().is_ok_and(|mut entries| entries.next().is_none()) => {
                Err(Exit::Failed.because("no broker has kept records in this folder").about(dir.display()))
            }
            _ => Self::open(args, args.config.load()?),
        }
    }

    /// Waits until a broker answers.
    pub fn reach(&self) -> Result<()> {
        retry(self.patience, |left| Ok(Connection::bootstrap(&self.config, left).map(drop)?))
    }

    /// The value that a setting has in effect.
    pub fn setting<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        setting(&self.config, key)
    }
}

/// The value that a setting has in effect.
pub fn setting<T: std::str::FromStr>(config: &Config, key: &str) -> Option<T> {
    config.entries().into_iter().find(|entry| entry.key == key)?.value.parse().ok()
}
