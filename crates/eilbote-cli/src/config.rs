//! `eilbote config`.

use eilbote::ConfigEntry;
use serde_json::{Value, json};

use crate::cluster::ConfigArgs;
use crate::console;
use crate::failure::Result;

const EXAMPLES: &str = "\
Examples:
  eilbote config -v                                   every key, its default and what it means
  eilbote config -F client.properties --changed       what a file changes";

/// List every setting with its value in effect and its default; secrets are masked
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the settings that were given, or that follow from those
    #[arg(long)]
    changed: bool,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let mut config = args.config.load()?;
    let mut entries = config.entries();
    entries.retain(|entry| !args.changed || is_changed(entry));
    console::output(if args.json { to_json(&entries) } else { to_text(&entries) })?;
    // The other settings can be checked against each other without naming a cluster.
    if config.get("bootstrap.servers").is_none() {
        config.set("bootstrap.servers", "localhost")?;
    }
    Ok(config.validate()?)
}

fn is_changed(entry: &ConfigEntry) -> bool {
    entry.is_set || entry.value != entry.default
}

fn to_text(entries: &[ConfigEntry]) -> String {
    let group =
        |entries: &[ConfigEntry]| format!("# {}\n", entries[0].group) + &entries.iter().map(line).collect::<String>();
    entries.chunk_by(|a, b| a.group == b.group).map(group).collect::<Vec<_>>().join("\n")
}

fn line(entry: &ConfigEntry) -> String {
    let setting = format!("{} = {}", entry.key, entry.value.replace('\n', r"\n"));
    let default = if entry.default.is_empty() { "none" } else { entry.default };
    let line = if is_changed(entry) { format!("{setting:<56} (default: {default})") } else { setting };
    let doc = if console::is_verbose() { format!("    {}\n", entry.doc) } else { String::new() };
    format!("{}\n{doc}", line.trim_end())
}

fn to_json(entries: &[ConfigEntry]) -> String {
    let object = |entry: &ConfigEntry| {
        let ConfigEntry { key, aliases, default, value, is_set, doc, .. } = entry;
        json!({ "key": key, "aliases": aliases, "default": default, "value": value, "set": is_set, "doc": doc })
    };
    format!("{}\n", entries.iter().map(object).collect::<Value>())
}
