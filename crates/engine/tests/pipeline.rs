//! The engine's own promises. Those that involve a database are in the sinks' conformance suite.

use std::convert::Infallible;
use std::num::NonZero;
use std::sync::Arc;

use rowcast_engine::{
    Batch, Block, Checkpoint, Discard, Engine, Error, Feed, Loader, Select, Sink, Source, Stopped,
    StreamState,
};
use rowcast_table::{
    Change, Column, ColumnType, DecodeError, Entry, Outcome, TableDecoder, TableInfo, TableSchema,
    Updates, Value,
};

/// Makes a row of each value, as text if the key is `text` and as a number otherwise.
struct Echo(TableSchema);

impl TableDecoder for Echo {
    fn schema(&self) -> &TableSchema {
        &self.0
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let (table, text) = (self.0.find("t").unwrap(), str::from_utf8(entry.value.unwrap())?);
        assert_ne!(entry.key, b"panic");
        out.replace(
            table,
            vec![if entry.key == b"text" {
                text.into()
            } else {
                Value::Int(text.parse().unwrap())
            }],
        );
        Ok(Outcome::Decoded)
    }
}

struct Script<F>(F);

impl<F: FnMut(&Arc<dyn TableDecoder>, &mut Feed) -> Result<(), Stopped> + Send> Source
    for Script<F>
{
    type Error = Stopped;

    fn stream(&self) -> &str {
        "test"
    }

    fn read(&mut self, _: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
        let mut schema = TableSchema::new();
        schema
            .add(TableInfo::new("t", [Column::new("n", ColumnType::Int64)], []).unwrap())
            .unwrap();
        (self.0)(&(Arc::new(Echo(schema)) as _), feed)
    }
}

fn script<F: FnMut(&Arc<dyn TableDecoder>, &mut Feed) -> Result<(), Stopped> + Send>(
    read: F,
) -> Script<F> {
    Script(read)
}

fn block(key: &[u8], value: &[u8]) -> Block {
    let mut block = Block::new();
    block.set("s", key, value);
    block
}

/// The height and the number of each row, as they arrive.
#[derive(Default)]
struct Recorder(Vec<(u64, i64)>);

impl Sink for Recorder {
    type Error = Infallible;

    fn claim(&mut self, _: &str) -> Result<Option<StreamState>, Infallible> {
        Ok(None)
    }

    fn load(
        &mut self,
        _: &str,
        _: &TableSchema,
    ) -> Result<Box<dyn Loader<Error = Infallible>>, Infallible> {
        Ok(Box::new(Discard))
    }

    fn commit(&mut self, _: &str, batch: Batch<'_>) -> Result<(), Infallible> {
        assert_eq!(batch.checkpoint.height, batch.blocks.last().unwrap().height);
        for block in batch.blocks {
            for update in block.updates {
                if let Change::Replace(row) = update.change
                    && let Value::Int(number) = row[0]
                {
                    self.0.push((block.height.unwrap(), number));
                }
            }
        }
        Ok(())
    }
}

#[test]
fn many_threads_keep_the_order_of_the_source() {
    let written: Vec<(u64, i64)> =
        (0..40_000_i64).map(|number| (number.isqrt() as u64 / 8, number)).collect();
    let mut source = script(|decoder, feed| {
        written.chunk_by(|a, b| a.0 == b.0).try_for_each(|writes| {
            let mut block = Block::new();
            writes.iter().for_each(|(_, number)| {
                block.set("s", &number.to_be_bytes(), number.to_string().as_bytes())
            });
            feed.block(decoder, block, Checkpoint::at(writes[0].0))
        })
    });
    let mut sink = Recorder::default();
    let report =
        Engine::new().threads(NonZero::new(8).unwrap()).run(&mut source, &mut sink).unwrap();
    assert!(sink.0 == written);
    assert_eq!(report.stores["s"].decoded, 40_000);
}

#[test]
fn blocks_before_a_failure_of_the_source_are_committed() {
    let mut source = script(|decoder, feed| {
        feed.block(decoder, block(b"k", b"5"), Checkpoint::at(1)).and(Err(Stopped))
    });
    let mut sink = Recorder::default();
    assert!(matches!(Engine::new().run(&mut source, &mut sink), Err(Error::Source(Stopped))));
    assert_eq!(sink.0, [(1, 5)]);
}

#[test]
fn a_decoder_that_breaks_its_schema_stops_an_endless_source() {
    let mut source = script(|decoder, feed| {
        (0..).try_for_each(|height| {
            feed.block(decoder, block(b"text", b"x"), Checkpoint::at(height))
        })
    });
    let message = Engine::new().run(&mut source, &mut Discard).unwrap_err().to_string();
    assert!(
        message.contains("key \"text\" of store `s`") && message.contains("column `n`"),
        "{message}"
    );
}

#[test]
#[should_panic = "panicked"]
fn a_panic_in_a_decoder_reaches_the_caller_and_hangs_nothing() {
    let mut source = script(|decoder, feed| {
        (0..).try_for_each(|height| {
            feed.block(decoder, block(b"panic", b"1"), Checkpoint::at(height))
        })
    });
    let _ = Engine::new().run(&mut source, &mut Discard);
}

#[test]
fn reading_back_from_a_sink_that_only_writes_is_an_error_and_no_empty_answer() {
    let mut selecting = script(|decoder, feed| {
        feed.block(decoder, block(b"k", b"5"), Checkpoint::at(1))?;
        let rows = feed.select(Select::all(decoder.schema().tables()[0].clone()))?;
        panic!("it answered {rows:?}");
    });
    let mut sink = Recorder::default();
    assert!(matches!(Engine::new().run(&mut selecting, &mut sink), Err(Error::WriteOnlySink)));
    assert_eq!(sink.0, [(1, 5)]);

    let mut taking_turns = script(|_, feed| feed.turn("t", |_| Ok(())));
    assert!(matches!(Engine::new().run(&mut taking_turns, &mut sink), Err(Error::WriteOnlySink)));
}

#[test]
fn a_state_that_is_not_finished_is_an_error() {
    let mut source = script(|decoder, feed| feed.state(decoder, None)?.put("s", b"k", b"1"));
    assert!(matches!(Engine::new().run(&mut source, &mut Discard), Err(Error::UnfinishedState)));
}
