//! Bad names, bad settings, bad bytes and too much of anything.

use std::io::Write;
use std::net::Shutdown;

use eilbote_broker::ResponseError::*;
use eilbote_broker::{Broker, Options, limits};
use eilbote_log::storage::MemoryDisk;
use eilbote_wire::frame::{encode_request, set_len};

use crate::client::*;
use crate::produce::start;

#[test]
fn a_topics_name_cannot_leave_the_data_folder() {
    let dir = tempfile::tempdir().unwrap();
    let broker = Broker::start(Options::new(dir.path().join("data"))).unwrap();
    let mut client = Client::connect(broker.address());
    for name in ["", ".", "..", "../out", "a/b", "a\\b", "a\0", "ä", &"x".repeat(250), &"\0".repeat(30_000)] {
        assert_eq!(client.create_topic(name, 1, &[]), Err(InvalidTopicException));
        assert_eq!(verdict(client.metadata(name).topics[0].error_code), Err(InvalidTopicException));
    }
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn topics_that_kafka_refuses_are_refused() {
    let (_cluster, mut client) = start(&[]);
    client.create_topic("a.b", 1, &[]).unwrap();
    assert_eq!(client.create_topic("a.b", 1, &[]), Err(TopicAlreadyExists));
    assert_eq!(client.create_topic("a_b", 1, &[]), Err(InvalidTopicException));
    client.delete_topic("a.b").and_then(|()| client.create_topic("a_b", 1, &[])).unwrap();
    assert_eq!(client.create_topic("c", 0, &[]), Err(InvalidPartitions));
    assert_eq!(client.create_topic("c", limits::PARTITIONS as i32, &[]), Err(PolicyViolation));
    for setting in [("retention", "1"), ("retention.ms", "soon"), ("cleanup.policy", "compact,never")] {
        assert_eq!(client.create_topic("c", 1, &[setting]), Err(InvalidConfig));
    }
}

#[test]
fn bad_options_are_named() {
    let error = |options| Broker::start_on(MemoryDisk::default(), options).unwrap_err().to_string();
    assert!(error(Options { partitions: 0, ..Options::new("data") }).contains("partitions, not 0"));
    assert!(error(Options { listen: "9092".into(), ..Options::new("data") }).starts_with("cannot listen on 9092"));
    assert!(error(Options { advertise: Some("kafka".into()), ..Options::new("data") }).contains("host:port"));
}

#[test]
fn an_oversized_or_unknown_request_closes_only_its_connection() {
    let (cluster, mut other) = start(&[]);
    let too_long = (limits::REQUEST_BYTES as u32 + 1).to_be_bytes().to_vec();
    let unknown = encode_request(&DescribeAclsRequest::default(), 1, 7, &text("tests")).unwrap();
    // A list that claims more elements than any request may have, with enough bytes behind it to seem possible.
    let mut endless = encode_request(&ProduceRequest::default(), 3, 7, &text("tests")).unwrap();
    endless.splice(endless.len() - 4.., (limits::REQUEST_FIELD_BYTES as u32).to_be_bytes());
    let total = endless.len() + 6 * limits::REQUEST_FIELD_BYTES;
    endless.extend(vec![0; total - endless.len()]);
    set_len(&mut endless, total);
    for bytes in [too_long, unknown, endless, vec![0; 4]] {
        let mut client = Client::connect(cluster.address(0));
        client.0.write_all(&bytes).unwrap();
        assert!(client.is_closed());
    }
    assert_eq!(other.produce(batch(&["a"])), Ok(0));
}

#[test]
fn a_short_request_cannot_ask_for_an_endless_reply() {
    let (_cluster, mut client) = start(&[]);
    assert_eq!(client.call(&describe_configs_request(1000), 4).results.len(), 1);
    assert_eq!(client.call(&DescribeGroupsRequest::default().with_groups(vec![text(GROUP); 1000]), 5).groups.len(), 1);
    let topic = offset_fetch_request::OffsetFetchRequestTopic::default().with_name(text(TOPIC));
    let offsets = OffsetFetchRequest::default().with_topics(Some(vec![topic.with_partition_indexes(vec![0; 3000])]));
    assert_eq!(client.call(&offsets, 7).topics[0].partitions.len(), 1);
    client.send(&offsets.with_group_id(text(&"g".repeat(30_000))), 7).unwrap();
    assert!(client.is_closed());
}

#[test]
fn a_response_blames_only_so_many_records() {
    let (_cluster, mut client) = start(&[("cleanup.policy", "compact"), ("max.message.bytes", "9000000")]);
    let request = produce_request(&[0, 1], batch(&vec![""; limits::BLAMED_RECORDS + 1]).finish());
    let partitions = client.call(&request, 9).responses.remove(0).partition_responses;
    let blamed: Vec<_> = partitions.iter().map(|partition| partition.record_errors.len()).collect();
    assert_eq!(blamed, [limits::BLAMED_RECORDS, 1]);
}

#[test]
fn one_request_creates_only_so_many_topics() {
    let (_cluster, mut client) = start(&[]);
    let topic = create_topics_request::CreatableTopic::default().with_name(text("new")).with_num_partitions(1);
    let topics = vec![topic.with_replication_factor(1); limits::CREATED_TOPICS + 1];
    let results = client.call(&CreateTopicsRequest::default().with_topics(topics), 7).topics;
    assert!(results.iter().all(|result| verdict(result.error_code) == Err(PolicyViolation)));
    assert_eq!(client.create_topic("new", 1, &[]), Ok(()));
}

#[test]
fn a_request_about_every_partition_that_a_broker_can_have_is_served() {
    let (_cluster, mut client) = start(&[]);
    let partitions: Vec<_> = (0..limits::PARTITIONS as i32).collect();
    let response = client.call(&produce_request(&partitions, &[]), 9).responses.remove(0);
    assert_eq!(response.partition_responses.len(), limits::PARTITIONS);
}

#[test]
fn members_beyond_the_groups_memory_are_refused_until_one_leaves() {
    let (_cluster, mut client) = start(&[]);
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text("range"));
    let request = JoinGroupRequest::default().with_protocol_type(text("consumer")).with_session_timeout_ms(600_000);
    let request = request.with_protocols(vec![protocol.with_metadata(vec![0; 7 << 20].into())]);
    let join = |client: &mut Client, group: usize| {
        let joined =
            client.call(&request.clone().with_group_id(text(&group.to_string())).with_rebalance_timeout_ms(600_000), 3);
        verdict(joined.error_code).map(|()| joined.member_id)
    };
    let members: Vec<_> = (0..20).map_while(|group| join(&mut client, group).ok()).collect();
    assert_eq!((members.len(), join(&mut client, 99)), (limits::GROUP_BYTES / (7 << 20), Err(GroupMaxSizeReached)));
    client.call(&LeaveGroupRequest::default().with_group_id(text("0")).with_member_id(members[0].clone()), 2);
    assert!(join(&mut client, 99).is_ok());
}

