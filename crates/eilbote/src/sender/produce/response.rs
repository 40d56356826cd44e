//! Handing the end of a Produce request back to each of its partitions.

use eilbote_wire::protocol::messages::ProduceResponse;
use eilbote_wire::protocol::messages::produce_response::PartitionProduceResponse;
use tracing::level_filters::LevelFilter;

use super::{Answer, AttemptError, InFlightRequest, Part, Remedy, error_codes};
use crate::Fate;
use crate::delivery::Written;
use crate::sender::brokers::{BrokerEvent, Lost};
use crate::sender::partition::FollowUp;
use crate::sender::topics::{Topics, follow_hint};
use crate::sender::{Sender, Turn};
use crate::util::monitor;
use crate::util::sync::Ordering;

impl Sender {
    pub(in crate::sender) fn on_broker_event(&mut self, event: BrokerEvent, turn: Turn<'_>) {
        match event {
            BrokerEvent::Sent(request) => {
                let sent = Written { fate: Fate::Sent, base_offset: None, append_time: None };
                request.parts.into_iter().for_each(|part| self.on_answer(part, Ok(sent), turn));
            }
            BrokerEvent::Reply(request, response) => self.on_response(&request, &response, turn),
            BrokerEvent::Lost(lost) => self.on_lost(lost, turn),
        }
    }

    pub(in crate::sender) fn on_lost(&mut self, Lost { error, requests }: Lost, turn: Turn<'_>) {
        self.control.updater.invalidate();
        for (request, left_in_full) in requests {
            for part in request.parts {
                self.on_answer(part, Err(AttemptError::lost(error.clone(), left_in_full)), turn);
            }
        }
    }

    fn on_response(&mut self, request: &InFlightRequest, response: &ProduceResponse, turn: Turn<'_>) {
        let mut parts = request.parts.iter();
        for response in match_up(request, response, &self.topics) {
            let Some(part) = parts.next() else { break };
            self.scheduler.partitions.prefetch(parts.clone().map(|part| part.id));
            let answer = match response {
                Some(response) => error_codes::read(response, &self.scheduler.partitions[part.id].queue, turn.settings),
                None => {
                    let connection = &self.brokers.pipeline(request.key).connection;
                    Err(AttemptError::lost(connection.error("left a partition out of its reply"), true))
                }
            };
            let hint = response.filter(|_| answer.is_err()).map(|response| &response.current_leader);
            self.on_answer(*part, answer, turn);
            if let Some(hint) = hint {
                let partition = &mut self.scheduler.partitions[part.id];
                follow_hint(partition, hint.leader_id.0, hint.leader_epoch, turn.now, &mut self.brokers);
            }
        }
    }

    pub(super) fn on_answer(&mut self, part: Part, answer: Answer, turn: Turn<'_>) {
        let partition = &mut self.scheduler.partitions[part.id];
        if let Err(refusal) = &answer {
            if LevelFilter::current() >= LevelFilter::DEBUG {
                let (error, remedy) = (refusal.error.clone(), format!("{:?}", refusal.remedy));
                monitor::log(move || tracing::debug!(%error, %remedy, "batch refused"));
            }
            match refusal.remedy {
                Remedy::Reroute => self.control.updater.invalidate_topic(&partition.queue.topic),
                Remedy::NewId => self.producer_ids.discard(partition.sequence.producer),
                _ => {}
            }
        }
        match partition.on_answer(part.serial, answer, turn) {
            FollowUp::Nothing => {}
            FollowUp::BackOff(failures) => {
                self.meter.retries.fetch_add(1, Ordering::Relaxed);
                let not_before = turn.now + self.delays.after(turn.settings.retry_backoff, failures);
                partition.not_before = partition.not_before.max(Some(not_before));
            }
            FollowUp::Limit(limit) => self.topics.limit_batches(part.topic, limit, &self.scheduler.partitions),
        }
        self.topics.note_use(part.topic, turn.now);
    }
}

/// Each part's share of the response, which may come in any order.
fn match_up<'a>(
    request: &InFlightRequest,
    response: &'a ProduceResponse,
    topics: &Topics,
) -> Vec<Option<&'a PartitionProduceResponse>> {
    let InFlightRequest { parts, topic_ids, .. } = request;
    let (mut matched, mut next) = (vec![None; parts.len()], 0);
    for topic in &response.responses {
        let by_id = topic_ids.binary_search_by_key(&topic.topic_id, |(id, _)| *id).ok().map(|at| topic_ids[at].1);
        let Some(index) = by_id.or_else(|| topics.index_of(&topic.name)) else { continue };
        for partition in &topic.partition_responses {
            let (wanted, key) = ((index, partition.index), |it: &Part| (it.topic, it.partition));
            let in_order = parts.get(next).filter(|part| key(part) == wanted).map(|_| next);
            if let Some(at) = in_order.or_else(|| parts.binary_search_by_key(&wanted, key).ok()) {
                (matched[at], next) = (Some(partition), at + 1);
            }
        }
    }
    matched
}
