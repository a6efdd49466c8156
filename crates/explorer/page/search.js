// The rows of every table that have an address, or any other text, in a column.

/** @import { Database, Table } from './api.js' */
import { el, grid, href, later, nodes, notice } from './dom.js';
import { countUpTo, isNumeric, keyOf, preview, quote, string } from './sql.js';
import { grouped, printable, short } from './values.js';

const MOST_COUNTED = 1000;
const SHOWN = 5;
/** Tables that are searched in one query. */
const AT_ONCE = 8;

/** @param {Database} db @param {URLSearchParams} params */
export async function searchPage(db, params) {
  const wanted = params.get('q') ?? '';
  if (!wanted) return [el('h1', {}, 'Search'), notice('Type an address, a denom or a workflow id in the box above.')];
  // A height that no table has is one error, and not one for each.
  if (db.at) await db.rows('select 1', db.at);
  const results = el('div');
  return [el('h1', {}, printable(wanted)), db.at && el('div', { class: 'quiet' }, `As of height ${db.at}.`), later(search(db, wanted, results)), results];
}

/** Fills `results` as it goes, and then says how it went. @param {Database} db @param {string} wanted @param {HTMLElement} results */
async function search(db, wanted, results) {
  const texts = (/** @type {Table} */ table) => table.columns.filter(({ type }) => type === 'text');
  const probe = (/** @type {Table} */ table) => texts(table).map(({ name }) =>
    `select '${table.name}' as "table", '${name}' as "column", (${countUpTo(`${quote(table.name)} where ${quote(name)} = ${string(wanted)}`, MOST_COUNTED)}) as n`);
  /** @type {string[]} */
  const failures = [];
  /** One table that cannot be read does not hide the others. @param {Table[]} tables @returns {Promise<void>} */
  const look = async (tables) => {
    try {
      for (const { table, column, n } of await db.rows(tables.flatMap(probe).join(' union all '), db.heightOf(tables[0]))) {
        if (table && column && n && n.text !== '0') results.append(...nodes(matches(db, db.table(table.text), column.text, wanted, n.text)));
      }
    } catch (error) {
      if (db.signal.aborted) throw error;
      if (tables.length === 1) failures.push(`${tables[0].name}: ${error instanceof Error ? error.message : error}`);
      else for (const table of tables) await look([table]);
    }
  };
  for (const tables of Map.groupBy(db.ownTables().filter((table) => texts(table).length), (table) => db.heightOf(table)).values()) {
    for (let start = 0; start < tables.length; start += AT_ONCE) await look(tables.slice(start, start + AT_ONCE));
  }
  const scope = 'Whole values of text columns are compared, and case matters; JSON is not searched.';
  const unread = Object.keys(db.catalog.unread);
  return [
    unread.length > 0 && notice(`These tables were not read, and so not searched: ${unread.join(', ')}.`, 'wary'),
    failures.length > 0 && notice(`${failures.length} of the tables could not be searched.`, 'bad'),
    failures.length > 0 && el('details', {}, el('summary', {}, 'Why'), notice(failures.join('\n'))),
    results.hasChildNodes() || failures.length ? el('p', { class: 'quiet' }, scope) : notice(`Nothing was found. ${scope}`),
  ];
}

/** @param {Database} db @param {Table} table @param {string} column @param {string} wanted @param {string} count */
function matches(db, table, column, wanted, count) {
  const { name, columns } = table;
  const fetched = columns.map((it) => (keyOf(table).includes(it) ? quote(it.name) : preview(it)));
  const sample = db.rows(`select ${fetched.join(', ')} from ${quote(name)} where ${quote(column)} = ${string(wanted)} limit ${SHOWN}`, db.heightOf(table));
  const shown = sample.then((rows) => grid(columns.map((it) => it.name), rows.map((row) => {
    const [[first, ...rest], key] = [columns.map((it) => short(row[it.name])), keyOf(table).map((it) => row[it.name]?.text ?? '')];
    return [el('a', { href: name === 'temporal_workflows' ? href('run', { key }) : href('row', { name, key }) }, first), ...rest];
  }), columns.map(isNumeric)));
  const amount = count === '1' ? '1 row' : `${grouped(count)}${count === String(MOST_COUNTED) ? ' or more' : ''} rows`;
  return [el('h2', {}, el('a', { href: href('table', { name, filter: `${column} = ${wanted}` }) }, name), el('span', { class: 'quiet' }, ` · ${amount} by ${column}`)), later(shown)];
}
