//! The launcher itself.

use anyhow::Result;

use super::Run;
use crate::kafka::Spec;

pub fn run(run: &mut Run) -> Result<()> {
    let mut cluster = Spec::new(run.kafka).nodes(3).listener("SECOND", "PLAINTEXT").start()?;
    run.check("a topic is created", || cluster.create_topic("a", 6, &["max.message.bytes=20000"]));
    run.check("a killed node comes back", || cluster.node(1).restart().and_then(|()| cluster.heal()));
    run.check("a topic is deleted", || cluster.delete_topic("a"));
    Ok(())
}
