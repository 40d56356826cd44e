//! A folder of format 1, spelled out, so that no change to the code's types can leave users' folders behind.

use eilbote_broker::ResponseError::MessageTooLarge;
use eilbote_broker::{Broker, Options};
use eilbote_log::storage::MemoryDisk;
use eilbote_log::{Folder, Format, Log};
use eilbote_wire::batch::{Builder, TRANSACTIONAL};

use crate::client::*;

const STATE: [(&str, &str); 6] = [
    (r#""cluster_id""#, r#""first""#),
    (r#"{"topic":"t"}"#, r#"{"id":9,"partitions":2,"config":{"max.message.bytes":"200"}}"#),
    (r#"{"offset":{"group":"g","topic":"t","partition":0}}"#, r#"{"offset":1,"leader_epoch":0,"metadata":""}"#),
    (
        r#"{"transaction":"committing"}"#,
        r#"{"producer":{"id":8,"epoch":1},"previous":{"id":8,"epoch":0},"timeout_ms":60000,"since_ms":0,
            "phase":{"ending":["commit",{"id":8,"epoch":1}]},"members":[{"partition":["t",0]},{"group":"g"}],
            "offsets":[[{"group":"g","topic":"t","partition":0},{"offset":2,"leader_epoch":0,"metadata":""}]]}"#,
    ),
    (
        r#"{"transaction":"open"}"#,
        r#"{"producer":{"id":5,"epoch":0},"previous":null,"timeout_ms":1,"since_ms":0,"phase":"open","members":[],"offsets":[]}"#,
    ),
    (
        r#"{"transaction":"ended"}"#,
        r#"{"producer":{"id":6,"epoch":0},"previous":null,"timeout_ms":1,"since_ms":0,"phase":{"ended":"abort"},"members":[],"offsets":[]}"#,
    ),
];

/// Only this says who wrote the first batch.
const PRODUCERS: &str = r#"{"end_offset":1,"leader_epoch":0,"open":{},
    "by_id":{"7":{"epoch":0,"seen_ms":0,"recent":[{"offset":0,"timestamp":0,"first_sequence":0,"next_sequence":1}]}},
    "aborted":[{"producer_id":6,"first_offset":0,"marker_offset":0,"stable_offset":1}]}"#;

fn write_folder(disk: MemoryDisk) -> eilbote_log::Result<()> {
    let folder = Folder::open(disk, "data", Format { name: "broker", version: 1 })?;
    let mut state = Builder::default();
    STATE.into_iter().for_each(|(key, value)| push(&mut state, 0, Some(key), value));
    Log::open(folder.child("eilbote-state"), Default::default())?.append(state.finish())?;

    let (partition, mut in_transaction) =
        (Log::open(folder.child("t-0"), Default::default())?, sequenced((8, 0), 0, &["b"]));
    in_transaction.header.attributes = TRANSACTIONAL;
    partition.append(batch(&["a"]).finish())?;
    partition.append(in_transaction.finish())?;
    partition.folder().write("producers.json", PRODUCERS.as_bytes())
}

#[test]
fn a_folder_of_format_1_opens() {
    let disk = MemoryDisk::default();
    write_folder(disk.clone()).unwrap();
    let broker = Broker::start_on(disk, Options::new("data")).unwrap();
    let mut client = Client::connect(broker.address());
    let metadata = client.metadata(TOPIC);
    assert_eq!((metadata.cluster_id.as_deref(), metadata.topics[0].topic_id.as_u128()), (Some("first"), 9));
    assert_eq!((client.read_committed(0), client.stable_offset()), (vec!["a".into(), "b".into()], Ok(2)));
    assert_eq!(client.produce(sequenced((7, 0), 0, &["a"])), Ok(0));
    assert_eq!(client.produce(batch(&[&"x".repeat(200)])), Err(MessageTooLarge));
}
