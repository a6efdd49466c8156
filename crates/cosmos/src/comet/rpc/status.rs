//! Asks every address where it stands, and checks that they are one chain.

use std::time::Instant;

use rowcast_engine::Shutdown;

use super::call::Call;
use super::fault::{Cause, Fault};
use super::node::{Node, Poll};
use super::pool::Pool;
use super::tries::Patience;
use crate::{Error, Result};

/// A pruned address is asked this often at first, as another node behind it may have earlier blocks.
const FIRST_SAMPLES: usize = 4;

pub(super) fn refresh(pool: &mut Pool, shutdown: &Shutdown) -> Result<()> {
    let is_first = pool.chain_id.is_none();
    loop {
        let has_answer = pool.nodes.iter().any(|node| node.poll.answers > 0);
        let (now, mut is_settled) = (Instant::now(), true);
        for index in 0..pool.nodes.len() {
            let node = &pool.nodes[index];
            // At the start a refusal is a mistake, which a fall-back would only hide.
            if is_first && let Some(fault) = failure(node, index).filter(|it| it.cause.is_refusal())
            {
                return Err(unanswered(pool, &[(index, fault)]));
            } else if is_done(node, index, is_first, has_answer) {
                continue;
            }
            // After the start, an address that is in trouble does not hold up the others.
            let is_in_trouble =
                node.reported.is_some() || node.is_resting(now) || failure(node, index).is_some();
            is_settled &= !is_first && has_answer && is_in_trouble;
            if !node.is_polling && node.is_ready(now) && node.poll.tries.is_due(index, now) {
                pool.launch(index, vec![Call::Status], true)?;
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

/// Why the address has not answered in this refresh, if it has failed.
fn failure(node: &Node, index: usize) -> Option<&Fault> {
    node.poll.tries.last(index).filter(|_| node.poll.answers == 0)
}

fn is_done(node: &Node, index: usize, is_first: bool, has_answer: bool) -> bool {
    let is_pruned = node.heights().is_some_and(|heights| *heights.start() > 1);
    let samples = if is_first && is_pruned { FIRST_SAMPLES } else { 1 };
    // An address that has never been reached is most likely mistyped.
    let is_doubtful =
        is_first && failure(node, index).is_some_and(|it| it.cause == Cause::Unreachable);
    let patience = if has_answer || is_doubtful { Patience::Short } else { Patience::Full };
    node.poll.answers >= samples || node.poll.tries.are_spent(index, patience)
}

fn conclude(pool: &mut Pool) -> Result<()> {
    let mut answered = pool.nodes.iter().filter(|node| node.poll.answers > 0);
    let Some(first) = answered.next() else {
        let nodes = pool.nodes.iter().enumerate();
        let faults = nodes.filter_map(|(index, node)| Some((index, failure(node, index)?)));
        return Err(unanswered(pool, &Vec::from_iter(faults)));
    };
    let chain_id = |node: &Node| node.status.as_ref().map(|status| status.chain_id.clone());
    if let Some(other) = answered.find(|other| chain_id(other) != chain_id(first)) {
        let [first, other] = [first, other].map(|node| {
            format!("{} is of chain `{}`", node.place(), chain_id(node).unwrap_or_default())
        });
        return Err(failure!(
            Conflict,
            "the RPC addresses are not one chain: {first}, and {other}"
        ));
    }
    pool.chain_id = chain_id(first);
    for (index, node) in pool.nodes.iter_mut().enumerate() {
        let is_news = |fault: &&Fault| {
            node.reported.is_none_or(|told| told != Cause::Invalid && fault.cause == Cause::Invalid)
        };
        if let Some(Fault { cause, problem }) = failure(node, index).filter(is_news) {
            tracing::warn!("{} {problem}; going on without it", node.place());
            node.reported = Some(*cause);
        } else if node.poll.answers > 0 {
            node.reported = None;
        }
    }
    Ok(())
}

fn unanswered(pool: &Pool, faults: &[(usize, &Fault)]) -> Error {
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
