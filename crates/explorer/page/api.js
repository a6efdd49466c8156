// The calls to the server, and what they return.

/**
 * @typedef {{ kind: 'bool' | 'number' | 'bytes' | 'json' | 'text', text: string } | null} Cell
 * @typedef {{ columns: string[], rows: Cell[][], isCut: boolean }} Answer
 * @typedef {Record<string, Cell>} Row
 * @typedef {{ name: string, type: string }} Column
 * @typedef {{ isOfChain: boolean, since: string, until: string, holes: string[][] }} History
 * @typedef {{ name: string, columns: Column[], keyLength: number, onlyGrows: boolean, history: History | null }} Table
 * @typedef {{ name: string, decoded: string, skipped: string, raw: string }} Store
 * @typedef {object} Chain
 * @property {string | null} id
 * @property {string} source
 * @property {string} height
 * @property {string | null} appHash
 * @property {boolean} isVerified
 * @property {boolean} isRehashed
 * @property {boolean} isExport
 * @property {string | null} incompleteSince
 * @property {string[]} leftOut
 * @property {Store[]} stores
 * @typedef {object} Catalog
 * @property {string} database
 * @property {boolean} isPostgres
 * @property {string} timeLimit
 * @property {Chain | null} chain
 * @property {Record<string, string | null>} streams
 * @property {Table[]} tables
 * @property {Record<string, string>} unread Why each table that is not among `tables` could not be read.
 * @property {string[]} views
 */

/** The database, as one showing of a page sees it. Its calls end when the user goes on to another. */
export class Database {
  /** @param {Catalog} catalog @param {string | null} at @param {AbortSignal} signal */
  constructor(catalog, at, signal) {
    this.catalog = catalog;
    this.at = at;
    this.signal = signal;
  }

  /** @param {string | null} at @param {AbortSignal} signal */
  static async open(at, signal) {
    return new Database(await (await call('catalog', { signal })).json(), at, signal);
  }

  /** @param {string | null} name */
  table(name) {
    const table = this.catalog.tables.find((table) => table.name === name);
    if (name && Object.hasOwn(this.catalog.unread, name)) throw new Error(`${name} was not read: ${this.catalog.unread[name]}`);
    if (this.catalog.views.includes(name ?? '')) throw new Error(`${name} is a view. Open it from the list of views, as SQL.`);
    if (!table) throw new Error(`This database has no table ${name}.`);
    return table;
  }

  /** Without the histories of others. */
  ownTables() {
    const histories = this.catalog.tables.filter((table) => table.history).map((table) => `${table.name}_history`);
    return this.catalog.tables.filter((table) => !histories.includes(table.name));
  }

  /** The chosen height, for a table that has heights. @param {Table} table */
  heightOf(table) {
    return table.name.startsWith('temporal_') || !this.ownTables().includes(table) ? null : this.at;
  }

  /** @param {string} sql @param {string | null} at @returns {Promise<Answer>} */
  async answer(sql, at = null) {
    return (await this.#post('rows', sql, at)).json();
  }

  /** @param {string} sql @param {string | null} at @returns {Promise<Row[]>} */
  async rows(sql, at = null) {
    return named(await this.answer(sql, at));
  }

  /** @param {string} sql @param {string | null} at */
  async csv(sql, at) {
    return (await this.#post('csv', sql, at)).blob();
  }

  /** @param {string} route @param {string} sql @param {string | null} at */
  #post(route, sql, at) {
    return call(route, { method: 'POST', body: JSON.stringify({ sql, at }), signal: this.signal });
  }
}

/** @param {Answer} answer @returns {Row[]} */
export function named({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map((name, column) => [name, row[column]])));
}

/**
 * Moves the link's token out of the address, which users share, into storage that other tabs can read.
 * Unlike a cookie, that storage is kept apart for each port. Any site can send a link, so a token that
 * the server refuses does not replace the stored one.
 */
export async function keepToken() {
  const token = new URLSearchParams(location.search).get('token');
  if (token === null) return;
  history.replaceState(null, '', location.pathname + location.hash);
  const response = await fetch('api/token', { headers: { 'Rowcast-Token': token } }).catch(() => null);
  if (response?.ok) localStorage.setItem('token', token);
}

/** @param {string} route @param {RequestInit} options */
async function call(route, options) {
  const token = localStorage.getItem('token');
  const headers = new Headers(token ? { 'Rowcast-Token': token } : {});
  const response = await fetch(`api/${route}`, { ...options, headers }).catch(() => {
    throw new Error('rowcast does not answer. Is `rowcast explore` still running?');
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}
