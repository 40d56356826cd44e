//! What keys, values, headers and configurations can be made from, and turned into.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use eilbote::{Headers, IntoNullableBytes};

use crate::support::*;

/// Where the record keeps `value`.
fn address<'a>(value: impl IntoNullableBytes<'a>) -> *const u8 {
    Record::to(TOPIC).value(value).value.unwrap().as_ptr()
}

#[test]
fn shared_and_optional_bytes_arrive() {
    let rig = Rig::start(1, 1, &[]);
    let (bytes, text) = (Bytes::from_static(b"-tea-").slice(1..4), Arc::<str>::from("tea"));
    let shared = Arc::<[u8]>::from(text.clone());
    let records = [
        Record::to(TOPIC).key(&bytes).value(bytes.clone()),
        Record::to(TOPIC).key(&shared).value(shared.clone()),
        Record::to(TOPIC).key(&*text).value(text.clone()),
        Record::to(TOPIC).key(Some(&bytes)).value(Some(Box::<[u8]>::from(&*shared))),
        record("replaced").key(Some("")).value(None::<Bytes>).header("a", Some("")).header("b", None::<&str>),
    ];
    records.iter().for_each(|record| _ = deliver(&rig.producer, record.clone()).unwrap());
    let mut stored = rig.cluster.records(TOPIC, 0);
    let last = stored.pop().unwrap();
    assert_eq!((last.key, last.value), (Some(Vec::new()), None));
    assert_eq!(last.headers, [("a".into(), Some(Vec::new())), ("b".into(), None)]);
    let pairs: Vec<_> = stored.into_iter().map(|record| [record.key, record.value]).collect();
    assert_eq!(pairs, vec![[Some(b"tea".to_vec()), Some(b"tea".to_vec())]; 4]);
}

#[test]
fn references_and_sole_owners_are_not_copied() {
    let (bytes, text) = (Bytes::from(vec![7; 100]), Arc::<str>::from("tea"));
    let shared = Arc::<[u8]>::from(text.clone());
    assert_eq!([address(&bytes), address(Some(&bytes))], [bytes.as_ptr(); 2]);
    assert_eq!([address(&shared), address(&*text)], [text.as_ptr(); 2]);
    assert_eq!(bytes.as_ptr(), address(bytes));
}

#[test]
fn headers_collect_extend_and_iterate_in_order() {
    let all = [("a", Some(&b"1"[..])), ("b", None), ("a", Some(b"")), ("c", Some(b"4")), ("a", None)];
    for count in 0..=all.len() {
        let expected = &all[..count];
        let borrowed: Headers<'_> = expected.iter().copied().collect();
        let mut owned = Headers::default();
        owned.extend(expected.iter().map(|(name, value)| (name.to_string(), value.map(<[u8]>::to_vec))));
        for headers in [&borrowed, &owned] {
            assert_eq!((headers.len(), headers.is_empty()), (count, count == 0));
            assert_eq!(Vec::from_iter(headers), expected);
            assert!(headers.iter().rev().eq(expected.iter().copied().rev()));
            assert_eq!(&Headers::from_iter(headers.clone()), headers);
        }
        assert!(borrowed.clone().into_iter().all(|(name, _)| matches!(name, Cow::Borrowed(_))));
        assert_eq!(HashSet::from([borrowed, owned]).len(), 1);
    }
    assert_eq!(Headers::from([("a", "1"), ("a", "2")]).get("a"), Some(&b"2"[..]));
}

#[test]
fn iterating_over_a_config_shows_no_secret() {
    let mut config = Config::new();
    config.set("linger.ms", "7").unwrap().set("sasl.password", "hunter2").unwrap();
    let set = (&config).into_iter().filter(|entry| entry.is_set).map(|entry| entry.value);
    assert_eq!(Vec::from_iter(set), ["7", "[hidden]"]);
}

#[test]
fn a_config_is_collected_from_pairs_and_later_ones_win() {
    let cluster = cluster(1, 1);
    let mut config = Config::from([("bootstrap.servers", &*cluster.bootstrap()), ("linger.ms", "100000")]);
    config.extend(&HashMap::from([("queue.buffering.max.ms".to_owned(), "1".to_owned())]));
    assert_eq!(config.get("linger.ms"), Some("1"));
    deliver(&Producer::new(config).unwrap(), record("x")).unwrap();
}

#[test]
fn a_pair_that_cannot_be_set_fails_every_use_and_shows_no_secret() {
    for (key, value) in [("lingr.ms", "hunter2"), ("linger.ms", "hunter2"), ("sasl.password=hunter2", "")] {
        let expected = Config::new().set(key, value).unwrap_err().to_string();
        let pairs = [(key, value), ("acks", "many"), ("bootstrap.servers", "127.0.0.1:1"), ("linger.ms", "1")];
        let config: Config = pairs.into_iter().collect();
        for error in [config.validate().unwrap_err(), Producer::new(config.clone()).unwrap_err()] {
            assert_error(&error, ErrorKind::Config, &[&expected]);
            assert!(!format!("{error:?} {config:?}").contains("hunter2"));
        }
    }
}
