//! After any sequence of operations the store, a plain model and the SQL tables agree.

use std::collections::BTreeMap;
use std::fmt::Debug;

use rowcast_orm::{Database, Error, MemoryStore, RedbStore, Scan, Transaction, View};
use rowcast_payload::{Codecs, Compression, Key, Keyring};
use rowcast_testkit::{Random, TestDb};

use crate::shop::{Balance, Item, Params, Shop, entries, index, item, query};

#[derive(Clone, Default)]
struct Model {
    items: BTreeMap<u64, Item>,
    last_id: u64,
    balances: BTreeMap<(String, i64), Balance>,
    params: Option<Params>,
}

fn word(random: &mut Random) -> String {
    ["", "a", "ab", "abc", "b", "c", "é", "zz"][random.below(8) as usize].to_owned()
}

fn amount(random: &mut Random) -> u64 {
    [0, 1, 16384, u64::MAX][random.below(4) as usize]
}

fn kind(error: Error) -> String {
    format!("{error:?}").split(' ').next().unwrap().to_owned()
}

impl Model {
    fn write_item(&mut self, verb: u64, mut item: Item) -> Result<Item, String> {
        match (verb, item.id) {
            (0, 1..) => return Err("IdAlreadySet".into()),
            (0 | 2, 0) => item.id = self.last_id + 1,
            _ if !self.items.contains_key(&item.id) => return Err("NotFound".into()),
            _ => {}
        }
        if self.items.values().any(|other| other.sku == item.sku && other.id != item.id) {
            return Err("NotUnique".into());
        }
        self.last_id = self.last_id.max(item.id);
        self.items.insert(item.id, item.clone());
        Ok(item)
    }

    /// One operation on both.
    fn step(&mut self, shop: &Shop, tx: &mut Transaction<'_>, random: &mut Random) {
        let id = self.last_id.saturating_sub(random.below(8)) * random.below(3).min(1);
        let new = item(id, &word(random), &word(random), amount(random));
        let key = (word(random), random.below(3) as i64 - 1);
        let balance = Balance { owner: key.0.clone(), slot: key.1, amount: amount(random) };
        let (verb, had_balance) = (random.below(11), self.balances.contains_key(&key));
        match verb {
            0 => assert_eq!(shop.items.insert(tx, &new).map_err(kind), self.write_item(0, new)),
            1 => assert_eq!(shop.items.update(tx, &new).map_err(kind), self.write_item(1, new)),
            2 => assert_eq!(shop.items.save(tx, &new).map_err(kind), self.write_item(2, new)),
            3 => {
                let old = self.items.get(&id).cloned().unwrap_or_default();
                let sku = if new.sku.is_empty() { &old.sku } else { &new.sku };
                let merged = item(id, sku, "", if new.stock == 0 { old.stock } else { new.stock });
                let patched = shop.items.patch(tx, &new, &["shelf"]).map_err(kind);
                assert_eq!(patched, self.write_item(2, merged));
            }
            4 => assert_eq!(shop.items.delete(tx, id).unwrap(), self.items.remove(&id).is_some()),
            5..=7 => {
                let (result, refusal) = match verb {
                    5 => {
                        (shop.balances.insert(tx, &balance), had_balance.then_some("AlreadyExists"))
                    }
                    6 => (shop.balances.update(tx, &balance), (!had_balance).then_some("NotFound")),
                    _ => (shop.balances.save(tx, &balance), None),
                };
                assert_eq!(result.err().map(kind).as_deref(), refusal);
                self.balances.extend(refusal.is_none().then_some((key, balance)));
            }
            8 => {
                self.balances.remove(&key);
                assert_eq!(shop.balances.delete(tx, key).unwrap(), had_balance);
            }
            9 => {
                let params = Params { motto: word(random), fee: random.below(2) as u32 };
                shop.params.save(tx, self.params.insert(params)).unwrap();
            }
            _ => assert_eq!(shop.params.delete(tx).unwrap(), self.params.take().is_some()),
        }
    }

    fn check_store(&self, shop: &Shop, view: &View<'_>, random: &mut Random) {
        let (low, high, stock) = (word(random), word(random), amount(random));
        let size = 1 + random.below(4) as usize;
        let mut items: Vec<&Item> = self.items.values().collect();
        check_scan(|| shop.items.scan(), view, size, items.iter().copied());
        items.sort_by_key(|item| (&item.shelf, item.stock, item.id));
        let stocked = items.iter().copied().filter(|item| item.shelf == low && item.stock >= stock);
        check_scan(|| shop.by_shelf.scan().prefix(&low).from((&low, stock)), view, size, stocked);
        items.sort_by_key(|item| &item.sku);
        let between = items.iter().copied().filter(|item| item.sku >= low && item.sku < high);
        check_scan(|| shop.by_sku.scan().from(&low).below(&high), view, size, between);
        let named = items.iter().copied().filter(|item| item.sku == low);
        assert_eq!(shop.by_sku.get(view, &low).unwrap().as_ref(), named.clone().next());
        check_scan(|| shop.by_sku.scan().prefix(&low), view, size, named);
        let after = self.balances.values().filter(|it| (&it.owner, it.slot) > (&low, 0));
        let after = after.filter(|balance| balance.owner <= high);
        check_scan(|| shop.balances.scan().above((&low, 0)).through(&high), view, size, after);
        assert_eq!(shop.params.get(view).unwrap(), self.params);

        // No entry is left over.
        let others = usize::from(self.last_id > 0) + usize::from(self.params.is_some());
        assert_eq!(entries(view).len(), 3 * self.items.len() + self.balances.len() + others);
    }

