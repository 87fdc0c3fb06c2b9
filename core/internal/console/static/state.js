// What all pages know, and how they ask for a new drawing or for new data.

import { get, path } from './api.js';
import { redraw } from './events.js';
import { byName } from './format.js';
import { Loaded } from './fresh.js';

export { events, redraw, refresh } from './events.js';

/**
 * A page is made on arrival.
 * `load` is called many times a second once the stores and processors are known, and calls keepUp() on what the page has loaded.
 * `mayLeave` returns false while leaving would lose something. It asks nothing itself: the frame then does.
 * @typedef {{title: string, view: () => any, load?: () => any, mayLeave?: () => boolean}} Page
 */

/** @param {string} what @param {string} route @returns {Loaded<any[]>} */
function list(what, route) {
  return new Loaded(what, async signal => (await get(route, signal)).sort((a, b) => byName(a.name, b.name)));
}

/** What the frame polls for every page. Whatever shows a part of one takes its look(). */
export const lists = { stores: list('Stores', '/stores'), processors: list('Processors', '/processors') };

export const state = {
  /** @returns {any[]} */ get stores() { return lists.stores.value ?? []; },
  /** @returns {any[]} */ get processors() { return lists.processors.value ?? []; },
  /** @type {{text: string, bad: boolean}|null} */ notice: null,
};

let noticeTimer;

/** @param {string} text empty to clear @param {boolean} [bad] a failure stays until it is dismissed */
export function notify(text, bad = false) {
  clearTimeout(noticeTimer);
  state.notice = text ? { text, bad } : null;
  if (text && !bad) noticeTimer = setTimeout(() => notify(''), 8000);
  redraw();
}

/** @param {...string} parts @returns {string} the address of a page */
export function link(...parts) {
  return `#${path(...parts)}`;
}

/** Changes the query in the address, and stays on the page. Back then returns to it. @param {URLSearchParams} query */
export function setQuery(query) {
  const text = String(query);
  history.replaceState(null, '', location.hash.split('?')[0] + (text && `?${text}`));
}

/** @param {string} name @returns {any} */
export function storeNamed(name) {
  return state.stores.find(s => s.name === name);
}

/** @param {string} name @returns {any} */
export function processorNamed(name) {
  return state.processors.find(p => p.name === name);
}

/** @param {string} store @returns {any[]} */
export function processorsOf(store) {
  return state.processors.filter(p => !p.inbound && p.store === store);
}
