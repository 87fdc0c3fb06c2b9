// Writes numbers, sizes and times for reading.

import { serverNow } from './api.js';

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number} n @returns {string} */
export const count = n => whole.format(n);

/** @param {number} n @returns {string} such as 1.25K */
export const compact = n => short.format(n);

/** @param {number} n @param {string} noun @returns {string} */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n a second @returns {string} */
export const rate = n => `${compact(Math.round(n * 100) / 100)}/s`;

/** @param {number} seconds @returns {string} */
export function duration(seconds) {
  if (seconds < 120) return `${Math.ceil(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

/** @param {any} store @returns {string} */
export function depth(store) {
  return store.depth === null ? 'unknown' : (store.depthAtLeast ? '≥ ' : '') + count(store.depth);
}

/** @param {any} store @returns {string} */
export function messages(store) {
  return store.depth === null ? 'depth unknown' : `${depth(store)} message${store.depth === 1 ? '' : 's'}`;
}

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {string} time @returns {string} the local time of day */
export const clock = time => new Date(time).toLocaleTimeString('en-GB');

/** @param {string} [time] @returns {string} the local date and time */
export const moment = time => (time ? `${new Date(time).toLocaleDateString('sv')} ${clock(time)}` : '–');

/** @param {string|number} time @returns {string} the local time of day, with its date unless that is today */
export const timeOf = time => (new Date(time).toDateString() === new Date().toDateString() ? clock(time) : moment(time));

/** @param {string} time @returns {string} coarse, so that the text seldom changes under a selection */
export function ago(time) {
  const minutes = Math.floor((serverNow() - Date.parse(time)) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 120) return `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

/** @param {string} text @param {string} filter @returns {boolean} */
export const matches = (text, filter) => text.toLowerCase().includes(filter.trim().toLowerCase());

/** Orders names as people do: store2 before store10. */
export const byName = new Intl.Collator('en', { numeric: true }).compare;
