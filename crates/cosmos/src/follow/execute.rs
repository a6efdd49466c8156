//! Answers the planner's questions, and takes its steps.

use rowcast_engine::{Block, Gap};

use super::load::{self, outline};
use super::plan::{
    Answers, Begin, Halt, Load, NodeState, Origin, Planner, Position, Progress, Question,
    SettingsChange, Step, Stored, TreeProblem,
};
use super::sources::Sources;
use super::{consume, identity};
use crate::block::{BlockInfo, count_writes};
use crate::chain::Details;
use crate::follower::{Follower, Run};
use crate::input::{Availability, ChangeSource, Changes, StateSource, Writes};
use crate::modules::Modules;
use crate::survey::Survey;
use crate::{ChainState, Error, ErrorKind, Options, Remedy, Result, Warning, layouts, redecode};

pub(crate) const EARLIER_HEIGHTS: &str = "the trusted app hash proves only the last height; earlier ones are checked against the node's own records";

/// Reads all that `sources` have after `stored`. `known` is where the last read left off, if the sink
/// still stands there. Returns where this one leaves off, unless the sink still holds nothing.
pub(crate) fn catch_up(
    sources: &mut Sources,
    stored: Option<&ChainState>,
    known: Option<Follower>,
    mut run: Run,
) -> Result<Option<Follower>> {
    let options = run.options;
    run.feed.report_tip(sources.refresh()?)?;
    sources.headers.refresh(run.warnings);
    let is_first_read = known.is_none();
    match (&mut sources.stream, &mut sources.node, stored) {
        (Some(stream), _, Some(stored)) => {
            identity::check(stream, stored, known.is_none(), &mut run)?
        }
        // What is wrong with the last height is said before any other is written.
        (None, Some(node), _) if known.is_none() || options.app_hash.is_some() => {
            outline(node, options, stored, run.warnings)?;
        }
        _ => {}
    }

    let (answers, survey, block) = Default::default();
    let progress = if known.is_some() { Progress::Committed } else { Progress::Resumed };
    let mut executor =
        Executor { sources, run, answers, survey, block, progress, was_reloaded: false };
    let follower = if known.is_some() { known } else { executor.begin(stored)? };
    let Some(mut follower) = follower else { return Ok(None) };
    executor.warn_of_unproven_heights(follower.state.height);
    if let (Some(stream), Some(stored)) = (&mut executor.sources.stream, stored)
        && options.consume_spool
    {
        consume::consume(stream, stored.height, &mut follower, &mut executor.run)?;
    }
    executor.advance(&mut follower)?;
    if is_first_read && stored.is_some() {
        executor.sources.headers.complete_earlier(&mut follower, &mut executor.run)?;
    }
    Ok((executor.progress != Progress::Blank).then_some(follower))
}

struct Executor<'a, 'r> {
    sources: &'a mut Sources,
    run: Run<'r>,
    answers: Answers,
    /// What the node's state showed at the stored height.
    survey: Survey,
    /// What the sources have said of the next block.
    block: Option<BlockInfo>,
    progress: Progress,
    was_reloaded: bool,
}

/// The planner names only sources that there are.
fn planned<T>(source: Option<T>) -> Result<T> {
    source.ok_or_else(|| Error::settings("the plan needs a source that was not given"))
}

impl Executor<'_, '_> {
    fn begin(&mut self, stored: Option<&ChainState>) -> Result<Option<Follower>> {
        let options = self.run.options;
        let facts = stored.map(|stored| self.facts(stored)).transpose()?;
        let plan = self.decide(stored, |planner| planner.begin(facts.as_ref()))?;
        let has_stream = self.sources.stream.is_some();
        let resumed = || {
            let mut state = planned(stored)?.clone();
            state.details.has_transactions |= has_stream;
            Ok::<_, Error>(state)
        };
        let mut follower = match plan {
            Begin::Wait => return Ok(None),
            Begin::RedecodeAndLoad(load) if redecode::has_past(self.run.feed)? => {
                let (redecoded, _) = redecode::redecode(planned(stored)?.clone(), &mut self.run)?;
                self.load(load, Some(&redecoded.state))?
            }
            Begin::Load(load) | Begin::RedecodeAndLoad(load) => self.load(load, stored)?,
            Begin::Stream { first, initial } => {
                let mut state = ChainState::new(first - 1, Details::new(options)?);
                state.details.has_transactions = true;
                state.details.has_unseen_stores = true;
                state.gaps.extend(Gap::before(initial, first));
                self.progress = Progress::Blank;
                Follower::new(state, Modules::default(), Survey::new(options)?)?
            }
            Begin::ResumeFromNode => {
                let mut state = resumed()?;
                // The node has recorded the very hash that the whole state was hashed to.
                state.verified |= state.is_rehashed;
                let modules = Modules::new(&state, options, self.run.warnings)?;
                Follower::new(state, modules, std::mem::take(&mut self.survey))?
            }
            Begin::ResumeFromTables => redecode::survey(resumed()?, &mut self.run)?.0,
            Begin::Redecode => redecode::redecode(resumed()?, &mut self.run)?.0,
        };
        // Decoding again clears the hash, as it may be killed halfway.
        if follower.state.details.settings_hash.is_none() {
            follower.state.details.settings_hash = Some(layouts::settings_hash(options)?);
        }
        self.was_reloaded = self.progress == Progress::Committed;
        Ok(Some(follower))
    }

