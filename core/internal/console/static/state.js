// What all pages know, and how they ask for a new drawing or for new data.

import { path } from './api.js';

/**
 * A page is made on arrival. `load` fetches what it needs beyond the stores and processors, on each poll.
 * @typedef {{title: string, view: () => any, load?: () => Promise<void>}} Page
 */

export const state = {
  /** @type {any[]} */ stores: [],
  /** @type {any[]} */ processors: [],
  /** @type {{text: string, bad: boolean}|null} */ notice: null,
};

export const events = new EventTarget();

/** Draws the page again. */
export function redraw() {
  events.dispatchEvent(new Event('redraw'));
}

/** Polls as soon as possible. */
export function refresh() {
  events.dispatchEvent(new Event('refresh'));
}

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

/**
 * Wraps a fetch so that it runs only when its last result is old, or its argument is another.
 * @param {number} ms @param {(key: any) => Promise<void>} load @returns {(key?: any) => Promise<void>}
 */
export function atMostEvery(ms, load) {
  let due = 0;
  let last;
  return async key => {
    if (key === last && performance.now() < due) return;
    await load(key);
    [due, last] = [performance.now() + ms, key];
  };
}
