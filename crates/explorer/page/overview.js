// Where the database stands.

/** @import { Chain, Database, Store, Table } from './api.js' */
import { el, facts, grid, href, later, notice } from './dom.js';
import { countUpTo, quote } from './sql.js';
import { grouped, printable, whole } from './values.js';

/** Larger tables are counted one by one, once the page is there. */
const QUICK_COUNT = 10_000;

const text = (/** @type {string | null} */ value) => value && whole({ kind: 'text', text: value });

/** @param {Database} db */
export async function overviewPage(db) {
  const { chain, database, streams } = db.catalog;
  const others = Object.entries(streams).filter(([name]) => !['chain', 'temporal/upkeep'].includes(name));
  const stream = (/** @type {[string, string | null]} */ [name, height]) => text(height ? `${name}, at height ${height}` : name);
  return [
    el('h1', {}, printable(chain?.id ?? 'Overview')),
    db.at && notice(`This page shows the latest state. Tables, rows, search and SQL are as of height ${db.at}.`),
    facts([
      ['Height', chain && text(chain.height)],
      ['Verified', chain && verdict(chain)],
      ['App hash', chain && text(chain.appHash)],
      ['Source', chain && text(chain.source)],
      ['Left out', chain && text(chain.leftOut.join(', '))],
      [chain ? 'Other sources' : 'Sources', others.length > 0 && others.map(stream)],
      ['Database', text(database)],
    ]),
    unread(db),
    el('div', { class: 'columns' },
      el('section', {}, el('h2', {}, 'Tables'), later(tables(db))),
      chain && el('section', {}, el('h2', {}, 'Stores'), stores(chain))),
  ];
}

/** @param {Database} db */
function unread(db) {
  const byReason = Map.groupBy(Object.keys(db.catalog.unread), (name) => db.catalog.unread[name]);
  return [...byReason].map(([reason, names]) => notice(printable(`Not read: ${names.join(', ')}: ${reason}`), 'wary'));
}

/** @param {Chain} chain */
function verdict({ isVerified, isRehashed, isExport }) {
  if (isVerified) return el('span', { class: 'good' }, 'Yes: every entry was hashed up to the app hash');
  if (isExport) return el('span', { class: 'wary' }, 'No: no hash proves a genesis export');
  const why = isRehashed ? 'a snapshot records no hash; index it with --app-hash' : 'a stream cannot be rehashed; see rowcast verify';
  return el('span', { class: 'wary' }, `No: ${why}`);
}

/** @param {Database} db */
async function tables(db) {
  const count = (/** @type {Table} */ { name }) => `select '${name}' as name, (${countUpTo(quote(name), QUICK_COUNT)}) as n`;
  const counts = await db.rows(db.ownTables().map(count).join(' union all '));
  /** @type {Promise<unknown>} */
  let queue = Promise.resolve();
  const exactly = (/** @type {string} */ name) => {
    const counted = queue.then(() => db.rows(`select count(*) as n from ${quote(name)}`));
    queue = counted.catch(() => {});
    return later(counted.then(([{ n }]) => grouped(n?.text ?? '0'), () => `over ${grouped(String(QUICK_COUNT))}`), 'span');
  };
  const rows = db.ownTables().flatMap(({ name, history }) => {
    const n = counts.find((row) => row.name?.text === name)?.n?.text ?? '0';
    const link = el('a', { href: href('table', { name }) }, name);
    return n === '0' ? [] : [[link, n === String(QUICK_COUNT) ? exactly(name) : grouped(n), history && `from ${history.since}`]];
  });
  return rows.length ? grid(['Table', 'Rows', 'History'], rows, [false, true, true]) : notice('Every table is empty.');
}

/** @param {Chain} chain */
function stores(chain) {
  if (!chain.isRehashed && !chain.isExport) return notice('Entries are counted only when a state is read whole, and a stream has followed since.');
  const row = (/** @type {Store} */ store) => {
    const total = Number(store.decoded) + Number(store.skipped) + Number(store.raw);
    const parts = /** @type {const} */ (['decoded', 'skipped', 'raw']).map((kind) => {
      const part = el('span', { class: kind });
      part.style.width = `${(100 * Number(store[kind])) / (total || 1)}%`;
      return part;
    });
    const raw = el('a', { href: href('table', { name: 'raw_entries', filter: `store = ${store.name}` }) }, grouped(store.raw));
    return [printable(store.name), el('div', { class: 'share' }, parts), grouped(store.decoded), grouped(store.skipped), store.raw === '0' ? '0' : raw];
  };
  return [
    grid(['Store', 'Share', 'Decoded', 'Skipped', 'Raw'], chain.stores.map(row), [false, false, true, true, true]),
    el('p', { class: 'quiet' }, 'Blue is decoded, or skipped as a module’s own index or queue. Amber is raw, and needs a layout.'),
  ];
}
