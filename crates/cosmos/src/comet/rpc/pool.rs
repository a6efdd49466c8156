//! The addresses of one chain: which of them gets a call, and the requests that are under way.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rowcast_engine::{Shutdown, Stopped};

use super::address::Address;
use super::budget::Budget;
use super::call::Call;
use super::client::Client;
use super::fault::{Cause, Fault};
use super::node::Node;
use super::request::{Order, Outcome, Request};
use super::tries::{Patience, Tries};
use super::verdict::Verdict;
use crate::comet::RpcOptions;
use crate::coverage::HeightSet;
use crate::{Error, ErrorKind, Remedy, Result};

const DEFAULT_CONCURRENCY: usize = 8;
/// Calls in a second to a host that may be someone else's.
const DEFAULT_REMOTE_RATE: u32 = 40;
/// How long to wait for a reply before looking whether a pause has ended.
const TICK: Duration = Duration::from_millis(4);

/// A request that has ended, with the index of its address.
type Ended = (usize, Order, thread::Result<Vec<Outcome>>);

/// What has become of a call for a block or its results.
pub(super) struct Arrival {
    pub(super) node: usize,
    pub(super) call: Call,
    /// `None` if its batch was refused, which is no failure of the call.
    pub(super) outcome: Option<Outcome>,
}

pub(super) enum Choice {
    Node(usize),
    Wait,
    GiveUp,
}

pub(super) struct Pool {
    pub(super) nodes: Vec<Node>,
    /// Known after the first refresh.
    pub(super) chain_id: Option<String>,
    pub(super) budget: Budget,
    concurrency: usize,
    under_way: usize,
    /// Whether a node has answered for any results, which shows that the addresses and keys are right.
    has_served: bool,
    sender: Sender<Ended>,
    receiver: Receiver<Ended>,
    arrivals: Vec<Arrival>,
}

impl Pool {
    pub(super) fn new(options: &RpcOptions) -> Result<Pool> {
        let concurrency = options.concurrency.map_or(DEFAULT_CONCURRENCY, |it| it.get().into());
        let mut nodes = Vec::new();
        for (index, url) in options.addresses.iter().enumerate() {
            let header = options.headers.get(&index).map(String::as_str);
            let address = Address::parse(url, header)
                .map_err(|problem| failure!(Settings, "RPC address {} {problem}", index + 1))?;
            let default = (!rowcast_http::is_loopback(&address.uri)).then_some(DEFAULT_REMOTE_RATE);
            let rate = options.rate.map(u32::from).or(default);
            nodes.push(Node::new(Client::new(address, concurrency + 1), rate));
        }
        if nodes.is_empty() {
            return Err(Error::settings("no RPC address is given"));
        }
        let (sender, receiver) = mpsc::channel();
        Ok(Pool {
            nodes,
            chain_id: None,
            budget: Budget::default(),
            concurrency,
            under_way: 0,
            has_served: false,
            sender,
            receiver,
            arrivals: Vec::new(),
        })
    }

