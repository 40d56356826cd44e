//! Running the connections that carry records: opening them, watching them, and cleaning up after them.

use eilbote_wire::protocol::messages::ProduceResponse;
use eilbote_wire::protocol::protocol::StrBytes;

use super::broker::{Broker, Pipeline, STALL};
use super::{Brokers, Status, key, locate};
use crate::Error;
use crate::cluster::{ConnectionKey, Disconnect, MetadataUpdater, PADDING, Probe, Progress, Reply};
use crate::net::transport::{Event, Frame, Transport};
use crate::sender::Turn;
use crate::sender::partition::Queued;
use crate::sender::produce::InFlightRequest;
use crate::sender::scheduler::Partitions;

/// After so many refused logins or handshakes at a broker that never let us in, its records fail with that cause.
const HOPELESS_AFTER: u32 = 3;
/// A larger request that times out may just be too large for a link that has become thinner.
const MAY_NEED_TIME: usize = 64 << 10;

/// How a Produce request has ended.
pub(in crate::sender) enum BrokerEvent {
    /// It has left, and with `acks=0` gets no reply.
    Sent(InFlightRequest),
    Reply(InFlightRequest, ProduceResponse),
    Lost(Lost),
}

/// A connection has ended.
pub(in crate::sender) struct Lost {
    pub error: Error,
    /// Those without a reply, each with whether it had left in full.
    pub requests: Vec<(InFlightRequest, bool)>,
}

/// One visit to a broker's pipelines.
pub(in crate::sender) struct Round {
    pub keys: smallvec::SmallVec<[ConnectionKey; 4]>,
    /// The pipeline that is to be opened because the others are congested.
    another: Option<usize>,
}

impl Brokers {
    pub fn on_event(
        &mut self,
        event: Event,
        turn: Turn<'_>,
        partitions: &mut Partitions,
        io: &mut dyn Transport,
    ) -> Option<BrokerEvent> {
        let key = event.connection().owner;
        let (index, pipeline) = locate(key);
        let broker = self.all.get_mut(index).filter(|broker| pipeline < broker.pipelines.len())?;
        let event = match broker.pipelines[pipeline].connection.on_event(turn.now, event, io)? {
            Progress::Opened => {
                broker.has_opened = true;
                // The control connection may have failed to reach it since its status last changed.
                self.meter.update(index, |it| it.available = broker.is_listed());
                if pipeline == broker.spread {
                    broker.spread +=
                        broker.pipelines[pipeline..].iter().take_while(|it| it.connection.is_open()).count();
                    // Each partition finds its place anew, or a few would have the new connection to themselves.
                    broker.ready_partitions().for_each(|id| partitions.touch(id));
                }
                None
            }
            Progress::Probed(probe, time) => {
                if probe == Probe::Padded {
                    broker.window.on_probe(PADDING, time);
                }
                None
            }
            Progress::Left(request) => {
                broker.on_ended(&request, &self.meter);
                broker.heard_at = turn.now;
                Some(BrokerEvent::Sent(request))
            }
            Progress::Reply(request, reply) => return Some(self.on_reply(key, (request, reply), turn, partitions, io)),
            Progress::Failed(disconnect) => {
                return Some(BrokerEvent::Lost(self.on_disconnect(key, disconnect, turn, partitions)));
            }
        };
        self.set_status(index, Status::Up, partitions);
        event
    }

    fn on_reply(
        &mut self,
        key: ConnectionKey,
        (request, reply): (InFlightRequest, Reply),
        turn: Turn<'_>,
        partitions: &mut Partitions,
        io: &mut dyn Transport,
    ) -> BrokerEvent {
        let (index, pipeline) = locate(key);
        let broker = &mut self.all[index];
        let connection = &mut broker.pipelines[pipeline].connection;
        let response: ProduceResponse = match connection.decode(&reply) {
            Ok(response) => response,
            Err(error) => {
                let disconnect = connection.fail_after(turn.now, request, error, io);
                return BrokerEvent::Lost(self.on_disconnect(key, disconnect, turn, partitions));
            }
        };
        broker.on_ended(&request, &self.meter);
        self.meter.record_reply(index, turn.now, reply.latency, response.throttle_time_ms);
        broker.on_reply(pipeline, &request, &reply, response.throttle_time_ms, turn.now);
        broker.redistribute(partitions);
        self.set_status(index, Status::Up, partitions);
        for node in &response.node_endpoints {
            self.add(node.node_id.0, &node.host, node.port, turn.now);
        }
        BrokerEvent::Reply(request, response)
    }

    pub(super) fn on_disconnect(
        &mut self,
        key: ConnectionKey,
        Disconnect { error, lost, was_open }: Disconnect<InFlightRequest>,
        turn: Turn<'_>,
        partitions: &mut Partitions,
    ) -> Lost {
        let (index, pipeline) = locate(key);
        let broker = &mut self.all[index];
        broker.spread = broker.spread.min(pipeline.max(1));
        if !lost.is_empty() {
            broker.window.restart();
        }
        lost.iter().for_each(|(request, _)| broker.on_ended(request, &self.meter));
        let failures = broker.pipelines[pipeline].connection.failures;
        let hopeless = !broker.has_opened && error.kind().is_misconfiguration() && failures >= HOPELESS_AFTER;
        broker.pipelines[pipeline].due = None;
        let ready = std::mem::take(&mut broker.pipelines[pipeline].ready);
        if pipeline == 0 && !was_open {
            self.set_status(index, Status::Down, partitions);
        }
        for id in ready {
            if partitions.get(id).is_some_and(|partition| partition.queued == Queued::ForConnection(key)) {
                let partition = &mut partitions[id];
                partition.queued = Queued::Nowhere;
                partition.forgive_until(self.all[index].heard_at);
                partition.note_error(error.clone(), turn.now);
                if hopeless {
                    partition.fail_unsent(&error, turn);
                }
            }
        }
        Lost { error, requests: lost }
    }

