// The frame around the pages, and which page an address means.

import { Database, keepToken } from './api.js';
import { tablePage } from './browser.js';
import { consolePage } from './console.js';
import { changed, el, failure, form, here, href, nodes, notice } from './dom.js';
import { overviewPage } from './overview.js';
import { rowPage } from './row.js';
import { searchPage } from './search.js';
import { quote } from './sql.js';
import { runPage, workflowsPage } from './workflows.js';

/** @type {Record<string, (db: Database, params: URLSearchParams) => Promise<import('./dom.js').Child>>} */
const PAGES = { '': overviewPage, table: tablePage, row: rowPage, search: searchPage, sql: consolePage, workflows: workflowsPage, run: runPage };

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, searchBox] = [find('main'), /** @type {HTMLInputElement} */ (find('#search input'))];
let showing = new AbortController();
let lastPath = '';

async function show() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const { path, params } = here();
  main.ariaBusy = 'true';
  const content = await page(path, params, signal).catch(failure);
  if (signal.aborted) return;

  const focused = document.activeElement;
  const focusedId = focused?.id;
  main.replaceChildren(...nodes([content]));
  main.ariaBusy = 'false';
  document.title = `${main.querySelector('h1')?.textContent ?? 'Error'} · rowcast`;
  if (path !== lastPath || !focused?.closest('#height')) main.scrollTo(0, 0);
  lastPath = path;
  // The keyboard stays where it was, as on a sorting link, if the new page has that too.
  if (!focused?.closest('header')) ((focusedId && document.getElementById(focusedId)) || main.querySelector('textarea') || main).focus({ preventScroll: true });
}

/** @param {string} path @param {URLSearchParams} params @param {AbortSignal} signal */
async function page(path, params, signal) {
  const db = await Database.open(params.get('at'), signal);
  showHeight(db);
  showTables(db).catch(() => {});
  if (!Object.hasOwn(PAGES, path)) throw new Error('There is no such page.');
  const since = db.catalog.chain?.incompleteSince;
  const warning = since && notice(`The chain’s tables are incomplete from height ${since}, as blocks were passed.`, 'wary');
  return [warning, await PAGES[path](db, params)];
}

/** @param {Database} db */
async function showTables(db) {
  const names = db.ownTables().map((table) => table.name);
  const probe = (/** @type {string} */ name) => `select '${name}' as name where exists (select 1 from ${quote(name)})`;
  const found = await db.rows(names.map(probe).join(' union all ')).catch(() => null);
  if (db.signal.aborted) return;
  const filled = found ? names.filter((name) => found.some((row) => row.name?.text === name)) : names;
  const { path, params } = here();
  const link = (/** @type {string} */ text, /** @type {string} */ to, /** @type {Record<string, string>} */ given = {}) => {
    const isCurrent = to === 'table' ? ['table', 'row'].includes(path) && params.get('name') === text : to === path && !given.q;
    return el('a', { href: href(to, given), 'aria-current': isCurrent && 'page' }, text);
  };
  const table = (/** @type {string} */ name) => link(name, 'table', { name });
  const empty = names.filter((name) => !filled.includes(name));
  const unread = Object.keys(db.catalog.unread);
  const isOpen = find('nav').querySelector('details')?.open || empty.includes(params.get('name') ?? '');
  find('nav').replaceChildren(...nodes([
    link('Overview', ''),
    names.includes('temporal_workflows') && link('Workflows', 'workflows'),
    link('SQL', 'sql'),
    el('h2', {}, 'Tables'),
    filled.map(table),
    db.catalog.views.length > 0 && el('h2', {}, 'Views'),
    db.catalog.views.map((name) => link(name, 'sql', { q: `select * from ${name} limit 100` })),
    unread.length > 0 && el('h2', {}, 'Not read'),
    unread.map(table),
    empty.length > 0 && el('details', { open: isOpen }, el('summary', {}, `${empty.length} tables that are empty${db.at ? ' today' : ''}`), empty.map(table)),
  ]));
}

/** @param {Database} db */
function showHeight(db) {
  const histories = db.catalog.tables.flatMap((table) => table.history ?? []);
  const own = db.catalog.tables.find((table) => table.name === here().params.get('name'))?.history;
  const ordered = (own ? [own] : histories).flatMap(({ since, until }) => [BigInt(since), BigInt(until)]).sort((a, b) => (a < b ? -1 : 1));
  const [first, last] = [String(ordered[0] ?? 0), String(ordered.at(-1) ?? 0)];
  const go = (/** @type {string} */ at) => (location.hash = changed({ at: at.trim() || null, after: null, before: null }));
  const focusedId = document.activeElement?.id;
  const box = el('input', { id: 'at', type: 'text', inputmode: 'numeric', placeholder: 'latest', value: db.at ?? '', autocomplete: 'off' });
  const slider = el('input', { id: 'slider', type: 'range', min: first, max: last, value: db.at ?? last, 'aria-label': `Height, from ${first} to ${last}` });
  slider.addEventListener('input', () => (box.value = slider.value));
  slider.addEventListener('change', () => go(slider.value));
  const control = form(() => go(box.value), el('label', { for: 'at', class: 'quiet' }, 'Height'), slider, box, db.at && el('a', { href: changed({ at: null, after: null, before: null }) }, 'Latest'));
  control.className = '';
  find('#height').replaceChildren(...nodes([(first !== last || db.at) && !['workflows', 'run'].includes(here().path) && control]));
  [box, slider].find((input) => input.id === focusedId)?.focus();
}

/** @param {KeyboardEvent} event */
function obey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.activeElement?.matches('input, textarea, select')) return;
  const rows = /** @type {HTMLElement[]} */ ([...main.querySelectorAll('tbody td:first-child a, .steps summary')]);
  const step = (/** @type {number} */ by) => rows[rows.findIndex((row) => row === document.activeElement) + by]?.focus();
  /** @type {Record<string, () => unknown>} */
  const actions = {
    '/': () => searchBox.select(),
    j: () => step(1),
    k: () => step(-1),
    n: () => document.getElementById('next')?.click(),
    p: () => document.getElementById('previous')?.click(),
  };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
find('#theme').addEventListener('click', () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('theme', (dataset.theme = isDark ? 'light' : 'dark'));
});
find('#skip').addEventListener('click', () => main.focus());
find('#search').addEventListener('submit', (event) => {
  event.preventDefault();
  main.focus();
  location.hash = href('search', { q: searchBox.value.trim() });
});
addEventListener('keydown', obey);
await keepToken();
addEventListener('hashchange', show);
show();
