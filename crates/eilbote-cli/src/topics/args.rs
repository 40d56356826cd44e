//! The flags of `topics`.

use clap::{ValueEnum, value_parser};

use crate::cluster::ClusterArgs;
use crate::failure::{Exit, Result};
use crate::parse;

const EXAMPLES: &str = "\
Examples:
  eilbote topics -b kafka:9092                       each topic with its partition count
  eilbote topics describe orders -b kafka:9092       leaders, offsets and settings
  eilbote topics create orders -b kafka:9092 --partitions 6 --replicas 3
  eilbote topics create users --local data --config cleanup.policy=compact";

const PARTITIONS: &str = "How many partitions it gets [default: the brokers' num.partitions]";

/// List, describe or create topics
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("partitions", |arg| arg.help(PARTITIONS).help_heading("Create")))]
#[command(mut_arg("config_files", |arg| arg.alias("command-config")))]
pub struct Args {
    /// What to do [default: list]
    // As subcommands they would take flags both before and behind them, and clap would keep only one side's -X.
    #[arg(value_enum, group = "what")]
    action: Option<Action>,
    /// The topics; all, if none is named
    #[arg(value_name = "TOPIC", value_parser = parse::topic)]
    topics: Vec<String>,
    /// A topic, as the other commands name it. May be repeated
    #[arg(short, long, value_parser = parse::topic)]
    topic: Vec<String>,
    /// Include Kafka's own topics, such as __consumer_offsets
    #[arg(long)]
    pub internal: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Print only the names, one on each line
    #[arg(long = "names", alias = "list", conflicts_with = "json", help_heading = "List")]
    pub names_only: bool,
    /// Also show the settings that the topic takes from the brokers
    #[arg(long, help_heading = "Describe")]
    pub all_settings: bool,
    /// How many brokers keep each partition [default: their default.replication.factor]
    #[arg(long, alias = "replication-factor", value_name = "N", value_parser = value_parser!(i16).range(1..))]
    #[arg(help_heading = "Create")]
    pub replicas: Option<i16>,
    /// One of the topic's settings, such as retention.ms=86400000. May be repeated
    #[arg(short = 'c', long = "config", value_name = "KEY=VALUE", value_parser = setting, help_heading = "Create")]
    pub topic_settings: Vec<(String, String)>,
    /// If the topic exists, leave it as it is and succeed
    #[arg(long, help_heading = "Create")]
    pub if_not_exists: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,

    /// These three are as kafka-topics.sh spells them.
    #[arg(long, hide = true, group = "what")]
    describe: bool,
    #[arg(long, hide = true, group = "what")]
    create: bool,
    #[arg(long = "exclude-internal", hide = true, conflicts_with = "internal")]
    _exclude_internal: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Action {
    /// Show each topic with its number of partitions and replicas
    List,
    /// Show each partition's leader, replicas and offsets, and the topic's settings
    Describe,
    /// Create a topic, and wait until it can be written to
    Create,
}

impl Args {
    /// Refuses a flag that the action would have to ignore.
    pub fn action(&self) -> Result<Action> {
        let mut flagged = [(self.describe, Action::Describe), (self.create, Action::Create)].into_iter();
        let action = self.action.or(flagged.find_map(|(is_set, action)| is_set.then_some(action)));
        let action = action.unwrap_or(Action::List);
        let creates = action == Action::Create;
        let flags = [
            ("--names", self.names_only, action == Action::List, "list"),
            ("--all-settings", self.all_settings, action == Action::Describe, "describe"),
            ("--internal", self.internal, !creates, "list"),
            ("--partitions", self.cluster.partitions.is_some(), creates, "create"),
            ("--replicas", self.replicas.is_some(), creates, "create"),
            ("--config", !self.topic_settings.is_empty(), creates, "create"),
            ("--if-not-exists", self.if_not_exists, creates, "create"),
        ];
        match flags.iter().find(|(_, is_set, applies, _)| *is_set && !applies) {
            Some((flag, .., owner)) => Err(Exit::Usage.because(format_args!("{flag} is for `eilbote topics {owner}`"))),
            None => Ok(action),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().chain(&self.topic).map(String::as_str)
    }

    pub fn new_name(&self) -> Result<&str> {
        // A producer has a setting of this name too, so it is not refused as unknown.
        if self.cluster.typed_keys().any(|key| key == "compression.type") {
            return Err(Exit::Usage.because("-X is for this client; give a topic's setting as --config KEY=VALUE"));
        }
        match self.names().collect::<Vec<_>>()[..] {
            [name] => Ok(name),
            _ => Err(Exit::Usage.because("name one topic to create, as in `eilbote topics create orders`")),
        }
    }
}

fn setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}
