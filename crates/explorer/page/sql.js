// SQL from a page's address. Anyone can write a link, so names come from the catalog and values are quoted.

/** @import { Column, Database, Table } from './api.js' */

const NUMBER = /^-?\d+(\.\d+)?(e-?\d+)?$/;
/** Of a large value, a list fetches so much. */
const PREVIEW = 200;

export const OPERATORS = ['=', '<>', '<', '<=', '>', '>=', 'contains', 'is null', 'is not null'];

/** @param {string} name */
export const quote = (name) => `"${name.replaceAll('"', '""')}"`;

/** @param {string} text */
export const string = (text) => `'${text.replaceAll("'", "''")}'`;

/** @param {Column} column */
export const isNumeric = ({ type }) => ['int32', 'int64', 'uint64', 'float', 'decimal'].includes(type);

/** @param {Table} table */
export const keyOf = (table) => table.columns.slice(0, table.keyLength);

/** @param {Table} table @param {string} name */
export function columnOf(table, name) {
  const column = table.columns.find((column) => column.name === name);
  if (!column) throw new Error(`${table.name} has no column ${name}.`);
  return column;
}

/** @param {Database} db @param {Column} column @param {string} text */
export function literal(db, column, text) {
  const checked = (/** @type {RegExp} */ pattern, /** @type {string} */ what) => {
    const value = text.trim().toLowerCase();
    if (!pattern.test(value)) throw new Error(`${column.name} holds ${what}, and “${text}” is not one.`);
    return value;
  };
  if (isNumeric(column)) return checked(NUMBER, 'a number, such as 1000 or 0.5');
  if (column.type === 'bool') return checked(/^(true|false)$/, 'a truth value, true or false');
  if (column.type !== 'bytes') return string(text);
  const hex = checked(/^([0-9a-f]{2})*$/, 'a string of bytes in hex');
  return db.catalog.isPostgres ? `decode('${hex}', 'hex')` : `x'${hex}'`;
}

/** A filter is written `column operator value`. @param {Database} db @param {Table} table @param {string} filter */
export function condition(db, table, filter) {
  const [, name, operator, value = ''] = new RegExp(`^(\\w+) (${OPERATORS.join('|')})(?: (.*))?$`, 's').exec(filter) ?? [];
  if (!name) throw new Error(`“${filter}” is not a filter.`);
  const column = columnOf(table, name);
  if (operator.startsWith('is')) return `${quote(name)} ${operator}`;
  if (operator !== 'contains') {
    if (column.type === 'json') throw new Error(`${name} holds JSON; filter it with “contains”.`);
    return `${quote(name)} ${operator} ${literal(db, column, value)}`;
  }
  if (!['text', 'json', 'bytes'].includes(column.type)) throw new Error(`“contains” is for text, JSON and bytes.`);
  // The page and the two databases each space JSON in their own way.
  const within = column.type === 'json' ? `replace(cast(${quote(name)} as text), ' ', '')` : quote(name);
  const part = literal(db, column, column.type === 'json' ? value.replaceAll(' ', '') : value);
  return db.catalog.isPostgres ? `position(${part} in ${within}) > 0` : `instr(${within}, ${part}) > 0`;
}

/** @param {Database} db @param {Table} table @param {string[]} key */
export function hasKey(db, table, key) {
  if (key.length !== table.keyLength) throw new Error(`The link does not give a whole key of ${table.name}.`);
  return keyOf(table).map((column, at) => `${quote(column.name)} = ${literal(db, column, key[at])}`).join(' and ');
}

/**
 * The conditions for the rows after the one with `values`, in the order of `columns`, of which all but
 * the first are the key's. Each is one range of an index, so unlike an offset it costs the same on every page.
 * @param {Database} db @param {Table} table @param {Column[]} columns @param {(string | null)[]} values
 * @param {boolean} descends
 * @returns {string[]}
 */
export function after(db, table, [column, ...columns], [value, ...values], descends) {
  const name = quote(column.name);
  const rest = columns.length > 0 && after(db, table, columns, values, descends)[0];
  const nullsAreLast = db.catalog.isPostgres !== descends;
  if (value === null) return [`${name} is null and (${rest})`, ...(nullsAreLast ? [] : [`${name} is not null`])];
  const [sign, given] = [descends ? '<' : '>', literal(db, column, value)];
  const beyond = rest ? `${name} ${sign}= ${given} and (${name} ${sign} ${given} or ${rest})` : `${name} ${sign} ${given}`;
  return [beyond, ...(nullsAreLast && !keyOf(table).includes(column) ? [`${name} is null`] : [])];
}

/** @param {Column} column */
export function preview({ name, type }) {
  const start = (/** @type {string} */ value) => `substr(${value}, 1, ${PREVIEW}) as ${quote(name)}`;
  return type === 'json' ? start(`cast(${quote(name)} as text)`) : ['bytes', 'text'].includes(type) ? start(quote(name)) : quote(name);
}

/** @param {string[]} conditions */
export const where = (conditions) => (conditions.length ? `\nwhere ${conditions.join('\n  and ')}` : '');

/** How many `rows` there are, but no more than `most`. @param {string} rows @param {number} most */
export const countUpTo = (rows, most) => `select count(*) from (select 1 from ${rows} limit ${most}) as found`;
