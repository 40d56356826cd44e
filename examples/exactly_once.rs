//! Consume, transform, produce, exactly once: the output and the consumer's position are committed together, so a
//! worker that crashes and starts again neither skips nor repeats anything.
//!
//! eilbote has no consumer. The test cluster stands in for one here; with a real one, set
//! `isolation.level=read_committed`, switch off auto-commit, and pass its membership to `Group::member`.

use eilbote::{Config, Group, Offset, Producer, Record, TransactionalProducer};
use eilbote_broker::TestCluster;

const GROUP: &str = "shouters";
const WORDS: [&str; 5] = ["no", "word", "is", "said", "twice"];

fn config(cluster: &TestCluster) -> Config {
    let mut config = Config::new();
    config.bootstrap_servers(cluster.bootstrap());
    config
}

/// Works through the input from the group's position, and stops dead after writing the word `crash_at`.
fn work(cluster: &TestCluster, crash_at: Option<&str>) -> eilbote::Result<()> {
    let mut config = config(cluster);
    config.transactional_id("shouter-1");
    let mut producer = TransactionalProducer::new(config)?;
    // The first transaction fences our predecessor and settles what it left open. Only then is the position final.
    producer.begin_blocking()?.commit_blocking()?;
    let position = cluster.committed_offset(GROUP, "words", 0).unwrap_or(0);

    for polled in cluster.committed_records("words", 0)[position as usize..].chunks(2) {
        let transaction = producer.begin_blocking()?;
        for word in polled {
            let delivery = transaction.send_blocking(Record::to("shouts").value(word.text().to_uppercase()))?;
            if crash_at == Some(&word.text()) {
                delivery.wait()?;
                std::mem::forget(transaction); // as in a crash, nobody aborts
                return Ok(());
            }
        }
        let next = polled[polled.len() - 1].offset + 1;
        transaction.send_offsets_blocking(&Group::new(GROUP), &[Offset::new("words", 0, next)])?;
        transaction.commit_blocking()?;
    }
    Ok(())
}

#[cfg_attr(test, test)]
fn main() -> eilbote::Result<()> {
    let cluster = TestCluster::start(1);
    cluster.create_topic("words", 1);
    cluster.create_topic("shouts", 1);
    let input = Producer::new(config(&cluster))?;
    WORDS.iter().try_for_each(|word| input.enqueue_blocking(Record::to("words").value(word)))?;
    input.flush_blocking()?;

    work(&cluster, Some("said"))?;
    work(&cluster, None)?;

    let shouts: Vec<_> = cluster.committed_records("shouts", 0).iter().map(|record| record.text()).collect();
    assert_eq!(shouts, WORDS.map(str::to_uppercase));
    println!("{shouts:?}");
    Ok(())
}
