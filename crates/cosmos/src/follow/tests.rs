//! The planner's cases. Each names the options and the sources in words, and the step that follows.

use super::plan::*;
use crate::Options;
use crate::input::Availability;

/// The tables are at height 10, and the chain began at 1.
const HEIGHT: u64 = 10;

#[derive(Default)]
struct Case {
    options: Options,
    node: Option<Node>,
    has_snapshot: bool,
    has_stream: bool,
    answers: Answers,
    words: Vec<String>,
}

impl Case {
    fn new(text: &str) -> Case {
        let mut case = Case::default();
        let Case { options, node, has_snapshot, has_stream, answers, words } = &mut case;
        // What the executor answers without a stream.
        answers.stream_start = Some((None, 1));
        answers.stream_block = Some(Availability::Pending);
        for word in text.split_whitespace() {
            let (name, number) = word.split_once('=').unwrap_or((word, "0"));
            let number: u64 = number.parse().unwrap();
            match name {
                "follow" => options.follow = true,
                "resync" => options.resync = true,
                "history" => options.history = true,
                "allow-gaps" => options.gap_policy.allow_gaps = true,
                "allow-partial" => options.gap_policy.allow_partial = true,
                "from" => options.from = Some(number),
                "height" => options.height = Some(number),
                "node" | "found-node" => {
                    *node =
                        Some(Node { latest: number, is_given: name == "node", times_pruned: 0 });
                }
                "times-pruned" => node.as_mut().unwrap().times_pruned = number as u32,
                "snapshot" => *has_snapshot = true,
                "stream" => *has_stream = true,
                "unlisted" => (answers.stream_start, answers.stream_block) = (None, None),
                "oldest" => answers.oldest = Some(number),
                "first" => answers.stream_start = Some((Some(number), 1)),
                "same" => answers.stored_state = Some(NodeState::Same),
                "other-hash" => answers.stored_state = Some(NodeState::OtherHash),
                "pruned" => answers.stored_state = Some(NodeState::Pruned),
                "ready" => answers.stream_block = Some(Availability::Ready),
                "missing-until" => answers.stream_block = Some(Availability::MissingUntil(number)),
                "complete" => answers.complete_from = Some((number > 0).then_some(number)),
                "no-trees" => answers.trees = Some(TreeProblem::Missing),
                "upgrade" => answers.trees = Some(TreeProblem::NeedsState),
                "other-parent" => answers.trees = Some(TreeProblem::OtherParent),
                "fell-short" => answers.resync_fell_short = true,
                "new-layout" | "lost-table" | "wrong-prefix" | "blank" | "resumed"
                | "incomplete" | "reloaded" | "stopping" => words.push(word.to_owned()),
                _ => panic!("{word}"),
            }
        }
        case
    }

    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|it| it == word)
    }

    fn planner(&self) -> Planner<'_> {
        let Case { node, has_snapshot, has_stream, answers, .. } = *self;
        Planner { options: &self.options, node, has_snapshot, has_stream, answers }
    }
}

fn check<T: std::fmt::Debug>(cases: &[(&str, &str)], plan: fn(&Case) -> Result<T, Halt>) {
    for (text, expected) in cases {
        let found = match plan(&Case::new(text)) {
            Ok(step) => format!("{step:?}"),
            Err(Halt::Ask(question)) => format!("{question:?}?"),
            Err(refusal) => format!("{refusal:?}"),
        };
        assert_eq!(found, *expected, "{text}");
    }
}

#[test]
fn an_empty_sink_begins_with_the_best_state_there_is() {
    let cases = [
        ("snapshot", "Load(Snapshot(None))"),
        ("snapshot height=5", "Load(Snapshot(Some(5)))"),
        ("snapshot stream height=5 node=9", "Load(Snapshot(None))"),
        ("snapshot from=5", "Refuse(FromInSnapshot)"),
        ("node=20", "Load(Node(20))"),
        ("node=20 height=15", "Load(Node(15))"),
        ("node=20 from=5", "Load(Node(5))"),
        ("node=20 from=9 height=8", "Refuse(FromAfterHeight { from: 9, last: 8 })"),
        ("node=20 history height=18", "OldestUpTo(18)?"),
        ("node=20 history oldest=4", "Load(Node(4))"),
        ("node=20 history oldest=4 times-pruned=2", "Load(Node(16))"),
        ("node=20 history oldest=4 times-pruned=99", "Load(Node(20))"),
        ("stream unlisted", "StreamStart?"),
        ("stream", "Wait"),
        ("stream found-node=20", "Wait"),
        ("stream first=1", "Stream { first: 1, initial: 1 }"),
        ("stream first=8", "Refuse(NoBase { first: 8, initial: 1 })"),
        ("stream first=8 allow-partial", "Stream { first: 8, initial: 1 }"),
        ("stream first=8 found-node=20 oldest=4", "Load(Node(8))"),
        ("stream first=8 found-node=20 oldest=9", "Load(Node(20))"),
        ("stream first=25 node=20 oldest=9 height=30", "Load(Node(20))"),
        ("stream first=1 node=20 oldest=1", "Load(Node(1))"),
        ("stream first=1 node=20 oldest=9", "Stream { first: 1, initial: 1 }"),
    ];
    check(&cases, |case| case.planner().begin(None));
}

