// Any read-only query.

/** @import { Database } from './api.js' */
/** @import { Child } from './dom.js' */
import { changed, el, failure, form, nodes, notice } from './dom.js';
import { answerGrid, grouped } from './values.js';

/** A link fills the box but does not run it, as anyone may have written it. @param {Database} db @param {URLSearchParams} params */
export async function consolePage(db, params) {
  const example = db.catalog.chain ? 'select * from bank_supply' : `select * from ${db.ownTables().at(-1)?.name} limit 100`;
  const box = el('textarea', { 'aria-label': 'Query', spellcheck: 'false', autocapitalize: 'off' }, params.get('q') ?? example);
  const result = el('div', {}, el('p', { class: 'quiet' }, 'Press Run, or Ctrl+Enter.'));
  let latest = 0;
  const attempt = async (/** @type {() => Promise<Child>} */ work) => {
    const own = ++latest;
    result.replaceChildren(notice('Running…'));
    const content = await work().catch(failure);
    if (own === latest) result.replaceChildren(...nodes([content]));
  };
  const run = () => attempt(async () => {
    const started = performance.now();
    const answer = await db.answer(box.value, db.at);
    const count = answer.rows.length === 1 ? '1 row' : `${grouped(String(answer.rows.length))} rows`;
    const summary = `${count} in ${((performance.now() - started) / 1000).toFixed(2)} s.`;
    return [answer.isCut ? notice(`These are only the first ${count}. The download has all.`, 'wary') : el('p', { class: 'quiet', role: 'status' }, summary), answerGrid(answer)];
  });
  const download = () => attempt(async () => {
    const file = URL.createObjectURL(await db.csv(box.value, db.at));
    el('a', { href: file, download: 'rowcast.csv' }).click();
    setTimeout(() => URL.revokeObjectURL(file), 60_000);
    return notice('The rows are in rowcast.csv.');
  });
  box.addEventListener('input', () => history.replaceState(null, '', changed({ q: box.value })));
  box.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) run();
  });
  const rules = `${db.catalog.isPostgres ? 'PostgreSQL' : 'SQLite'}, read-only, for at most ${db.catalog.timeLimit} s${db.at ? `, as of height ${db.at}` : ''}. Amounts are exact.`;
  return [
    el('h1', {}, 'SQL'),
    el('p', { class: 'quiet' }, rules),
    box,
    form(run, el('button', { class: 'primary' }, 'Run'), el('button', { type: 'button', click: download }, 'Download CSV')),
    result,
  ];
}
