//! Declares a table, writes encrypted rows, rotates the key midway, and queries the rows in SQL.
//!
//!     cargo run -p rowcast-orm --example ledger

use std::error::Error;

use rowcast_engine::Engine;
use rowcast_orm::{Database, OrmSource, RedbStore, Schema};
use rowcast_payload::{Codecs, Key, Keyring};
use rowcast_sql::{Answer, Cell, Reader, Target, Writer};

const PROTO: &str = r#"
    syntax = "proto3";
    package ledger;
    message Payment {
        option (cosmos.orm.v1.table) = {
            id: 1
            primary_key: { fields: "id", auto_increment: true }
            index: { id: 1, fields: "payer" }
        };
        uint64 id = 1;
        string payer = 2;
        string amount = 3;
    }
"#;

/// What prost generates from that.
#[derive(Clone, prost::Message)]
struct Payment {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    payer: String,
    #[prost(string, tag = "3")]
    amount: String,
}

fn totals() -> Result<Vec<Vec<Cell>>, Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("ledger.redb");
    let schema = Schema::from_proto("ledger", PROTO).file(1, "ledger.proto");
    let schema = schema.column("amount", "decimal").build()?;
    let payments = schema.table::<Payment, u64>("ledger.Payment")?;

    let mut keyring = Keyring::single("2026-06", Key::generate()?);
    let codecs = Codecs::new().encrypt(keyring.clone());
    let database = Database::open_with_codecs(RedbStore::open(&file)?, &schema, codecs)?;
    let pay = |payer: &str, amount: &str| {
        let (mut transaction, payer, amount) = (database.begin()?, payer.into(), amount.into());
        payments.insert(&mut transaction, &Payment { id: 0, payer, amount })?;
        transaction.commit()
    };
    pay("ada", "0.1")?;
    pay("bob", "90071992547409.93")?;

    // New rows get the new key at once, and old ones as the migration reaches them.
    let new_key = Key::generate()?;
    keyring.insert("2026-12", new_key.clone());
    keyring.activate("2026-12")?;
    database.set_codecs(Codecs::new().encrypt(keyring))?;
    pay("ada", "0.2")?;
    while !database.migrate(1000)?.is_done {}

    // What `rowcast index ledger.redb --keyring ...` does. The old key is no longer needed.
    let codecs = Codecs::new().decrypt(Keyring::single("2026-12", new_key));
    let sql = Target::parse(&folder.path().join("ledger.db").to_string_lossy())?;
    Engine::new().run(&mut OrmSource::open(&file)?.codecs(codecs), &mut Writer::open(&sql)?)?;

    let mut answer = Answer::default();
    let query = "select payer, sum(amount) from ledger_payments group by payer order by payer";
    Reader::open(&sql)?.query(query, &mut answer)?;
    Ok(answer.rows)
}

fn main() -> Result<(), Box<dyn Error>> {
    totals()?.iter().for_each(|row| println!("{row:?}"));
    Ok(())
}

#[test]
fn the_totals_are_exact() {
    let total = |payer: &str, sum: &str| [Cell::Text(payer.into()), Cell::Number(sum.into())];
    assert_eq!(totals().unwrap(), [total("ada", "0.3"), total("bob", "90071992547409.93")]);
}