    fn check_sql(&self, db: &TestDb) {
        let items =
            self.items.values().map(|i| format!("{}|{}|{}|{}", i.id, i.sku, i.shelf, i.stock));
        let balances =
            self.balances.values().map(|b| format!("{}|{}|{}", b.owner, b.slot, b.amount));
        let params = self.params.iter().map(|it| format!("{}|{}", it.motto, it.fee));
        let counter = (self.last_id > 0).then(|| format!("shop_items|{}", self.last_id));
        let tables: [(&str, Vec<String>); 5] = [
            ("id, sku, shelf, stock from shop_items order by id", items.collect()),
            ("owner, slot, amount from shop_balances order by owner, slot", balances.collect()),
            ("motto, fee from shop_params", params.collect()),
            ("table_name, last_id from shop_sequences", counter.into_iter().collect()),
            ("reason from raw_entries", Vec::new()),
        ];
        for (sql, expected) in tables {
            assert_eq!(query(db, &format!("select {sql}")), expected);
        }
    }
}

/// Whole and in pages, in both directions.
fn check_scan<'m, M: prost::Message + Default + Clone + PartialEq + Debug + 'm, K>(
    scan: impl Fn() -> Scan<M, K>,
    view: &View<'_>,
    size: usize,
    expected: impl Iterator<Item = &'m M>,
) {
    let mut expected: Vec<M> = expected.cloned().collect();
    for scan in [scan(), scan().reverse()] {
        assert_eq!(scan.rows(view).unwrap().map(Result::unwrap).collect::<Vec<_>>(), expected);
        let mut pages = vec![scan.page(view, size, None).unwrap()];
        while let Some(cursor) = pages.last().unwrap().next.as_ref() {
            pages.push(scan.page(view, size, Some(&cursor.to_string().parse().unwrap())).unwrap());
        }
        assert_eq!(pages.len(), expected.len().div_ceil(size).max(1));
        assert_eq!(pages.into_iter().flat_map(|page| page.rows).collect::<Vec<_>>(), expected);
        expected.reverse();
    }
}

fn play(seed: u64, db: &TestDb) {
    let (shop, folder, mut random) = (Shop::new(), tempfile::tempdir().unwrap(), Random(seed));
    let database = match seed % 2 {
        0 => Database::open(MemoryStore::new(), &shop.schema),
        _ => Database::open(RedbStore::open(folder.path().join("shop")).unwrap(), &shop.schema),
    };
    let (database, mut model, mut keyring) = (database.unwrap(), Model::default(), Keyring::new());
    (0..3).for_each(|id| keyring.insert(id.to_string(), Key::generate().unwrap()));
    let mut log = database.source().unwrap().codecs(Codecs::new().decrypt(keyring.clone()));
    for round in 0..100 {
        let (mut transaction, mut draft) = (database.begin().unwrap(), model.clone());
        for _ in 0..random.below(8) {
            draft.step(&shop, &mut transaction, &mut random);
        }
        draft.check_store(&shop, &transaction, &mut random);
        if random.below(5) > 0 {
            transaction.commit().unwrap();
            model = draft;
        } else {
            drop(transaction);
        }
        match random.below(20) {
            0 => {
                keyring.activate(&random.below(3).to_string()).unwrap();
                let codecs = Codecs::new().compress(Compression::Gzip).encrypt(keyring.clone());
                database.set_codecs(codecs).unwrap();
            }
            1..4 => drop(database.migrate(3).unwrap()),
            _ => {}
        }
        model.check_store(&shop, &database.view().unwrap(), &mut random);
        if round % 20 == 19 {
            let reached = index(&mut log, db).unwrap().checkpoint.unwrap().height.unwrap();
            model.check_sql(db);
            database.trim_log(reached).unwrap();
        }
    }
}

#[test]
fn the_store_the_model_and_sqlite_agree() {
    (0..16).for_each(|seed| play(seed, &TestDb::sqlite()));
}

#[test]
fn the_store_the_model_and_postgres_agree() {
    (16..20)
        .filter_map(|seed| Some((seed, TestDb::postgres()?)))
        .for_each(|(seed, db)| play(seed, &db));
}
