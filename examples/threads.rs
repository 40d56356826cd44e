//! Four plain threads share one producer, and one flush vouches for all of their records.

use eilbote::{Producer, Record};

fn main() -> eilbote::Result<()> {
    let (config, _cluster) = eilbote_examples::config();
    let producer = &Producer::new(config)?;

    std::thread::scope(|scope| {
        let sensors = ["north", "east", "south", "west"].map(|sensor| scope.spawn(move || report(producer, sensor)));
        sensors.into_iter().try_for_each(|sensor| sensor.join().expect("a sensor panicked"))
    })?;

    producer.flush_blocking()?;
    println!("{} records written", producer.stats().written);
    Ok(())
}

fn report(producer: &Producer, sensor: &str) -> eilbote::Result<()> {
    for reading in 0..10_000u32 {
        producer.enqueue_blocking(Record::to("readings").key(sensor).value(&reading.to_be_bytes()))?;
    }
    Ok(())
}