#[test]
fn state_beyond_its_memory_is_refused_until_a_group_or_topic_is_deleted() {
    let (_cluster, mut client) = start(&[]);
    client.commit_offset("", -1, 1).unwrap();
    let commit = |client: &mut Client, group: &str| {
        let topic = offset_commit_request::OffsetCommitRequestTopic::default().with_name(text(TOPIC));
        let request = OffsetCommitRequest::default().with_topics(vec![topic.with_partitions(vec![Default::default()])]);
        verdict(client.call(&request.with_group_id(text(group)), 8).topics[0].partitions[0].error_code)
    };
    let (mut groups, mut bytes) = (Vec::new(), 4 << 20);
    while bytes > 0 {
        let group = format!("{}{}", groups.len(), "g".repeat(bytes));
        match commit(&mut client, &group) {
            Ok(()) => groups.push(group),
            refused => {
                assert_eq!(refused, Err(PolicyViolation));
                bytes /= 2;
            }
        }
    }
    assert!(groups.iter().map(String::len).sum::<usize>() < limits::STATE_BYTES);
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text("id"))).with_transaction_timeout_ms(9);
    assert_eq!(verdict(client.call(&init, 4).error_code), Err(PolicyViolation));
    assert_eq!(client.create_topic("new", 1, &[]), Err(PolicyViolation));
    assert_eq!(client.commit_offset("", -1, i64::MAX), Ok(()));

    client.call(&DeleteGroupsRequest::default().with_groups_names(vec![text(&groups[0])]), 2);
    assert_eq!(commit(&mut client, &groups[0]), Ok(()));
    client.delete_topic(TOPIC).unwrap();
    assert_eq!(client.create_topic("new", 1, &[]), Ok(()));
}

