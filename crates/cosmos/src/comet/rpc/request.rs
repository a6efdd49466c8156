//! Sends calls once, and reads the response to each.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::budget::{Budget, Lease};
use super::call::{Answer, Call};
use super::client::{Client, Limits, Reply};
use super::fault::{Cause, Fault};
use super::json;

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Fetched {
    pub(super) answer: Answer,
    pub(super) memory: Lease,
    pub(super) json_bytes: usize,
}

pub(super) type Outcome = Result<Fetched, Fault>;

/// What is to be sent, and how.
#[derive(Clone)]
pub(super) struct Order {
    pub(super) calls: Vec<Call>,
    /// Whether there are several calls, and they share one POST. One node then answers all.
    pub(super) is_batch: bool,
    /// Whether to open a new connection, for which a load balancer may pick another node.
    pub(super) reconnects: bool,
    /// Whether the reader cannot go on without it.
    pub(super) may_overdraw: bool,
}

pub(super) struct Request {
    pub(super) client: Arc<Client>,
    pub(super) order: Order,
    pub(super) chain_id: String,
    /// What the address last said. A `status` among the calls replaces it for those after it.
    pub(super) version: String,
    pub(super) budget: Budget,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(default)]
    id: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

impl Request {
    /// One outcome for each call, in their order.
    pub(super) fn run(mut self) -> Vec<Outcome> {
        let calls = std::mem::take(&mut self.order.calls);
        let batches =
            calls.chunks(if self.order.is_batch { calls.len() } else { 1 }).map(|calls| {
                let for_each = |fault: Fault| calls.iter().map(|_| Err(fault.clone())).collect();
                self.post(calls).unwrap_or_else(for_each)
            });
        batches.flatten().collect()
    }

    fn post(&mut self, calls: &[Call]) -> Result<Vec<Outcome>, Fault> {
        let json = match calls {
            [call] => call.to_json(1),
            _ => (1..).zip(calls).map(|(id, call)| call.to_json(id)).collect(),
        };
        let time = if calls == [Call::Status] { STATUS_TIMEOUT } else { TIMEOUT };
        let (memory, may_overdraw) = (&mut self.budget.lease(0), self.order.may_overdraw);
        let limits = Limits { time, memory, may_overdraw };
        let reply = self.client.post(&json.to_string(), self.order.reconnects, limits)?;
        let (responses, may_quote) = (responses(&reply)?, !self.client.address.may_have_key());

        // A node answers a batch that is too long with one error.
        if let [Response { error: Some(error), .. }] = &responses[..] {
            let mut fault = Fault::of_error(error, may_quote);
            let is_throttled = matches!(fault.cause, Cause::Throttled(_));
            if calls.len() > 1 && reply.status != 500 && !is_throttled {
                fault.cause = Cause::Refused;
            }
            return Err(fault);
        }
        // Responses may come in any order, and some gateways put an id in quotes.
        let outcome = |(id, call): (usize, &Call)| {
            let quoted = id.to_string();
            let is_own = |it: &&Response| calls.len() == 1 || it.id == id || it.id == quoted;
            match responses.iter().find(is_own) {
                Some(Response { error: Some(error), .. }) => Err(Fault::of_error(error, may_quote)),
                Some(Response { result: Some(result), .. }) => self.read(*call, result.get()),
                _ if reply.status != 200 => Err(Fault::of_status(reply.status, reply.retry_after)),
                _ => Err(Fault::new(Cause::Outage, "gives JSON that has no result")),
            }
        };
        let mut outcomes = Vec::from_iter((1..).zip(calls).map(outcome));
        let is_named =
            calls.iter().zip(&outcomes).any(|(call, it)| call.names_chain() && it.is_ok());
        if self.order.is_batch && !is_named {
            for results in outcomes.iter_mut().filter(|it| it.is_ok()) {
                *results = Err(Fault::new(Cause::Outage, "gives results, and not their chain"));
            }
        }
        Ok(outcomes)
    }

    fn read(&mut self, call: Call, json: &str) -> Outcome {
        let answer = match call {
            Call::Block(height) => Answer::Block(json::block(json, height, &self.chain_id)?),
            Call::Results(height) => Answer::Results(json::results(json, height, &self.version)?),
            Call::Status => {
                let status = json::status(json)?;
                self.version.clone_from(&status.version);
                Answer::Status(status)
            }
        };
        Ok(Fetched { memory: self.budget.lease(answer.bytes()), answer, json_bytes: json.len() })
    }
}

fn responses(reply: &Reply) -> Result<Vec<Response<'_>>, Fault> {
    let parsed = match reply.body.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(&reply.body),
        _ => serde_json::from_slice(&reply.body).map(|one| vec![one]),
    };
    parsed.map_err(|error| match reply.status {
        200 if error.is_eof() => Fault::new(Cause::Outage, "gives a reply that is cut short"),
        200 => Fault::new(Cause::Outage, "gives a reply that is not JSON-RPC"),
        status => Fault::of_status(status, reply.retry_after),
    })
}