#[test]
fn stored_tables_are_resumed_reloaded_or_refused() {
    let cases = [
        ("node=20 height=9", "Refuse(Backwards(9))"),
        ("node=20", "StoredState?"),
        ("node=20 same", "ResumeFromNode"),
        ("node=20 same new-layout", "RedecodeAndLoad(Again(10))"),
        ("node=20 same lost-table", "Load(Again(10))"),
        ("node=20 other-hash new-layout", "Load(Again(10))"),
        ("node=20 pruned oldest=15", "Refuse(NodePruned { until: 16 })"),
        ("node=20 pruned oldest=15 resync", "Load(Node(15))"),
        ("node=200000 resync", "Load(Node(200000))"),
        ("node=200000 resync history same", "ResumeFromNode"),
        ("node=200000 resync follow same", "ResumeFromNode"),
        ("snapshot", "Load(Snapshot(None))"),
        ("stream", "ResumeFromTables"),
        ("stream node=20 pruned new-layout", "Redecode"),
        ("stream lost-table", "Refuse(NeedsState(\"lost\"))"),
        ("stream lost-table resync", "Refuse(NoNewerState)"),
        ("stream wrong-prefix resync snapshot", "Load(Snapshot(None))"),
    ];
    check(&cases, |case| {
        let change = if case.has("lost-table") {
            SettingsChange::NeedsState("lost".into())
        } else if case.has("new-layout") {
            SettingsChange::Decoding
        } else {
            SettingsChange::None
        };
        let has_wrong_prefix = case.has("wrong-prefix");
        case.planner().begin(Some(&Stored { height: HEIGHT, change, has_wrong_prefix }))
    });
}

#[test]
fn a_block_comes_from_the_trees_or_else_the_stream_and_a_gap_needs_permission() {
    let cases = [
        ("node=11", "Apply(Node)"),
        ("node=10", "Wait"),
        ("node=20 height=10", "Wait"),
        ("node=20 stopping height=15", "Wait"),
        ("node=10 height=15", "Refuse(NotReached(15))"),
        ("node=20 upgrade", "Load(NextBlock(11))"),
        ("node=20 other-parent", "Load(Again(10))"),
        ("node=20 no-trees oldest=3", "Refuse(NodePruned { until: 12 })"),
        ("node=20 no-trees oldest=15 resync", "Load(Node(15))"),
        ("stream unlisted", "StreamBlock(11)?"),
        ("stream ready", "Apply(Stream)"),
        ("stream ready node=20", "Apply(Node)"),
        ("stream ready node=20 blank", "Apply(Stream)"),
        ("stream ready node=20 no-trees", "Apply(Stream)"),
        ("stream node=20", "Apply(Node)"),
        ("stream found-node=20", "Wait"),
        ("stream node=14 follow", "Wait"),
        ("stream found-node=15 follow", "Apply(NodeAheadOfStream)"),
        ("stream missing-until=14 node=20", "Apply(Node)"),
        ("stream missing-until=14", "Refuse(StreamGap { until: 14 })"),
        ("stream missing-until=14 allow-gaps", "CompleteFrom(14)?"),
        ("stream missing-until=14 allow-gaps complete=0", "Wait"),
        ("stream missing-until=14 allow-gaps complete=15", "SkipTo(15)"),
        ("stream missing-until=14 allow-gaps resync", "Refuse(NoNewerState)"),
        ("stream missing-until=14 resync snapshot", "Load(Snapshot(None))"),
        ("stream missing-until=14 resync snapshot fell-short", "Refuse(NoNextBlock)"),
        ("stream missing-until=14 resync node=20 no-trees oldest=12", "Load(Node(14))"),
        ("node=10 resumed", "Confirm"),
        ("node=10 resync", "Load(Again(10))"),
        ("node=10 resync reloaded", "Wait"),
        ("node=10 resync follow", "Wait"),
        ("node=10 resync follow incomplete", "Load(Again(10))"),
        ("stream node=9 resync incomplete", "Wait"),
    ];
    check(&cases, |case| {
        let progress = if case.has("blank") {
            Progress::Blank
        } else if case.has("resumed") {
            Progress::Resumed
        } else {
            Progress::Committed
        };
        let [is_incomplete, was_reloaded, is_stopping] =
            ["incomplete", "reloaded", "stopping"].map(|word| case.has(word));
        case.planner().next(Position {
            height: HEIGHT,
            progress,
            is_incomplete,
            was_reloaded,
            is_stopping,
        })
    });
}