    /// Closes the broker's connections that are overdue, or that hold up partitions which have another leader by now.
    pub fn check(
        &mut self,
        index: usize,
        turn: Turn<'_>,
        partitions: &mut Partitions,
        updater: &mut MetadataUpdater,
        io: &mut dyn Transport,
    ) -> Vec<Lost> {
        let (now, mut lost) = (turn.now, Vec::new());
        let stalled = self.all[index].stall_check_at().is_some_and(|time| time <= now);
        if stalled {
            self.all[index].next_stall_check = Some(now + STALL);
            self.set_status(index, Status::Stalled, partitions);
            updater.invalidate();
        }
        for pipeline in 0..self.all[index].pipelines.len() {
            let Broker { pipelines, window, .. } = &mut self.all[index];
            let connection = &mut pipelines[pipeline].connection;
            let moved = |request: &InFlightRequest| {
                request.parts.iter().any(|part| partitions[part.id].leader.is_some_and(|leader| leader != index))
            };
            let disconnect = if stalled && connection.in_flight().any(moved) {
                Some(connection.fail(now, connection.error("stopped answering and lost the partition"), io))
            } else {
                connection.check(now, io).inspect(|disconnect| {
                    if let Some((first, _)) = disconnect.lost.first() {
                        window.on_timeout();
                        if first.bytes > MAY_NEED_TIME {
                            connection.stretch_timeout();
                        }
                    }
                })
            };
            lost.extend(disconnect.map(|it| self.on_disconnect(key(index, pipeline), it, turn, partitions)));
        }
        self.all[index].publish_allowance(&self.pool, now);
        lost
    }

    /// Adds a pipeline to the broker if it needs one, and lists them in the order in which they are served.
    pub fn begin_round(&mut self, index: usize, turn: Turn<'_>) -> Round {
        let broker = &mut self.all[index];
        let another = broker.wants_another_pipeline(turn.now, turn.settings).then_some(broker.spread);
        if another == Some(broker.pipelines.len()) {
            broker.add_pipeline(&self.connector);
        }
        let (first, count) = (broker.next_pipeline, broker.pipelines.len());
        Round { keys: (first..first + count).map(|pipeline| key(index, pipeline % count)).collect(), another }
    }

    /// Connects a pipeline of `round` if it is needed. Returns whether a request is due there and can be sent.
    pub fn open(
        &mut self,
        key: ConnectionKey,
        round: &Round,
        turn: Turn<'_>,
        cluster: Option<&StrBytes>,
        io: &mut dyn Transport,
    ) -> bool {
        let (index, pipeline) = locate(key);
        let broker = &mut self.all[index];
        // Keyless records avoid a broker that is down, so nothing else would find out that it is back.
        let probe = pipeline == 0 && broker.is_listed() && broker.status != Status::Up && turn.has_new_batches;
        let Pipeline { connection, due, .. } = &mut broker.pipelines[pipeline];
        if (due.is_some() || probe || round.another == Some(pipeline)) && connection.may_connect(turn.now) {
            connection.connect(turn.now, &broker.address, cluster.cloned(), io);
        }
        if due.is_none_or(|due| due > turn.now) {
            return false;
        }
        broker.probe(pipeline, || self.pool.used(), turn.now, io);
        broker.has_room(pipeline, turn.now)
    }

    /// Sends a Produce request, whose batches take `batch_bytes`.
    pub fn send(
        &mut self,
        mut request: InFlightRequest,
        (frame, version): (Frame, i16),
        batch_bytes: usize,
        turn: Turn<'_>,
        partitions: &mut Partitions,
        io: &mut dyn Transport,
    ) {
        let (index, pipeline) = locate(request.key);
        self.meter.update(index, |it| {
            (it.requests, it.in_flight) = (it.requests + 1, it.in_flight + 1);
            (it.batches, it.bytes) = (it.batches + request.parts.len() as u64, it.bytes + batch_bytes as u64);
        });
        let broker = &mut self.all[index];
        request.load = broker.on_sent(pipeline, &request, turn.now, turn.settings);
        broker.pipelines[pipeline].connection.send(turn.now, frame, version, request, io);
        broker.redistribute(partitions);
    }

    pub fn pipeline(&self, key: ConnectionKey) -> &Pipeline {
        let (index, pipeline) = locate(key);
        &self.all[index].pipelines[pipeline]
    }

    pub fn pipeline_mut(&mut self, key: ConnectionKey) -> &mut Pipeline {
        let (index, pipeline) = locate(key);
        &mut self.all[index].pipelines[pipeline]
    }
}

impl Broker {
    /// At a slow broker each partition takes the connection that is free first, and which that is has just changed.
    fn redistribute(&self, partitions: &mut Partitions) {
        if self.is_slow() {
            self.ready_partitions().for_each(|id| partitions.touch(id));
        }
    }
}
