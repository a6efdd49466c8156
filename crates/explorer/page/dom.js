// Builds the page from nodes. Strings only ever become text, never markup.

/** @typedef {Node | string | null | undefined | false | unknown[]} Child A list holds more children. */

/** @param {any[]} children @returns {(Node | string)[]} */
export function nodes(children) {
  return children.flatMap((child) => (Array.isArray(child) ? nodes(child) : child ? [child] : []));
}

/**
 * An attribute that is a function listens for that event.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...nodes(children));
  return element;
}

/** @param {() => unknown} submit @param {Child[]} children */
export function form(submit, ...children) {
  const handle = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return el('form', { class: 'bar', submit: handle }, children);
}

/** @param {string} text @param {'bad' | 'wary' | ''} tone */
export function notice(text, tone = '') {
  return el('p', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status' }, text);
}

/** @param {unknown} error */
export function failure(error) {
  return notice(error instanceof Error ? error.message : String(error), 'bad');
}

/** Stands in for `content` until that has come. @param {Promise<Child>} content @param {'div' | 'span'} tag */
export function later(content, tag = 'div') {
  const place = el(tag, {}, el('span', { class: 'quiet' }, '…'));
  content.catch(failure).then((child) => place.replaceChildren(...nodes([child])));
  return place;
}

/** Those that have a value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  return el('dl', {}, pairs.map(([name, value]) => !!value && [el('dt', {}, name), el('dd', {}, value)]));
}

/** @param {Child[]} headings @param {Child[][]} rows @param {boolean[]} areNumbers */
export function grid(headings, rows, areNumbers = []) {
  const align = (/** @type {number} */ column) => (areNumbers[column] ? 'number' : undefined);
  const head = el('tr', {}, headings.map((heading, column) => el('th', { scope: 'col', class: align(column) }, heading)));
  const body = rows.map((row) => el('tr', {}, row.map((cell, column) => el('td', { class: align(column) }, cell))));
  return el('div', { class: 'scroll', tabindex: '0' }, el('table', {}, el('thead', {}, head), el('tbody', {}, body)));
}

/** All that a page shows is in its address, so that it can be shared. */
export function here() {
  const [, path = '', query = ''] = /^#\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { path, params: new URLSearchParams(query) };
}

/** @typedef {Record<string, string | string[] | null | undefined>} Params */

/** It keeps the height, unless `params` has one. @param {string} path @param {Params} params */
export function href(path, params = {}) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries({ at: here().params.get('at'), ...params })) {
    [values ?? []].flat().forEach((value) => query.append(name, value));
  }
  return `#/${path}${query.size ? `?${query}` : ''}`;
}

/** This page, with some parameters changed. @param {Params} changes */
export function changed(changes) {
  const { path, params } = here();
  return href(path, { ...Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)])), ...changes });
}