    fn advance(&mut self, follower: &mut Follower) -> Result<()> {
        self.forget();
        loop {
            let height = follower.state.height;
            let position = Position {
                height,
                progress: self.progress,
                is_incomplete: follower.state.incomplete_since().is_some(),
                was_reloaded: self.was_reloaded,
                is_stopping: self.run.feed.shutdown().is_stopped(),
            };
            let state = Some(&follower.state);
            match self.decide(state, |planner| planner.next(position))? {
                Step::Wait => return Ok(()),
                Step::Apply(origin) => self.apply(origin, follower)?,
                Step::SkipTo(next) => {
                    follower.state.skip_to(next);
                    self.forget();
                }
                Step::Confirm => {
                    follower.commit(Block::new(), self.run.feed)?;
                    self.progress = Progress::Committed;
                }
                Step::Load(load) => {
                    *follower = self.load(load, state)?;
                    match load {
                        Load::Again(_) => self.was_reloaded = true,
                        _ => self.answers.resync_fell_short = follower.state.height == height,
                    }
                }
            }
        }
    }

    /// Drops what was found out, as the tables have moved.
    fn forget(&mut self) {
        self.answers = Answers::default();
        self.block = None;
    }

    fn facts(&self, stored: &ChainState) -> Result<Stored> {
        let options = self.run.options;
        let change = match stored.needs_state(options, self.run.feed.lost_tables())? {
            Some(reason) => SettingsChange::NeedsState(reason),
            None if stored.details.settings_hash == Some(layouts::settings_hash(options)?) => {
                SettingsChange::None
            }
            None => SettingsChange::Decoding,
        };
        let has_wrong_prefix = stored.has_made_up_prefix(&stored.details.context);
        Ok(Stored { height: stored.height, change, has_wrong_prefix })
    }

    /// Answers the planner's questions until it comes to a decision.
    fn decide<T>(
        &mut self,
        state: Option<&ChainState>,
        plan: impl Fn(Planner) -> Result<T, Halt>,
    ) -> Result<T> {
        loop {
            let planner = Planner {
                options: self.run.options,
                node: self.sources.node_facts(),
                has_snapshot: self.sources.snapshot.is_some(),
                has_stream: self.sources.stream.is_some(),
                answers: self.answers,
            };
            match plan(planner) {
                Ok(decision) => return Ok(decision),
                Err(Halt::Ask(question)) => self.answer(question, state)?,
                Err(Halt::Refuse(refusal)) => return Err(self.sources.explain(refusal, state)),
            }
        }
    }

    fn answer(&mut self, question: Question, state: Option<&ChainState>) -> Result<()> {
        let (options, sources, answers) = (self.run.options, &mut *self.sources, &mut self.answers);
        match question {
            Question::OldestUpTo(last) => {
                let node = planned(sources.node.as_mut())?;
                answers.oldest = Some(node.oldest_before(last, &options.only)?);
            }
            Question::StreamStart => {
                answers.stream_start = Some(sources.stream_start(options.from.unwrap_or(0)));
            }
            Question::StoredState => {
                self.answers.stored_state = Some(self.node_state(planned(state)?)?)
            }
            Question::StreamBlock(height) => {
                answers.stream_block = Some(Availability::Pending);
                let Some(stream) = &mut sources.stream else { return Ok(()) };
                answers.stream_block = Some(stream.availability(height)?);
                if answers.stream_block == Some(Availability::Ready)
                    && let Some(block) = stream.block(height)?
                {
                    identity::check_link(planned(state)?, &block)?;
                    self.block = Some(block);
                }
            }
            Question::CompleteFrom(height) => {
                let stream = planned(sources.stream.as_mut())?;
                answers.complete_from = Some(stream.first_complete(height)?);
            }
        }
        Ok(())
    }

