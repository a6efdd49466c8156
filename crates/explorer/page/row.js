// One row, and how it came to be.

/** @import { Database, History, Row, Table } from './api.js' */
import { named } from './api.js';
import { chart } from './chart.js';
import { changed, el, facts, failure, grid, href, notice } from './dom.js';
import { hasKey, isNumeric, keyOf, literal, quote } from './sql.js';
import { difference, leaves, short, whole } from './values.js';

const VERSIONS = 200;

/** @param {Database} db @param {URLSearchParams} params */
export async function rowPage(db, params) {
  const [table, key] = [db.table(params.get('name')), params.getAll('key')];
  const [isRow, at] = [hasKey(db, table, key), db.heightOf(table)];
  const current = db.rows(`select * from ${quote(table.name)} where ${isRow}`, at).then(([row]) => {
    if (row) return facts(table.columns.map(({ name }) => [name, whole(row[name])]));
    return [facts(keyOf(table).map(({ name }, position) => [name, whole({ kind: 'text', text: key[position] })])), notice('There is no such row at this height.')];
  });
  const hasHeights = !table.onlyGrows && !table.name.startsWith('temporal_');
  const past = table.history
    ? versions(db, table, table.history, isRow, params.get('before'))
    : Promise.resolve(hasHeights && notice('This table keeps no history. Index with --history to see how its rows change.'));
  return [
    el('h1', {}, el('a', { href: href('table', { name: table.name }) }, table.name)),
    at && el('div', { class: 'quiet' }, `As of height ${at}.`),
    await Promise.all([current, past].map((part) => part.catch(failure))),
  ];
}

/** @param {Database} db @param {Table} table @param {History} history @param {string} isRow @param {string | null} given */
async function versions(db, table, history, isRow, given) {
  const source = quote(`${table.name}_history`);
  const height = (/** @type {string} */ text) => literal(db, { name: 'A height', type: 'int64' }, text);
  // At a height, the list ends with the version of that height.
  const [next] = db.at && !given ? await db.rows(`select min(_from) as height from ${source} where ${isRow} and _from > ${height(db.at)}`) : [];
  const before = given ?? next?.height?.text;
  const time = (/** @type {string} */ end) => (history.isOfChain ? `, (select b.time from blocks as b where b.height = v.${end}) as "${end} time"` : '');
  const bound = before ? ` and _from < ${height(before)}` : '';
  const answer = await db.answer(`select v.*${time('_from')}${time('_to')} from ${source} as v where ${isRow}${bound} order by _from desc limit ${VERSIONS + 1}`);
  // The one beyond those shown tells what the oldest of them changed.
  const all = named(answer);
  const hasMore = all.length > VERSIONS || (answer.isCut && all.length > 1);
  const shown = hasMore ? all.slice(0, -1) : all;
  const newest = before && el('a', { class: 'button', href: changed({ before: null, at: null }) }, 'Newest');
  const older = hasMore && el('a', { id: 'next', class: 'button', href: changed({ before: shown.at(-1)?._from?.text }) }, 'Older');
  if (!shown.length) return [notice(`This row has no version from height ${history.since}${before ? ` until ${before}` : ' on'}.`), newest];

  const values = table.columns.slice(table.keyLength);
  const hasTimes = all.some((version) => version['_from time']);
  const line = (/** @type {Row} */ version, /** @type {string} */ end, /** @type {import('./dom.js').Child} */ what) => [
    el('a', { href: changed({ at: version[end]?.text, before: null }) }, short(version[end])),
    ...(hasTimes ? [version[`${end} time`] && short(version[`${end} time`])] : []),
    what,
  ];
  const lines = shown.flatMap((version, position) => {
    const nextFrom = position > 0 ? all[position - 1]._from?.text : before;
    const previous = all[position + 1]?._to?.text === version._from?.text ? all[position + 1] : null;
    const origin = version._from?.text === history.since ? 'As the history begins' : 'Created';
    return [
      ...(version._to && version._to.text !== nextFrom ? [line(version, '_to', el('span', { class: 'bad' }, 'Deleted'))] : []),
      line(version, '_from', [!previous && el('div', { class: 'good' }, origin), changes(values.map(({ name }) => name), previous, version)]),
    ];
  });
  const varies = (/** @type {string} */ name) => new Set(shown.map((version) => version[name]?.text)).size > 1;
  const plotted = values.filter((column) => isNumeric(column) && varies(column.name));
  return [
    el('h2', {}, 'History'),
    (newest || older) && el('div', { class: 'bar' }, el('span', { class: 'quiet' }, `These are ${shown.length} of its versions.`), newest, older),
    history.holes.map(([first, last]) => notice(`Heights ${first} to ${last} were not seen. What changed in them shows at the next height.`, 'wary')),
    plotted.map(({ name }) => chart(name, shown.toReversed(), history.until)),
    grid(['Height', ...(hasTimes ? ['Time'] : []), 'What changed'], lines),
  ];
}

/** @param {string[]} names @param {Row | null} previous @param {Row} version */
function changes(names, previous, version) {
  const all = (/** @type {Row | null} */ row) => new Map(row ? names.flatMap((name) => [...leaves(name, row[name])]) : []);
  const [old, now] = [all(previous), all(version)];
  const paths = [...new Set([...now.keys(), ...old.keys()])].filter((path) => old.get(path)?.text !== now.get(path)?.text);
  const line = (/** @type {string} */ path) => {
    const [from, to] = [old.get(path) ?? null, now.get(path) ?? null];
    const delta = from?.kind === 'number' && to?.kind === 'number' && difference(from.text, to.text);
    return [
      el('span', { class: 'quiet' }, short({ kind: 'text', text: path })),
      el('span', {}, previous && [el('del', {}, short(from)), ' → '], el('ins', {}, short(to)), delta && el('span', { class: `value ${delta.startsWith('-') ? 'bad' : 'good'}` }, ` (${delta})`)),
    ];
  };
  return el('div', { class: 'changes' }, paths.slice(0, 40).map(line), paths.length > 40 && `and ${paths.length - 40} more`);
}
