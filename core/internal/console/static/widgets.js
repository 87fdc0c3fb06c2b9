// The small parts that pages share.

import { h } from './dom.js';
import { redraw } from './state.js';

/** @typedef {import('./dom.js').View} View */

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5';
const ICONS = {
  check: 'M3 8.5l3.2 3.2L13 4.8',
  stop: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM5.5 8h5',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  retry: 'M13.5 8a5.5 5.5 0 1 1-1.8-4.1L13.5 5.5M13.5 2v3.5H10',
  alert: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  park: 'M3.5 2h9A1.5 1.5 0 0 1 14 3.5v9a1.5 1.5 0 0 1-1.5 1.5h-9A1.5 1.5 0 0 1 2 12.5v-9A1.5 1.5 0 0 1 3.5 2M6.3 11V5h2.2a1.8 1.8 0 0 1 0 3.6H6.3',
  entry: 'M1.5 8h8M6.5 5l3 3-3 3M9.5 2.5h4v11h-4',
  store: 'M2.5 4c0-2.7 11-2.7 11 0s-11 2.7-11 0v8c0 2.7 11 2.7 11 0V4M2.5 8c0 2.7 11 2.7 11 0',
  processor: 'M3 4l4 4-4 4M9 4l4 4-4 4',
  endpoint: `${RING}M8 6.25a1.75 1.75 0 1 0 0 3.5a1.75 1.75 0 1 0 0-3.5`,
  plugin: 'M6 1.5v3M10 1.5v3M3.5 4.5h9V7a4.5 4.5 0 0 1-9 0zM8 11.5v3',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.3 10.3l3.5 3.5',
  unknown: `${RING}M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.7-.9 1.3M8 11.3v.01`,
  theme: `${RING}v12.5M8 5h5M8 8h6M8 11h5`,
};

/** @param {string} name @returns {View} */
export function icon(name) {
  return h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, h('path', { d: ICONS[name] }));
}

/** @param {import('./health.js').Health} health @param {string} [look] @returns {View} */
export function badge(health, look = '') {
  return h('span.badge', { class: `${health.level} ${look}` }, icon(health.icon), health.label);
}

/** @param {string} label @param {() => any} onclick @param {object} [props] @returns {View} */
export function button(label, onclick, props) {
  return h('button.button', { type: 'button', key: label, onclick, ...props }, label);
}

/** @param {{title: string, above?: [string, string][], beside?: any, below?: any}} head @param {...any} actions @returns {View} */
export function pageHead({ title, above, beside, below }, ...actions) {
  return h('header.page-head', null,
    h('div.titles', null,
      above && h('nav.crumbs', { 'aria-label': 'Breadcrumbs' }, above.map(([text, href]) => h('a', { href }, text))),
      h('div.row', null, h('h1', null, title), beside),
      below && h('p.muted', null, below)),
    h('div.actions', null, actions));
}

/** @param {string} title @param {any} tools @param {...any} content @returns {View} */
export function card(title, tools, ...content) {
  return h('section.card', { key: title }, h('header.card-head', null, h('h2', null, title), h('div.actions', null, tools)), content);
}

/** @param {string} symbol @param {string} title @param {...any} help @returns {View} */
export function empty(symbol, title, ...help) {
  return h('div.empty', null, icon(symbol), h('h2', null, title), h('p', null, help));
}

/** @param {import('./fresh.js').Loaded<any>} loaded one that has no value yet @returns {View} why not */
export function pending(loaded) {
  if (!loaded.error) return h('p.loading', null, loaded.overdue ? 'Still waiting for the server…' : 'Loading…');
  const reason = loaded.error.message.replace(/\.?$/, '.');
  return h('p.callout.bad', null, icon('alert'), `${loaded.what} could not be loaded: ${reason}`, loaded.retrying && ' Trying again…');
}

/** @param {string} text @returns {View} */
export const code = text => h('code', null, text);

/** @param {any[]} heads a string that starts with # heads numbers @param {View[]} rows @returns {View} */
export function table(heads, rows) {
  const cell = head => (head[0] === '#' ? h('th.number', { scope: 'col' }, head.slice(1)) : h('th', { scope: 'col' }, head));
  return h('div.scroll', null, h('table', null, h('thead', null, h('tr', null, heads.map(cell))), h('tbody', null, rows)));
}

/**
 * A table whose rows become blocks on a narrow screen, where each number has its head beside it.
 * @param {any[]} heads @param {any[]} rows @returns {View}
 */
export function stackingTable(heads, rows) {
  return h('div.stacking', null, table(heads, rows));
}

/** @param {string} head @param {any} content @param {string} [look] @returns {View} a cell of a stackingTable */
export function numberCell(head, content, look) {
  return h('td.number', { 'data-head': head, class: look }, content);
}

/** @param {[string, any][]} pairs those with no value are left out @returns {View} */
export function facts(pairs) {
  return h('dl.facts', null, pairs.filter(([, value]) => value || value === 0)
    .map(([name, value]) => h('div', null, h('dt', null, name), h('dd', null, value))));
}

/** @param {[string, any][]} pairs @returns {View} */
export function figures(pairs) {
  return h('dl.figures', null, pairs.map(([name, value]) => h('div', null, h('dt', null, name), h('dd', null, value))));
}

/** @param {string} label @param {(text: string) => void} set @returns {View} */
export function filterBox(label, set) {
  const oninput = event => { set(event.target.value); redraw(); };
  return h('input.filter', { type: 'search', placeholder: label, 'aria-label': label, oninput });
}

/** @param {string} label @param {[string, any][]} options @param {any} current @param {(value: any) => void} set @returns {View} */
export function choice(label, options, current, set) {
  return h('div.choice', { role: 'group', 'aria-label': label }, options.map(([text, value]) =>
    h('button', { type: 'button', 'aria-pressed': String(value === current), onclick: () => { set(value); redraw(); } }, text)));
}
