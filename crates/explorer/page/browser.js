// A table's rows, with filters, sorting and pages.

/** @import { Column, Database, Row, Table } from './api.js' */
/** @import { Child } from './dom.js' */
import { named } from './api.js';
import { changed, el, failure, form, grid, href, notice } from './dom.js';
import { OPERATORS, after, columnOf, condition, isNumeric, keyOf, preview, quote, where } from './sql.js';
import { printable, short } from './values.js';

const PAGE_ROWS = 50;
const FIRST_PAGE = { after: null, before: null };

/**
 * @typedef {object} Look
 * @property {Column[]} columns
 * @property {string} [sort] The default, with `-` before it if it descends.
 * @property {(key: string[]) => string} linkTo
 * @property {(row: Row, column: Column) => Child} [cell]
 */

/** @param {Database} db @param {URLSearchParams} params */
export async function tablePage(db, params) {
  const table = db.table(params.get('name'));
  const { name, history } = table;
  const at = db.heightOf(table);
  const linkTo = (/** @type {string[]} */ key) => (name === 'temporal_workflows' ? href('run', { key }) : href('row', { name, key }));
  return [
    el('h1', {}, name),
    el('div', { class: 'quiet' }, at ? `As of height ${at}. ` : '', history && el('a', { href: href('table', { name: `${name}_history`, at: null }) }, `Every version from height ${history.since}`)),
    await browser(db, params, table, { columns: table.columns, linkTo }),
  ];
}

/** @param {Database} db @param {URLSearchParams} params @param {Table} table @param {Look} look */
export async function browser(db, params, table, look) {
  return [filters(table, params.getAll('filter')), await page(db, params, table, look).catch(failure)];
}

/** @param {Table} table @param {string[]} active */
function filters(table, active) {
  const choice = (/** @type {string} */ label, /** @type {string[]} */ names) => el('select', { 'aria-label': label }, names.map((name) => el('option', {}, name)));
  const [column, operator] = [choice('Column', table.columns.map(({ name }) => name)), choice('Operator', OPERATORS)];
  const value = el('input', { id: 'filter', 'aria-label': 'Value', placeholder: 'value', size: '28', spellcheck: 'false', autocomplete: 'off' });
  const add = () => {
    const filter = `${column.value} ${operator.value}${operator.value.startsWith('is') ? '' : ` ${value.value}`}`;
    location.hash = changed({ filter: [...new Set([...active, filter])], ...FIRST_PAGE });
  };
  const chip = (/** @type {string} */ filter) => {
    const without = changed({ filter: active.filter((other) => other !== filter), ...FIRST_PAGE });
    return el('span', { class: 'chip value' }, printable(filter), ' ', el('a', { href: without, 'aria-label': `Remove the filter ${filter}` }, '✕'));
  };
  return form(add, column, operator, value, el('button', {}, 'Filter'), active.map(chip));
}

/** @param {Database} db @param {URLSearchParams} params @param {Table} table @param {Look} look */
async function page(db, params, table, look) {
  const sort = params.get('sort') ?? look.sort ?? table.columns[0].name;
  const sorted = columnOf(table, sort.replace(/^-/, ''));
  const order = [...new Set([sorted, ...keyOf(table)])];
  const orderBy = (/** @type {boolean} */ descends) => `\norder by ${order.map(({ name }) => `t.${quote(name)}${descends ? ' desc' : ''}`).join(', ')}`;
  const conditions = params.getAll('filter').map((filter) => condition(db, table, filter));

  // The page before is the page after, in the opposite order.
  const [goesBack, from] = [params.has('before'), params.get('before') ?? params.get('after')];
  const descends = sort.startsWith('-') !== goesBack;
  const ranges = from ? after(db, table, order, position(from, order.length), descends) : ['true'];
  const fetched = [...new Set([...order, ...look.columns])].map((column) => (order.includes(column) ? quote(column.name) : preview(column)));
  const source = `${quote(table.name)} as t`;
  /** @type {Row[]} */
  const found = [];
  let hasMore = false;
  for (const range of ranges) {
    const sql = `select ${fetched.join(', ')} from ${source}${where([...conditions, range])}${orderBy(descends)} limit ${PAGE_ROWS + 1}`;
    const answer = await db.answer(sql, db.heightOf(table));
    found.push(...named(answer));
    hasMore = found.length > PAGE_ROWS || answer.isCut;
    if (hasMore) break;
  }
  const rows = found.slice(0, PAGE_ROWS);
  if (goesBack) rows.reverse();

  const pageLink = (/** @type {string} */ text, /** @type {string} */ side, /** @type {Row | undefined} */ row) => {
    const cursor = JSON.stringify(order.map(({ name }) => row?.[name]?.text ?? null));
    return row && el('a', { id: text.toLowerCase(), class: 'button', href: changed({ ...FIRST_PAGE, [side]: cursor }) }, text);
  };
  const links = el('div', { class: 'bar' },
    from && el('a', { class: 'button', href: changed(FIRST_PAGE) }, 'First'),
    (goesBack ? hasMore : from) && pageLink('Previous', 'before', rows[0]),
    (goesBack || hasMore) && pageLink('Next', 'after', rows.at(-1)),
    el('a', { href: href('sql', { q: `select * from ${source}${where(conditions)}${orderBy(sort.startsWith('-'))}`, at: db.heightOf(table) }) }, 'Open as SQL, or download'));
  if (!rows.length) return [notice(conditions.length || from ? 'No row matches. Upper and lower case differ.' : 'This table has no rows.'), links];

  const heading = (/** @type {Column} */ { name, type }) => {
    const [arrow, next] = sort === name ? [' ↑', `-${name}`] : sort === `-${name}` ? [' ↓', name] : ['', isNumeric({ name, type }) ? `-${name}` : name];
    return type === 'json' ? name : el('a', { id: `sort-${name}`, href: changed({ sort: next, ...FIRST_PAGE }), title: `Sort by this ${type}` }, name + arrow);
  };
  const cells = (/** @type {Row} */ row) => {
    const [first, ...rest] = look.columns.map((column) => look.cell?.(row, column) ?? short(row[column.name]));
    const key = keyOf(table).map(({ name }) => row[name]?.text ?? '');
    return [el('a', { href: look.linkTo(key) }, row[look.columns[0].name]?.text === '' ? '(empty)' : first), ...rest];
  };
  return [grid(look.columns.map(heading), rows.map(cells), look.columns.map(isNumeric)), links];
}

/** @param {string} cursor @param {number} length @returns {(string | null)[]} */
function position(cursor, length) {
  try {
    const values = JSON.parse(cursor);
    if (values.length === length && values.every((/** @type {unknown} */ value) => value === null || typeof value === 'string')) return values;
  } catch {
    // It is refused below, like any other.
  }
  throw new Error('The link names no page of this table.');
}
