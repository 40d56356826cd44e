//! The launcher itself.

use anyhow::Result;

use super::Run;
use crate::kafka::Spec;

pub fn run(run: &mut Run) -> Result<()> {
    let mut cluster = Spec::new(run.kafka).nodes(3).listener("SECOND", "PLAINTEXT").start()?;
    run.check("a topic is created", || cluster.create_topic("a", 6, &["max.message.bytes=20000"]));
    run.check("kcat writes and Java reads", || {
        crate::kcat::run(&["-P", "-b", &cluster.bootstrap_of("SECOND"), "-t", "a", "-K:", "-H", "h=1"], b"k:v\n")?;
        let records = crate::readback::all(&cluster.bootstrap(), "a")?;
        anyhow::ensure!(records.len() == 1 && records[0].headers.len() == 1, "{records:?}");
        Ok(())
    });
    run.check("a killed node comes back", || cluster.node(1).restart().and_then(|()| cluster.heal()));
    run.check("a topic is deleted", || cluster.delete_topic("a"));
    Ok(())
}
