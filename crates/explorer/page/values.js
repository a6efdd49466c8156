// Values, shown exactly. Nothing here turns one into a JavaScript number, or parses JSON.

/** @import { Answer, Cell } from './api.js' */
import { el, grid } from './dom.js';

const SHORT = 72;
/** More would make the page slow. */
const LONG = 100_000;
/** Controls, and all that sets the direction of text. */
const STEERING = /[^\P{Cc}\n\t]|[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]|[^"{}[\],:\s]+/g;

/** Text from a chain must not hide or reorder what is beside it. @param {string} text */
export function printable(text) {
  return text.replace(STEERING, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** @param {string} count */
export const grouped = (count) => BigInt(count).toLocaleString('en-US');

/** On one line. @param {Cell} cell */
export function short(cell, length = SHORT) {
  if (!cell) return el('span', { class: 'value null' }, 'null');
  const isCut = cell.kind !== 'number' && cell.text.length > length;
  return el('span', { class: 'value' }, printable(isCut ? `${cell.text.slice(0, length)}…` : cell.text).replaceAll('\n', '\\n'));
}

/** @param {Cell} cell */
export function whole(cell) {
  if (!cell) return short(cell);
  if (cell.text.length > LONG) {
    const rest = `… and ${grouped(String(cell.text.length - LONG))} more characters, which the SQL page can download`;
    return el('pre', { tabindex: '0' }, printable(cell.text.slice(0, LONG)), el('span', { class: 'wary' }, rest));
  }
  const text = printable(cell.kind === 'json' ? indented(cell.text) : cell.text);
  return el('pre', { class: 'value', tabindex: text.length > 400 && '0' }, text);
}

/** @param {string} json */
function indented(json) {
  let depth = 0;
  const line = () => `\n${'  '.repeat(depth)}`;
  return json.replace(JSON_TOKEN, (token) => {
    depth += token === '{' || token === '[' ? 1 : token === '}' || token === ']' ? -1 : 0;
    if (token === '{' || token === '[' || token === ',') return token + line();
    return token === '}' || token === ']' ? line() + token : token === ':' ? ': ' : token;
  });
}

/** The innermost values of a cell, by their paths from `name`. @param {string} name @param {Cell} cell */
export function leaves(name, cell) {
  /** @type {Map<string, Cell>} */
  const found = new Map();
  if (cell?.kind !== 'json') return found.set(name, cell);
  const tokens = cell.text.match(JSON_TOKEN) ?? [];
  /** @type {(string | number)[]} */
  const path = [];
  tokens.forEach((token, position) => {
    const last = path.at(-1);
    if (token === '{' || token === '[') path.push(token === '[' ? 0 : '');
    else if (token === '}' || token === ']') path.pop();
    else if (token === ',' && typeof last === 'number') path[path.length - 1] = last + 1;
    else if (tokens[position + 1] === ':') path[path.length - 1] = /^"\w+"$/.test(token) ? token.slice(1, -1) : token;
    else if (token !== ',' && token !== ':') {
      found.set(name + path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join(''), { kind: 'text', text: token });
    }
  });
  return found;
}

/** `to` less `from`, with its sign, if both are in plain notation. @param {string} from @param {string} to */
export function difference(from, to) {
  const [a, b] = [from, to].map((text) => /^(-?\d+)(?:\.(\d+))?$/.exec(text));
  if (!a || !b) return null;
  const scale = Math.max(a[2]?.length ?? 0, b[2]?.length ?? 0);
  const units = (/** @type {RegExpExecArray} */ [, integer, fraction = '']) => BigInt(integer + fraction.padEnd(scale, '0'));
  const delta = units(b) - units(a);
  const digits = String(delta < 0n ? -delta : delta).padStart(scale + 1, '0');
  const fraction = digits.slice(digits.length - scale).replace(/0+$/, '');
  return `${delta < 0n ? '-' : '+'}${digits.slice(0, digits.length - scale)}${fraction && `.${fraction}`}`;
}

/** @param {Answer} answer */
export function answerGrid({ columns, rows }) {
  const areNumbers = columns.map((_, column) => rows.some((row) => row[column]?.kind === 'number'));
  const shown = (/** @type {Cell} */ cell) =>
    cell && cell.kind !== 'number' && cell.text.length > SHORT ? el('details', {}, el('summary', {}, short(cell)), whole(cell)) : short(cell);
  return grid(columns.map(printable), rows.map((row) => row.map(shown)), areNumbers);
}
