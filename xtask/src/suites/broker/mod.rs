//! The embedded broker, as other people's clients and Kafka's own tools see it.

mod kills;
mod librdkafka;
mod restart;
mod segments;
mod verdicts;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use eilbote_broker::{Broker, Options};

use super::Run;
use crate::java;
use crate::kafka::{Spec, Version};
use crate::process::{Scratch, output};

pub fn run(run: &mut Run) -> Result<()> {
    let scratch = Scratch::under(&env::temp_dir())?;
    let folder = |name| scratch.path().join(name);
    let franz = build_franz(scratch.path())?;

    let broker = Broker::start(Options::new(folder("clients")))?;
    use_with_each_client(run, "the embedded broker", &broker.address().to_string(), &franz);
    run.check("Java's consumer is refused aloud with group.protocol=consumer", || {
        output(java::program("JoinWithNewProtocol")?.arg(broker.address().to_string()), b"").map(drop)
    });
    drop(broker);
    run.check("DumpLogSegments finds nothing wrong in our files", || segments::dump_ours(&folder("clients")));
    run.check("kcat reads what it wrote before a restart", || restart::run(&folder("restart")));
    run.check("200 kills under load lose and repeat nothing", || kills::run(&folder("kills"), &franz));

    // What the clients expect of our broker counts only if Kafka does the same. Older releases lack some of it.
    if run.kafka == Version::NEWEST {
        std::fs::create_dir(folder("kafka"))?;
        let kafka = Spec::new(run.kafka).under(folder("kafka")).start()?;
        use_with_each_client(run, "Kafka", &kafka.bootstrap(), &franz);
        run.check("the test cluster answers wrong requests as Kafka does", || verdicts::compare(&kafka));
        run.check("we serve the segments that Kafka wrote", || {
            segments::serve_kafkas(&kafka.bootstrap(), &folder("kafka"), &folder("copied"))
        });
    }
    Ok(())
}

fn use_with_each_client(run: &mut Run, broker: &str, bootstrap: &str, franz: &Path) {
    let name = |client| format!("{client} produces, consumes in groups, transacts and administers on {broker}");
    run.check(&name("Java"), || output(java::program("UseBroker")?.arg(bootstrap), b"").map(drop));
    run.check(&name("franz-go"), || output(Command::new(franz).args(["use", bootstrap]), b"").map(drop));
    run.check(&name("librdkafka"), || librdkafka::run(bootstrap));
}

fn build_franz(into: &Path) -> Result<PathBuf> {
    let (mut go, program) = (Command::new("go"), into.join("franz"));
    output(go.current_dir(crate::workspace().join("xtask/franz")).args(["build", "-o"]).arg(&program), b"")?;
    Ok(program)
}
