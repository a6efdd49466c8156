//! Asks every address where it stands, and checks that they are one chain.

use std::time::{Duration, Instant};

use rowcast_engine::Shutdown;

use super::call::Call;
use super::fault::{Cause, Fault};
use super::node::{Node, Poll};
use super::pool::Pool;
use super::request::Order;
use super::tries::Patience;
use crate::{Error, Result};

/// A pruned address is asked this often at first, as another node behind it may have earlier blocks.
const FIRST_SAMPLES: usize = 4;
/// How long a silent address is waited for, once another has answered.
const GRACE: Duration = Duration::from_secs(2);
/// The same for one whose answer may decide the chain, or where its history begins.
const LONG_GRACE: Duration = Duration::from_secs(10);

/// `first_height` is the lowest that may be wanted.
pub(super) fn refresh(pool: &mut Pool, first_height: u64, shutdown: &Shutdown) -> Result<()> {
    let (is_first, mut answered_at) = (pool.chain_id.is_none(), None);
    loop {
        let (now, mut is_settled) = (Instant::now(), true);
        answered_at = answered_at.or(pool.nodes.iter().any(has_answered).then_some(now));
        let round = Round {
            is_first,
            lacks_start: is_first && pool.heights().first().is_none_or(|it| it > first_height),
            since_answer: answered_at.map(|at| now - at),
            now,
        };
        for index in 0..pool.nodes.len() {
            let node = &pool.nodes[index];
            // At the start these are mistakes, which a fall-back would only hide.
            let is_mistake = |it: &Fault| it.cause.is_refusal() || it.cause == Cause::Foreign;
            if is_first && let Some(fault) = failure(node, index).filter(is_mistake) {
                return Err(unanswered(pool, &[(index, fault)]));
            } else if round.is_done(node, index) {
                continue;
            }
            is_settled &= !round.waits_for(&pool.nodes, index);
            if !node.is_polling && node.is_ready(now) && node.poll.tries.is_due(index, now) {
                let (calls, reconnects) = (vec![Call::Status], node.poll.answers > 0);
                pool.launch(
                    index,
                    Order { calls, is_batch: false, reconnects, may_overdraw: true },
                )?;
            }
        }
        if is_settled {
            let result = conclude(pool);
            // An answer that comes after this counts for the next refresh.
            pool.nodes.iter_mut().for_each(|node| node.poll = Poll::default());
            return result;
        }
        pool.wait(shutdown)?;
    }
}

/// Where a refresh stands.
struct Round {
    is_first: bool,
    /// Whether it is the first, and the addresses that have answered lack the first height.
    lacks_start: bool,
    /// `None` until an address has answered.
    since_answer: Option<Duration>,
    now: Instant,
}

impl Round {
    /// Whether the address is not to be asked again.
    fn is_done(&self, node: &Node, index: usize) -> bool {
        let is_pruned = node.heights().is_some_and(|heights| *heights.start() > 1);
        let samples = if self.is_first && is_pruned { FIRST_SAMPLES } else { 1 };
        let is_needed = self.since_answer.is_none() || self.lacks_start && !has_answered(node);
        // An address that has never been reached is most likely mistyped.
        let is_doubtful =
            self.is_first && failure(node, index).is_some_and(|it| it.cause == Cause::Unreachable);
        let patience = if is_needed && !is_doubtful { Patience::Full } else { Patience::Short };
        node.barred.is_some()
            || node.poll.answers >= samples
            || node.poll.tries.are_spent(index, patience)
    }

    /// Whether an address that is not done holds up the others.
    fn waits_for(&self, nodes: &[Node], index: usize) -> bool {
        let node = &nodes[index];
        let Some(waited) = self.since_answer.filter(|_| !has_answered(node)) else { return true };
        if self.is_first {
            let is_decisive = self.lacks_start || !nodes[..index].iter().any(has_answered);
            return waited < if is_decisive { LONG_GRACE } else { GRACE };
        }
        let is_in_trouble =
            node.is_reported || node.is_resting(self.now) || failure(node, index).is_some();
        !is_in_trouble && waited < GRACE
    }
}

fn has_answered(node: &Node) -> bool {
    node.poll.answers > 0 && node.barred.is_none()
}

/// Why the address has not answered in this refresh, if it has failed.
fn failure(node: &Node, index: usize) -> Option<Fault> {
    let last = node.poll.tries.last(index).filter(|_| node.poll.answers == 0);
    node.barred.as_ref().or(last).cloned()
}

fn conclude(pool: &mut Pool) -> Result<()> {
    if !pool.nodes.iter().any(has_answered) {
        let nodes = pool.nodes.iter().enumerate();
        let faults = nodes.filter_map(|(index, node)| Some((index, failure(node, index)?)));
        return Err(unanswered(pool, &Vec::from_iter(faults)));
    }
    let mut chains =
        pool.nodes.iter().filter_map(|it| Some((it.place(), &it.status.as_ref()?.chain_id)));
    if let Some((place, ours)) = chains.next() {
        if let Some((other, theirs)) = chains.find(|(_, theirs)| *theirs != ours) {
            return Err(failure!(
                Conflict,
                "the RPC addresses are not one chain: {place} is of chain `{ours}`, and {other} is of chain `{theirs}`"
            ));
        }
        pool.chain_id = Some(ours.clone());
    }
    for (index, node) in pool.nodes.iter_mut().enumerate().filter(|(_, it)| it.barred.is_none()) {
        if has_answered(node) {
            node.is_reported = false;
        } else if !node.is_reported
            && let Some(fault) = failure(node, index).or_else(|| node.doubt(0))
        {
            tracing::warn!("{} {}; going on without it", node.place(), fault.problem);
            node.is_reported = true;
        }
    }
    Ok(())
}

fn unanswered(pool: &Pool, faults: &[(usize, Fault)]) -> Error {
    let error = pool.explain("the chain's status", faults);
    let is_puzzling =
        |cause: Cause| cause.is_outage() || matches!(cause, Cause::Refused | Cause::Invalid);
    if pool.chain_id.is_some() || !faults.iter().any(|(_, fault)| is_puzzling(fault.cause)) {
        return error;
    }
    error.note(
        "The address must be that of CometBFT's RPC, on port 26657 by default, and not that of the \
         REST API (1317), gRPC (9090) or an EVM's JSON-RPC (8545)",
    )
}