    fn node_state(&mut self, stored: &ChainState) -> Result<NodeState> {
        let node = planned(self.sources.node.as_mut())?;
        let recorded = node.recorded_hash(stored.height)?;
        let is_same = recorded.map_or(Ok(true), |hash| identity::is_at(stored, hash))?;
        let height = Some(stored.height);
        let options = Options { height, app_hash: None, ..self.run.options.clone() };
        match outline(node, &options, Some(stored), self.run.warnings) {
            Ok((outline, _)) => self.survey = outline.survey,
            Err(error) if error.kind() == ErrorKind::HeightUnavailable => {
                return Ok(NodeState::Pruned);
            }
            Err(error) => return Err(error),
        }
        Ok(if is_same { NodeState::Same } else { NodeState::OtherHash })
    }

    fn load(&mut self, load: Load, stored: Option<&ChainState>) -> Result<Follower> {
        let Sources { snapshot, node, stream, headers, .. } = &mut *self.sources;
        let mut options = self.run.options.clone();
        let source: &mut dyn StateSource = match load {
            Load::Snapshot(height) => {
                options.height = height;
                &mut **planned(snapshot.as_mut())?
            }
            Load::Node(height) | Load::NextBlock(height) | Load::Again(height) => {
                options.height = Some(height);
                // A database's trusted hash is that of the last height, and was checked at the start.
                options.app_hash = None;
                planned(node.as_mut())?
            }
        };
        let block = match (load, &mut *stream) {
            (Load::Node(height), Some(stream)) => stream.block(height)?,
            (Load::NextBlock(_), _) => self.block.take(),
            _ => None,
        };
        let mut run = Run { options: &options, warnings: self.run.warnings, feed: self.run.feed };
        let follower = load::load(source, stored, block, headers, stream.is_some(), &mut run)?;
        self.progress = Progress::Committed;
        self.forget();
        Ok(follower)
    }

    /// Feeds the next block, or notes why `origin` cannot give it.
    fn apply(&mut self, origin: Origin, follower: &mut Follower) -> Result<()> {
        if origin == Origin::NodeAheadOfStream {
            self.run.warnings.push(Warning::new("the stream has fallen behind its node, so blocks are read from the node's database, without their transactions"));
        }
        let source: &mut dyn ChangeSource = match origin {
            Origin::Stream => planned(self.sources.stream.as_mut())?,
            Origin::Node | Origin::NodeAheadOfStream => planned(self.sources.node.as_mut())?,
        };
        let height = follower.state.height + 1;
        let Changes { writes, commit } = source.changes(height, &self.run.options.only)?;
        let info = self.block.get_or_insert_with(|| BlockInfo::at(height));
        if let Some(commit) = &commit {
            if !identity::is_at(&follower.state, commit.previous_app_hash)? {
                self.answers.trees = Some(TreeProblem::OtherParent);
                return Ok(());
            }
            identity::check_hash(info, commit.app_hash, &source.place())?;
            info.app_hash = Some(commit.app_hash);
            info.time = info.time.or(commit.time);
        }
        match writes {
            Writes::Listed(writes) => {
                info.write_counts.get_or_insert_with(|| count_writes(&writes));
                self.sources.headers.complete(info, &follower.state, self.run.warnings);
                follower.apply(info, &writes, commit.is_some(), source, &mut self.run)?;
                self.progress = Progress::Committed;
                self.forget();
            }
            // The stream no longer has what it had, so the planner must ask again.
            _ if origin == Origin::Stream => self.forget(),
            Writes::NeedsState => self.answers.trees = Some(TreeProblem::NeedsState),
            Writes::Missing => self.answers.trees = Some(TreeProblem::Missing),
        }
        Ok(())
    }

    /// Says what the trusted app hash does not prove of a read that begins at `height`.
    fn warn_of_unproven_heights(&mut self, height: u64) {
        let Run { options, warnings, .. } = &mut self.run;
        if options.app_hash.is_none() {
            return;
        }
        let last = options.height.or(self.sources.node.as_ref().map(|node| node.latest));
        if self.sources.stream.is_some() && !self.was_reloaded {
            let message = "the trusted app hash was not used, as the snapshot was not needed";
            warnings.push(Warning::new(message).with(Remedy::CheckAppHash));
        } else if self.sources.stream.is_none() && last > Some(height) {
            warnings.push(Warning::new(EARLIER_HEIGHTS));
        }
    }
}
