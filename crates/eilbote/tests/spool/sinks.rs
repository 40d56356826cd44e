//! Typed topics and the `Sink` over a spool.

use std::sync::mpsc;

use eilbote::serializer::Utf8;
use eilbote::{Ack, BoxError, ErrorKind, Interceptor, Produce};
use futures_lite::future::block_on;
use futures_util::{StreamExt, stream};

use super::*;

#[test]
fn closing_a_sink_syncs_during_an_outage_and_leaves_the_spool_open() {
    let (disk, cluster) = (MemoryDisk::default(), broken_cluster());
    let spool = open(&disk, &cluster);
    block_on(stream::iter(0..100).map(numbered).map(Ok).forward(spool.sink())).unwrap();
    assert_eq!((spool.stats().on_disk, spool.stats().written), (100, 0));

    enqueue(&spool, 100..101);
    cluster.clear_faults();
    spool.flush_blocking().unwrap();
    assert_once_in_order(&cluster, 0..101);
}

#[test]
fn a_typed_topic_returns_receipts_and_tells_interceptors_of_a_failed_serializer() {
    struct Outcomes(mpsc::Sender<Option<ErrorKind>>);
    impl Interceptor for Outcomes {
        fn on_outcome(&self, _: &str, outcome: &eilbote::Result<Ack>) {
            self.0.send(outcome.as_ref().err().map(eilbote::Error::kind)).unwrap();
        }
    }
    let (cluster, (heard, outcomes)) = (cluster(), mpsc::channel());
    let mut config = config(&cluster);
    config.interceptor(Outcomes(heard));
    let digits = |text: &str, out: &mut Vec<u8>| -> Result<(), BoxError> {
        out.extend(text.bytes());
        text.parse::<u8>().map(drop).map_err(Into::into)
    };
    let topic = open_with(&MemoryDisk::default(), config, Options::default()).topic(TOPIC, Utf8, digits);

    assert_eq!(topic.try_send(("key", "seven")).unwrap_err().kind(), ErrorKind::Serialize);
    assert_eq!(topic.send_blocking(("key", "7")).unwrap().in_kafka_blocking().unwrap().offset, Some(0));
    assert_once_in_order(&cluster, [7]);
    assert_eq!(Vec::from_iter(outcomes.try_iter()), [Some(ErrorKind::Serialize), None]);
}
