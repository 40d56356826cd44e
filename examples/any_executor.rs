//! eilbote's futures need no particular runtime. Here the executor is futures-lite's `block_on`.

use std::time::Duration;

use eilbote::{Producer, Record};

fn main() -> eilbote::Result<()> {
    let (config, _cluster) = eilbote_examples::config();
    futures_lite::future::block_on(async {
        let producer = Producer::new(config)?;

        // Send everything first and await the deliveries afterwards, so that the records share a request.
        let mut deliveries = Vec::new();
        for item in ["tea", "milk", "scones"] {
            deliveries.push(producer.send(Record::to("orders").key("o-17").value(item)).await?);
        }
        for delivery in deliveries {
            println!("{:?}", delivery.await?);
        }

        producer.close(Duration::from_secs(10)).await
    })
}
