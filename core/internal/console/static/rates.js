// @ts-check
// The recent past of stores and processors, and the present rates that are read from its end.

import { get, serverNow } from './api.js';
import { h } from './dom.js';
import { rate } from './format.js';
import { Loaded } from './fresh.js';

/** @typedef {import('./dom.js').View} View */
/** @typedef {Loaded<any>} History what the route /history answers, and whether its last sample `isCurrent` */

/** @param {() => Record<string, string>} query asked for each load @returns {History} */
export function loadedHistory(query) {
  return new Loaded('Rates and charts', async signal => {
    const history = await get(`/history?${new URLSearchParams(query())}`, signal);
    // A server that was frozen answers before it has taken a new sample.
    const age = serverNow() - Date.parse(history.times.at(-1));
    return { ...history, isCurrent: age < 3000 * history.intervalSeconds };
  });
}

/** @param {History} history @returns {string} the time that a present rate is the mean of */
export function rateWindow(history) {
  return history.value ? `last ${history.value.intervalSeconds} s` : 'lately';
}

/**
 * @param {History} history @param {'stores'|'processors'} kind @param {string} name @param {string} series
 * @returns {number|null} messages a second, or null if that is unknown
 */
export function presentRate(history, kind, name, series) {
  const last = history.value?.isCurrent ? history.value[kind][name]?.[series]?.at(-1) : -1;
  return last >= 0 ? last : null;
}

/**
 * A processor that has just been stopped has a rate left in the last sample, which is not its rate now.
 * @param {History} history @param {any} p @returns {number|null}
 */
export function deliveryRate(history, p) {
  return p.state === 'active' ? presentRate(history, 'processors', p.name, 'delivered') : null;
}

/** @param {History} history @param {number|null} n @param {string} [prefix] @returns {View} a rate, or a dash for none */
export function rateView(history, n, prefix = '') {
  if (n === null) return h('span.rate.muted', { title: 'No rate is known' }, '–');
  return h('span.rate', { class: history.look(), title: `Messages a second, ${rateWindow(history)}` }, prefix + rate(n));
}

/** @param {History} history @param {(number|null)[]} rates @returns {View} their sum, which is a floor if some are unknown */
export function totalRateView(history, rates) {
  const known = rates.filter(n => n !== null);
  const sum = known.length ? known.reduce((a, b) => a + b) : null;
  return rateView(history, sum, known.length < rates.length ? '≥ ' : '');
}
