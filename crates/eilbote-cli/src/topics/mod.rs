//! `eilbote topics`.

mod args;
mod json;
mod table;
mod text;

use eilbote::admin::{NewTopic, TOPIC_EXISTS, TopicDescription, TopicInfo};

use crate::cluster::{Cluster, no_such_topic};
use crate::console;
use crate::failure::{Exit, Result};
use args::Action;
pub use args::Args;

pub fn run(args: &Args) -> Result<()> {
    match args.action()? {
        Action::List => list(args, &Cluster::open_existing(&args.cluster)?),
        Action::Describe => describe(args, &Cluster::open_existing(&args.cluster)?),
        Action::Create => create(args),
    }
}

/// The topics that are named, or else all.
fn select(args: &Args, cluster: &Cluster) -> Result<Vec<TopicInfo>> {
    if args.names().next().is_some() {
        let find = |name| cluster.admin.find_topic_blocking(name)?.ok_or_else(|| no_such_topic(name));
        return args.names().map(find).collect();
    }
    let mut topics = cluster.admin.list_topics_blocking()?;
    topics.retain(|topic| args.internal || !topic.is_internal);
    Ok(topics)
}

fn list(args: &Args, cluster: &Cluster) -> Result<()> {
    let topics = select(args, cluster)?;
    if args.json {
        return json::print(topics.iter().map(json::summary).collect());
    }
    if args.names_only {
        return console::output(topics.iter().map(|topic| format!("{}\n", topic.name)).collect::<String>());
    }
    if topics.is_empty() {
        console::note("There are no topics.");
        return Ok(());
    }
    console::output(text::list(&topics))
}

fn describe(args: &Args, cluster: &Cluster) -> Result<()> {
    let mut described = Vec::new();
    for topic in select(args, cluster)? {
        // One that was deleted since it was listed is no longer one of all.
        let description = cluster.admin.describe_topic_blocking(&topic.name)?;
        if description.is_none() && args.names().next().is_some() {
            return Err(no_such_topic(&topic.name));
        }
        described.extend(description);
    }
    let printed = if args.json {
        json::print(described.iter().map(json::description).collect())
    } else {
        let texts: Vec<_> = described.iter().map(|topic| text::description(topic, args.all_settings)).collect();
        console::output(texts.join("\n"))
    };
    report_gaps(&described).and(printed)
}

fn report_gaps(described: &[TopicDescription]) -> Result<()> {
    let mut gaps = Vec::new();
    for TopicDescription { offsets, settings, .. } in described {
        gaps.extend(offsets.values().filter_map(|offsets| offsets.as_ref().err()).map(ToString::to_string));
        gaps.extend(settings.as_ref().err().map(ToString::to_string));
    }
    // An unreachable broker is the same gap in each of its partitions.
    let mut told = std::collections::HashSet::new();
    gaps.iter().filter(|gap| told.insert(*gap)).for_each(console::error);
    if gaps.is_empty() { Ok(()) } else { Err(Exit::Failed.because("")) }
}

fn create(args: &Args) -> Result<()> {
    let name = args.new_name()?;
    let mut topic = NewTopic::named(name);
    if let Some(count) = args.cluster.partitions {
        topic = topic.partitions(count);
    }
    if let Some(count) = args.replicas {
        topic = topic.replicas(count);
    }
    let topic = args.topic_settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value));
    let cluster = Cluster::open_to_create(&args.cluster, args.cluster.config.load()?)?;
    let (topic, is_new) = match cluster.admin.create_topic_blocking(&topic) {
        Err(error) if error.code() == Some(TOPIC_EXISTS) => {
            if !args.if_not_exists {
                let advice = "--if-not-exists accepts it as it is";
                return Err(Exit::Failed.because(format_args!("topic {name} already exists; {advice}")));
            }
            (cluster.admin.find_topic_blocking(name)?.ok_or(error)?, false)
        }
        created => (created?, true),
    };
    if args.json {
        let mut summary = json::summary(&topic);
        summary["created"] = is_new.into();
        return json::print(summary);
    }
    console::note(match is_new {
        true => format!("Created topic {name} with {}.", text::size(&topic)),
        false => format!("Topic {name} already exists with {}; nothing was changed.", text::size(&topic)),
    });
    Ok(())
}

/// The most copies that any partition has. They differ only while partitions are being moved.
fn replicas(topic: &TopicInfo) -> usize {
    topic.partitions.iter().map(|partition| partition.replicas.len()).max().unwrap_or(0)
}

fn leaderless(topic: &TopicInfo) -> usize {
    topic.partitions.iter().filter(|partition| partition.leader.is_none()).count()
}

fn under_replicated(topic: &TopicInfo) -> usize {
    topic.partitions.iter().filter(|partition| partition.in_sync_replicas.len() < partition.replicas.len()).count()
}
