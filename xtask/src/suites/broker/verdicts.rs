//! Sends the same random, often wrong, requests to Kafka and to our broker, and compares the answers.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use eilbote_broker::ResponseError::{self, *};
use eilbote_broker::{TestCluster, TransactionVersion};
use eilbote_wire::batch::{Builder, CONTROL, LOG_APPEND_TIME, TRANSACTIONAL};
use eilbote_wire::frame;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::Request;
use eilbote_wire::record::Fields;
use fastrand::Rng;

use crate::kafka::Cluster;
use crate::process::wait_for;

const TOPIC: &str = "verdicts";

type Identity = (i64, i16);
type Answer = Option<ResponseError>;

pub fn compare(kafka: &Cluster) -> Result<()> {
    let ours = TestCluster::start(1);
    ours.create_topic_with(TOPIC, 1, &[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    kafka.create_topic(TOPIC, 1, &["cleanup.policy=compact", "max.message.bytes=1000"])?;
    for seed in 0..45 {
        let (found, expected) = (Session::run(&ours.bootstrap(), seed)?, Session::run(&kafka.bootstrap(), seed)?);
        let same = found.iter().zip(&expected).take_while(|(found, expected)| found == expected).count();
        ensure!(same == found.len(), "after {:?}\nwe: {}\nKafka: {}", &found[..same], found[same], expected[same]);
    }
    Ok(())
}

struct Session {
    socket: TcpStream,
    rng: Rng,
    id: TransactionalId,
    version: TransactionVersion,
    /// What the producer is, and before that all it has been.
    identities: Vec<Identity>,
    sequences: HashMap<Identity, i32>,
}

impl Session {
    /// Each step with its answer.
    fn run(address: &str, seed: u64) -> Result<Vec<String>> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        let (rng, id) = (Rng::with_seed(seed), TransactionalId(format!("verdicts-{seed}").into()));
        let (version, step): (_, fn(&mut Self) -> _) = match seed % 3 {
            0 => (TransactionVersion::V2, Self::send_odd_batch),
            1 => (TransactionVersion::V1, Self::transact),
            _ => (TransactionVersion::V2, Self::transact),
        };
        let mut session = Self { socket, rng, id, version, identities: Vec::new(), sequences: HashMap::new() };
        session
            .call(&FindCoordinatorRequest::default().with_key_type(1).with_key("any".into()), 3, |r| r.error_code)?;
        session.init((-1, -1))?;
        let steps = (0..30).map(|_| step(&mut session)).collect();
        session.init((-1, -1)).and(steps)
    }

    /// Asks until Kafka has caught up with earlier requests.
    fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        code: fn(&R::Response) -> i16,
    ) -> Result<(Answer, R::Response)> {
        wait_for("a final answer", || {
            self.socket.write_all(&frame::encode_request(request, version, 0, &"verdicts".into())?)?;
            let mut len = [0; 4];
            self.socket.read_exact(&mut len)?;
            let mut reply = vec![0; u32::from_be_bytes(len) as usize];
            self.socket.read_exact(&mut reply)?;
            let response = frame::decode_response(reply.into(), version)?;
            let answer = ResponseError::try_from_code(code(&response));
            let busy = [
                ConcurrentTransactions,
                CoordinatorLoadInProgress,
                CoordinatorNotAvailable,
                NotCoordinator,
                NotEnoughReplicas,
            ];
            Ok((!answer.is_some_and(|error| busy.contains(&error))).then_some((answer, response)))
        })
    }

    fn pick(&self, first: i16, second: i16) -> i16 {
        if self.version == TransactionVersion::V1 { first } else { second }
    }

    fn transact(&mut self) -> Result<String> {
        let age = if self.rng.u8(..4) == 0 { self.rng.usize(..self.identities.len().min(3)) } else { 0 };
        let producer = self.identities[self.identities.len() - 1 - age];
        let (step, answer) = match self.rng.u8(..12) {
            0 => ("replace", self.init((-1, -1))?),
            1 => ("init", self.init(producer)?),
            2 | 3 => ("commit", self.end(producer, true)?),
            4 | 5 => ("abort", self.end(producer, false)?),
            6..9 if self.version == TransactionVersion::V1 => ("add", self.add(producer)?),
            _ => ("write", self.write(producer)?),
        };
        Ok(format!(
            "{:?} {step} in epoch {}: {answer:?}, now {:?}",
            self.version,
            producer.1,
            self.identities.last().map(|now| now.1)
        ))
    }

    fn adopt(&mut self, answer: Answer, identity: Identity) -> Answer {
        if answer.is_none() && identity.0 >= 0 && self.identities.last() != Some(&identity) {
            self.identities.push(identity);
        }
        answer
    }

    fn init(&mut self, (id, epoch): Identity) -> Result<Answer> {
        let request = InitProducerIdRequest::default().with_transactional_id(Some(self.id.clone()));
        let request =
            request.with_transaction_timeout_ms(900_000).with_producer_id(id.into()).with_producer_epoch(epoch);
        let (answer, response) = self.call(&request, 5, |response| response.error_code)?;
        self.wait_for_markers()?;
        Ok(self.adopt(answer, (response.producer_id.0, response.producer_epoch)))
    }

    fn end(&mut self, (id, epoch): Identity, commit: bool) -> Result<Answer> {
        let request = EndTxnRequest::default().with_transactional_id(self.id.clone()).with_committed(commit);
        let request = request.with_producer_id(id.into()).with_producer_epoch(epoch);
        let (answer, response) = self.call(&request, self.pick(4, 5), |response| response.error_code)?;
        if answer.is_none() {
            self.wait_for_markers()?;
        }
        Ok(self.adopt(answer, (response.producer_id.0, response.producer_epoch)))
    }

    /// Kafka answers before it has ended a transaction in the partitions, and until then takes further writes into it.
    fn wait_for_markers(&mut self) -> Result<()> {
        let topic = fetch_request::FetchTopic::default().with_partitions(vec![Default::default()]);
        let request =
            FetchRequest::default().with_max_bytes(0).with_topics(vec![topic.with_topic(TopicName(TOPIC.into()))]);
        wait_for("the transaction's markers", || {
            let partition = &self.call(&request, 11, |response| response.error_code)?.1.responses[0].partitions[0];
            Ok((partition.last_stable_offset == partition.high_watermark).then_some(()))
        })
    }

    fn add(&mut self, (id, epoch): Identity) -> Result<Answer> {
        let topic = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default().with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic.with_name(TopicName(TOPIC.into()))]);
        Ok(self
            .call(&request, 3, |r| r.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code)?
            .0)
    }

    fn write(&mut self, producer: Identity) -> Result<Answer> {
        let mut batch = sequenced(producer, *self.sequences.get(&producer).unwrap_or(&0));
        batch.header.attributes = TRANSACTIONAL;
        push(&mut batch, 0, Some(b"key"), 1);
        let answer = self.produce(Some(self.id.clone()), batch.finish())?.0;
        *self.sequences.entry(producer).or_default() += i32::from(answer.is_none());
        Ok(answer)
    }

    fn produce(&mut self, id: Option<TransactionalId>, batch: &[u8]) -> Result<(Answer, Vec<i32>)> {
        let data = produce_request::PartitionProduceData::default().with_records(Some(batch.to_vec().into()));
        let topic = produce_request::TopicProduceData::default().with_name(TopicName(TOPIC.into()));
        let request = ProduceRequest::default().with_transactional_id(id).with_acks(-1).with_timeout_ms(120_000);
        let request = request.with_topic_data(vec![topic.with_partition_data(vec![data])]);
        let (answer, response) =
            self.call(&request, self.pick(11, 12), |r| r.responses[0].partition_responses[0].error_code)?;
        let blamed = response.responses[0].partition_responses[0].record_errors.iter().map(|error| error.batch_index);
        Ok((answer, blamed.collect()))
    }

    /// An idempotent batch that may be out of turn, and may have one more flaw.
    fn send_odd_batch(&mut self) -> Result<String> {
        const TOMORROW: i64 = 86_400_000;
        let (epoch, sequence, flaw) = (i16::from(self.rng.u8(..8) == 0), self.rng.i32(0..4), self.rng.u8(..20));
        let mut batch = sequenced((self.identities[0].0, epoch), sequence);
        push(&mut batch, 0, Some(b"key"), 1);
        match flaw {
            0 => push(&mut batch, 0, None, 1),
            1 => push(&mut batch, TOMORROW, Some(b"key"), 1),
            2 => push(&mut batch, 0, Some(b"key"), 1000),
            3 => batch.header.base_offset = 1,
            4 => batch.header.base_sequence = -1,
            5 => batch.header.last_offset_delta = 1,
            6 => batch.header.attributes = CONTROL,
            7 => batch.header.attributes = LOG_APPEND_TIME,
            8 => batch.header.attributes = TRANSACTIONAL,
            _ => {}
        }
        let mut bytes = batch.finish().to_vec();
        match flaw {
            9 => bytes[66] ^= 1,
            10 => bytes = bytes.repeat(2),
            11 => bytes.truncate(63),
            _ => {}
        }
        Ok(format!("epoch {epoch}, sequence {sequence}, flaw {flaw}: {:?}", self.produce(None, &bytes)?))
    }
}

fn push(batch: &mut Builder, ms_ahead: i64, key: Option<&[u8]>, size: usize) {
    let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64);
    batch.push(now + ms_ahead, &Fields { key, value: Some(&vec![0; size]), headers: std::iter::empty() });
}

fn sequenced((id, epoch): Identity, sequence: i32) -> Builder {
    let mut batch = Builder::default();
    (batch.header.producer_id, batch.header.producer_epoch, batch.header.base_sequence) = (id, epoch, sequence);
    batch
}
