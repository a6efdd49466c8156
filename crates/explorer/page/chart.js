// A column's value over heights. Floats only place the line; every number that is shown is exact.

/** @import { Row } from './api.js' */
import { el } from './dom.js';
import { difference } from './values.js';

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/** Taken exactly before it is rounded, so that a small change of a large number shows. */
const distance = (/** @type {string} */ from, /** @type {string} */ to) => Number(difference(from, to) ?? Number(to) - Number(from));

/** @param {string} name @param {Row[]} versions The oldest first. @param {string} latest The last height. */
export function chart(name, versions, latest) {
  const end = String(BigInt(latest) + 1n);
  const steps = versions.flatMap(({ _from, _to, [name]: value }) =>
    value && _from ? [{ from: _from.text, to: _to?.text ?? end, value: value.text }] : []);
  const sorted = steps.map(({ value }) => value).sort((a, b) => distance(b, a));
  const [first, last, least, most] = [steps[0].from, steps[steps.length - 1].to, sorted[0], sorted[sorted.length - 1]];
  const x = (/** @type {string} */ height) => (1000 * distance(first, height)) / (distance(first, last) || 1);
  const y = (/** @type {string} */ value) => 94 - (90 * distance(least, value)) / (distance(least, most) || 1);
  const line = steps.map(({ from, to, value }, at) => `${steps[at - 1]?.to === from ? 'L' : 'M'}${x(from)},${y(value)}H${x(to)}`);

  const lastHeight = BigInt(last) - 1n;
  const summary = `${name} at heights ${first} to ${lastHeight}: lowest ${least}, highest ${most}`;
  const picture = shape('svg', { class: 'chart', viewBox: '0 0 1000 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': summary });
  const [marker, reading] = [shape('line', { y2: '0' }), el('span', { class: 'value' })];
  picture.append(shape('path', { d: line.join('') }), marker);
  picture.addEventListener('pointermove', (event) => {
    const box = picture.getBoundingClientRect();
    const step = steps.findLast(({ from }) => x(from) <= (1000 * (event.clientX - box.left)) / box.width) ?? steps[0];
    reading.textContent = `${step.value} from height ${step.from}`;
    Object.entries({ x1: x(step.from), x2: x(step.from), y2: 100 }).forEach(([key, value]) => marker.setAttribute(key, String(value)));
  });
  return el('figure', {},
    el('figcaption', { class: 'ends' }, el('span', { class: 'value' }, summary), reading),
    picture,
    el('div', { class: 'ends value' }, el('span', {}, `height ${first}`), el('span', {}, String(lastHeight))));
}
