//! One order as JSON, as Protobuf (prost) and as Avro (apache-avro), the last two framed for the Schema Registry.

use apache_avro::Schema;
use apache_avro::writer::datum::GenericDatumWriter;
use eilbote::serializer::{Json, Registry, Utf8};
use eilbote::{BoxError, Producer};
use prost::Message;

/// The ids that the registry gave the schemas when they were registered.
const PROTOBUF_SCHEMA_ID: u32 = 1;
const AVRO_SCHEMA_ID: u32 = 2;

const AVRO_SCHEMA: &str = r#"{"type": "record", "name": "Order",
    "fields": [{"name": "item", "type": "string"}, {"name": "cups", "type": "int"}]}"#;

#[derive(Message, serde::Serialize)]
struct Order {
    #[prost(string, tag = "1")]
    item: String,
    #[prost(int32, tag = "2")]
    cups: i32,
}

fn protobuf(order: &Order, out: &mut Vec<u8>) -> Result<(), BoxError> {
    Ok(order.encode(out)?)
}

fn main() -> Result<(), BoxError> {
    let (config, _cluster) = eilbote_examples::config();
    let producer = Producer::new(config)?;

    // The writer borrows its schema, and a serializer lives as long as the program.
    let schema = Box::leak(Box::new(Schema::parse_str(AVRO_SCHEMA)?));
    let writer = GenericDatumWriter::builder(schema).build()?;
    let avro = move |order: &Order, out: &mut Vec<u8>| Ok(writer.write_ser(out, order).map(drop)?);

    let order = Order { item: "tea".into(), cups: 2 };
    for topic in [
        producer.topic("orders-json", Utf8, Json),
        producer.topic("orders-protobuf", Utf8, Registry::protobuf(PROTOBUF_SCHEMA_ID, &[0], protobuf)),
        producer.topic("orders-avro", Utf8, Registry::new(AVRO_SCHEMA_ID, avro)),
    ] {
        println!("{topic:?}: {:?}", topic.send_blocking(("o-17", &order))?.wait()?);
    }
    Ok(())
}