#[test]
fn connections_past_the_limit_are_closed() {
    let (cluster, mut first) = start(&[]);
    let connect = |_| {
        let mut client = Client::connect(cluster.address(0));
        client.try_call(&ApiVersionsRequest::default(), 0).map(|_| client)
    };

    let others: Vec<_> = (1..limits::CONNECTIONS).map(connect).collect::<Result<_, _>>().unwrap();
    assert!(connect(0).is_err() && first.produce(batch(&["a"])).is_ok());
    drop(others);
    wait_until(|| connect(0).is_ok());
}

#[test]
fn mangled_requests_of_every_kind_cause_no_panic() {
    static PANICKED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let serving = std::thread::current().name().is_some_and(|name| name.starts_with("broker"));
        PANICKED.fetch_or(serving, std::sync::atomic::Ordering::SeqCst);
        report(panic);
    }));

    let (cluster, mut client) = start(&[]);
    cluster.auto_create_topics(None);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples = vec![
        encode_request(&produce_request(&[0], sequenced((1, 0), 0, &["a", "b"]).finish()), 9, 7, &text("")).unwrap(),
    ];
    for api in
        client.call(&ApiVersionsRequest::default(), 0).api_keys.iter().filter(|api| api.api_key != ApiKey::Fetch as i16)
    {
        for version in api.min_version..=api.max_version {
            let body = (0..80).map(|_| *rng.choice(&[0, 0, 0, 0, 0, 1, 1, 2, 255, b't']).unwrap());
            samples.push(
                [0; 4]
                    .into_iter()
                    .chain(api.api_key.to_be_bytes())
                    .chain(version.to_be_bytes())
                    .chain([0; 6])
                    .chain(body)
                    .collect(),
            );
        }
    }
    for mut frame in std::iter::repeat_n(&samples[0], 300).chain(samples.iter().cycle().take(1500)).cloned() {
        let len = frame.len();
        (0..3).for_each(|_| frame[rng.usize(14..len)] = *rng.choice(&[0, 1, 2, 127, 128, 255]).unwrap());
        set_len(&mut frame, len);
        let mut client = Client::connect(cluster.address(0));
        client.0.write_all(&frame).and_then(|()| client.0.shutdown(Shutdown::Write)).unwrap_or_default();
        let _ = std::io::copy(&mut client.0, &mut std::io::sink());
    }
    assert!(!PANICKED.load(std::sync::atomic::Ordering::SeqCst));
}

#[test]
fn a_fetch_that_is_sent_in_several_steps_arrives_whole() {
    let dir = tempfile::tempdir().unwrap();
    let broker = eilbote_broker::Broker::start(eilbote_broker::Options::new(dir.path())).unwrap();
    let (mut client, mut request) = (Client::connect(broker.address()), fetch_request(0));
    client.create_topic(TOPIC, 4, &[("max.message.bytes", "9000000")]).unwrap();
    let sent = [300_000, 5, 100_000, 5].map(|count| (0..count).map(|it| format!("{it} ")).collect::<String>());
    let wanted = request.topics[0].partitions.remove(0).with_partition_max_bytes(i32::MAX);
    for (index, value) in (0..).zip(&sent) {
        client.call(&produce_request(&[index], batch(&[value]).finish()), 9);
        request.topics[0].partitions.push(wanted.clone().with_partition(index));
    }
    let fetched = client.call(&request, 11).responses.remove(0).partitions;
    assert!(fetched.into_iter().flat_map(|it| values(&it.records.unwrap()).0).eq(sent));
}