    pub(super) fn place(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(Node::place)).join(" or ")
    }

    /// The blocks that some address has, together with the header after each.
    pub(super) fn heights(&self) -> HeightSet {
        let (mut stored, mut sealed) = (HeightSet::default(), HeightSet::default());
        stored.extend(self.nodes.iter().filter_map(Node::heights));
        let long = stored.ranges().filter(|run| run.start() < run.end());
        sealed.extend(long.map(|run| *run.start()..=run.end() - 1));
        sealed
    }

    pub(super) fn is_busy(&self) -> bool {
        self.under_way >= self.concurrency
    }

    /// The addresses that should have what `call` asks for.
    fn candidates(&self, call: Call) -> impl Iterator<Item = usize> {
        let height = call.height().unwrap_or_default();
        let has_it = move |node: &Node| node.heights().is_some_and(|all| all.contains(&height));
        (0..self.nodes.len()).filter(move |index| has_it(&self.nodes[*index]))
    }

    /// Where `call` goes next: to the first healthy address among those that have failed it least.
    pub(super) fn choose(
        &self,
        call: Call,
        tries: &Tries,
        patience: Patience,
        now: Instant,
    ) -> Choice {
        let left = self.candidates(call).filter(|index| !tries.are_spent(*index, patience));
        let best = left.min_by_key(|index| {
            let node = &self.nodes[*index];
            (node.is_resting(now), node.is_down(), tries.faults(*index).count())
        });
        match best {
            Some(it) if self.nodes[it].is_ready(now) && tries.is_due(it, now) => Choice::Node(it),
            Some(_) => Choice::Wait,
            None => Choice::GiveUp,
        }
    }

    /// Starts a request. Its thread is not joined, so that a shutdown need not wait for a slow server.
    pub(super) fn launch(&mut self, index: usize, order: Order) -> Result<()> {
        let node = &mut self.nodes[index];
        let request = Request {
            client: Arc::clone(&node.client),
            order: order.clone(),
            chain_id: self.chain_id.clone().unwrap_or_default(),
            version: node.status.as_ref().map(|it| it.version.clone()).unwrap_or_default(),
            budget: self.budget.clone(),
        };
        node.spend(order.calls.len());
        let (sender, is_poll) = (self.sender.clone(), order.calls == [Call::Status]);
        let run = move || {
            let outcomes = panic::catch_unwind(AssertUnwindSafe(|| request.run()));
            // The reader may have ended meanwhile.
            let _ = sender.send((index, order, outcomes));
        };
        let spawned = thread::Builder::new().name("rpc".to_owned()).spawn(run);
        spawned.map_err(|error| failure!(Unavailable, "cannot start a thread: {error}"))?;
        node.is_polling |= is_poll;
        self.under_way += usize::from(!is_poll);
        Ok(())
    }

    /// Waits a moment for a request to end.
    pub(super) fn wait(&mut self, shutdown: &Shutdown) -> Result<(), Stopped> {
        if shutdown.is_stopped() {
            return Err(Stopped);
        }
        if let Ok(ended) = self.receiver.recv_timeout(TICK) {
            self.accept(ended);
        }
        Ok(())
    }

    /// What has come since the last time.
    pub(super) fn arrivals(&mut self) -> Vec<Arrival> {
        while let Ok(ended) = self.receiver.try_recv() {
            self.accept(ended);
        }
        std::mem::take(&mut self.arrivals)
    }

    fn accept(&mut self, (index, Order { calls, is_batch, .. }, outcomes): Ended) {
        let outcomes = outcomes.unwrap_or_else(|panic| panic::resume_unwind(panic));
        let (node, is_poll) = (&mut self.nodes[index], calls == [Call::Status]);
        node.is_polling &= !is_poll;
        self.under_way -= usize::from(!is_poll);
        let verdict = Verdict::of(&outcomes, is_batch);
        node.fit_batch(verdict, if is_batch { calls.len() } else { 1 });
        node.track_health(verdict);
        for (call, mut outcome) in calls.into_iter().zip(outcomes) {
            if call == Call::Status {
                self.accept_status(index, outcome, is_poll);
                continue;
            }
            if let Call::Results(height) = call {
                self.nodes[index].take_results(height, &mut outcome);
                self.has_served |= outcome.as_ref().err().is_none_or(|it| it.cause.is_absence());
            } else if let Err(fault) = &outcome {
                self.bar_if_foreign(index, fault);
            }
            let outcome = (verdict != Verdict::TooLong).then_some(outcome);
            self.arrivals.push(Arrival { node: index, call, outcome });
        }
    }

    fn accept_status(&mut self, index: usize, outcome: Outcome, is_poll: bool) {
        let taken = self.nodes[index].take_status(outcome, self.chain_id.as_deref());
        if let Err(fault) = &taken {
            self.bar_if_foreign(index, fault);
        }
        let poll = &mut self.nodes[index].poll;
        match taken {
            _ if !is_poll => {}
            Ok(()) => poll.answers += 1,
            Err(fault) => poll.tries.add(index, fault),
        }
    }

    /// Results name no chain, so an address that has once been another is not trusted again.
    fn bar_if_foreign(&mut self, index: usize, fault: &Fault) {
        if fault.cause != Cause::Foreign || self.nodes[index].barred.is_some() {
            return;
        }
        self.nodes[index].barred = Some(fault.clone());
        if self.can_go_on() {
            tracing::warn!("{} {}; going on without it", self.nodes[index].place(), fault.problem);
        }
    }

    /// Whether the run has begun, and has an address left that is not barred.
    fn can_go_on(&self) -> bool {
        self.chain_id.is_some() && self.nodes.iter().any(|node| node.barred.is_none())
    }

    /// The addresses that may come to have `height`, each with why it cannot be asked now.
    pub(super) fn doubts(&self, height: u64) -> Vec<(usize, Fault)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(index, node)| Some((index, node.doubt(height)?))).collect()
    }

    /// The last fault of each address that should have had what `call` asks for. If they only lack
    /// it, also what keeps the others from saying so.
    fn last_faults(&self, call: Call, tries: &Tries) -> Vec<(usize, Fault)> {
        let last = |index| Some((index, tries.last(index)?.clone()));
        let mut faults = Vec::from_iter(self.candidates(call).filter_map(last));
        if faults.iter().all(|(_, fault)| fault.cause.is_absence()) {
            faults.extend(self.doubts(call.height().unwrap_or_default()));
        }
        faults
    }

    /// Whether a call that was given up is for results that no address has, of a block that one has.
    pub(super) fn lacks_results(&self, call: Call, tries: &Tries) -> bool {
        let faults = self.last_faults(call, tries);
        let causes = || faults.iter().map(|(_, fault)| fault.cause);
        matches!(call, Call::Results(_))
            && causes().all(Cause::is_absence)
            && causes().any(|cause| !matches!(cause, Cause::Pruned(_)))
    }

    /// The error for a call that was given up. An address that has pruned the block is not asked again.
    pub(super) fn give_up(&mut self, call: Call, tries: &Tries) -> Error {
        let (height, faults) = (call.height().unwrap_or_default(), self.last_faults(call, tries));
        let is_pruned = |fault: &Fault| matches!(fault.cause, Cause::Pruned(_));
        for (index, _) in faults.iter().filter(|(_, fault)| is_pruned(fault)) {
            let lowest = tries.faults(*index).filter_map(|fault| match fault.cause {
                Cause::Pruned(lowest) => Some(lowest),
                _ => None,
            });
            self.nodes[*index].has_pruned_below(lowest.min().unwrap_or(0).max(height + 1));
        }
        if faults.iter().all(|(_, fault)| is_pruned(fault)) {
            let place = self.place();
            let error =
                failure!(PrunedDuringRead, "{place} pruned block {height} while it was being read");
            return error.with(Remedy::GiveArchive);
        }
        self.explain(&format!("block {height}"), &faults)
    }

    /// The error for `subject`, which each of these addresses has failed to give.
    pub(super) fn explain(&self, subject: &str, faults: &[(usize, Fault)]) -> Error {
        let kinds = Vec::from_iter(faults.iter().filter_map(|(_, fault)| match fault.cause {
            cause if cause.is_absence() => None,
            Cause::Foreign if !self.can_go_on() => Some(ErrorKind::Conflict),
            Cause::Unsupported => Some(ErrorKind::Unsupported),
            Cause::Invalid | Cause::Ambiguous => Some(ErrorKind::Damaged),
            // A server that has worked may refuse only for a while, as during a deployment.
            cause if cause.is_refusal() && !self.has_served => Some(ErrorKind::Settings),
            _ => Some(ErrorKind::Unavailable),
        }));
        let is_lasting = !kinds.contains(&ErrorKind::Unavailable);
        let kind = kinds.first().filter(|_| is_lasting).unwrap_or(&ErrorKind::Unavailable);
        let said =
            faults.iter().map(|(at, it)| format!("{} {}", self.nodes[*at].place(), it.problem));
        let message = format!("cannot read {subject}: {}", Vec::from_iter(said).join("; "));
        let mut error = Error::new(*kind, message);
        for (index, fault) in faults {
            match fault.cause {
                Cause::Unauthorized => error = error.with(Remedy::GiveApiKey(*index)),
                Cause::Throttled(_) => return error.with(Remedy::LowerRate),
                _ => {}
            }
        }
        error
    }
}
