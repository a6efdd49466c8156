//! Indexes a key-value store of one's own, by sending protobuf messages as updates.
//!
//!     cargo run --example own_store -- shop.db
//!     rowcast sql --db shop.db "select * from shop_items"

use std::error::Error;
use std::sync::Arc;

use prost::Message;
use rowcast_engine::{Block, Checkpoint, Engine, Feed, Source, Stopped};
use rowcast_sql::{Target, Writer};
use rowcast_table::{
    DecodeError, Entry, MessageTable, Outcome, TableDecoder, TableSchema, Types, Updates,
};

const PROTO: &str = r#"
    syntax = "proto3";
    package shop;
    message Item { string sku = 1; string title = 2; optional uint32 discount = 3; }
"#;

/// What prost generates from that.
#[derive(Clone, Message)]
struct Item {
    #[prost(string, tag = "1")]
    sku: String,
    #[prost(string, tag = "2")]
    title: String,
    #[prost(uint32, optional, tag = "3")]
    discount: Option<u32>,
}

/// The store keeps an `Item` under `item/<sku>`, and one byte of percent under `sale/<sku>`.
struct ShopDecoder {
    schema: TableSchema,
    items: MessageTable,
}

impl TableDecoder for ShopDecoder {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn decode(&self, entry: Entry<'_>, out: &mut Updates) -> Result<Outcome, DecodeError> {
        let Some((kind, sku)) = str::from_utf8(entry.key)?.split_once('/') else {
            return Ok(Outcome::Unknown);
        };
        let item = Item { sku: sku.into(), ..Item::default() };
        out.push(match (kind, entry.value) {
            ("item", Some(bytes)) => {
                self.items.replace(&Item { sku: item.sku, ..Item::decode(bytes)? })?
            }
            ("item", None) => self.items.delete(&item)?,
            ("sale", Some(&[percent])) => {
                self.items.patch(&Item { discount: Some(percent.into()), ..item }, &[])?
            }
            ("sale", None) => self.items.patch(&item, &["discount"])?,
            _ => return Ok(Outcome::Unknown),
        });
        Ok(Outcome::Decoded)
    }
}

/// Stands in for the store's own log of commits.
struct ShopLog(Arc<dyn TableDecoder>);

impl Source for ShopLog {
    type Error = Stopped;

    fn stream(&self) -> &str {
        "shop"
    }

    fn read(&mut self, resume: Option<&Checkpoint>, feed: &mut Feed) -> Result<(), Stopped> {
        let titled = |title: &str| Item { title: title.into(), ..Item::default() }.encode_to_vec();
        let mut commits = [Block::new(), Block::new(), Block::new()];
        for (sku, title) in [("tea", "Green tea"), ("mug", "Blue mug"), ("pot", "Iron pot")] {
            commits[0].set("shop", format!("item/{sku}").as_bytes(), &titled(title));
        }
        commits[1].set("shop", b"sale/tea", &[10]);
        commits[1].set("shop", b"sale/mug", &[25]);
        commits[2].delete("shop", b"sale/tea");
        commits[2].delete("shop", b"item/pot");

        let done = resume.and_then(|checkpoint| checkpoint.height).unwrap_or(0);
        for (height, block) in (1..).zip(commits).filter(|(height, _)| *height > done) {
            feed.block(&self.0, block, Checkpoint::at(height))?;
        }
        Ok(())
    }
}

/// Indexes the store into `db`, and returns the number of changes that were new.
pub fn index(db: &str) -> Result<u64, Box<dyn Error>> {
    let mut schema = TableSchema::new();
    let table = MessageTable::builder("shop_items", "shop.Item").key(["sku"]).index(["title"]);
    let items = table.build(&Types::parse(PROTO)?, &mut schema)?;

    let mut source = ShopLog(Arc::new(ShopDecoder { schema, items }));
    let report = Engine::new().run(&mut source, &mut Writer::open(&Target::parse(db)?)?)?;
    Ok(report.stores.values().map(|store| store.entries()).sum())
}

fn main() -> Result<(), Box<dyn Error>> {
    let db = std::env::args().nth(1).ok_or("give a SQLite file or a postgres:// URL")?;
    println!("{} changes indexed", index(&db)?);
    Ok(())
}
