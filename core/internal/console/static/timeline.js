// @ts-check
// A tracked message's state and events.

import { get } from './api.js';
import { h } from './dom.js';
import { count, moment } from './format.js';
import { Loaded } from './fresh.js';
import { failureText, sentence } from './rows.js';
import { link, storeNamed } from './state.js';
import { badge, pending } from './widgets.js';

/** @typedef {import('./shapes.js').Tracked} Tracked */
/** @typedef {import('./shapes.js').TrackedEvent} TrackedEvent */
/** @typedef {import('./shapes.js').Tracking} Tracking */
/** @typedef {import('./dom.js').View} View */

/** @type {Record<string, {level: 'idle'|'warn'|'ok'|'bad', icon: string, label: string}>} */
const STATES = {
  waiting: { level: 'idle', icon: 'store', label: 'Waiting' },
  retrying: { level: 'warn', icon: 'retry', label: 'Retrying' },
  parked: { level: 'warn', icon: 'park', label: 'Parked' },
  delivered: { level: 'ok', icon: 'check', label: 'Delivered' },
  dropped: { level: 'bad', icon: 'stop', label: 'Dropped' },
};

/** Each kind's level, and its words before the store's name. @type {Record<string, [string, string]>} */
const KINDS = {
  stored: ['idle', 'Stored in'],
  repeat: ['idle', 'Arrived again, as a repeat, at'],
  failed: ['bad', 'Failed in'],
  delivered: ['ok', 'Delivered from'],
  parked: ['warn', 'Parked in'],
  moved: ['held', 'Moved to'],
  replayed: ['held', 'Replayed to'],
  corrected: ['held', 'Corrected in'],
  dropped: ['bad', 'Dropped from'],
};

/** A long timeline shows this many events at each end, and folds the others. */
const ENDS = 5;

/** @param {string} text an ID or a business key @param {AbortSignal} [signal] @returns {Promise<Tracking>} */
export const track = (text, signal) => get(`/track?${new URLSearchParams({ q: text })}`, signal);

/** @param {string} text @returns {Loaded<Tracking>} which is polled, since tracking asks no broker */
export const trackingOf = text => new Loaded('The timeline', signal => track(text, signal));

/** @param {Loaded<Tracking>} tracking @returns {boolean} */
export const isOff = tracking => tracking.error?.status === 501;

/** @param {string} state @returns {View} */
export const stateBadge = state => badge(STATES[state] ?? { level: 'idle', icon: 'unknown', label: state });

/** @param {string} name @returns {any} a link, if the store is still there */
export const storeName = name => (storeNamed(name) ? h('a', { href: link('stores', name) }, name) : name);

/** @param {Tracked} tracked @returns {TrackedEvent|undefined} its latest failure, if that came after its latest replay */
export function failureAfterReplay(tracked) {
  const replayed = tracked.events.findLastIndex(e => e.kind === 'replayed' || e.kind === 'corrected');
  if (replayed < 0 || tracked.state === 'delivered') return undefined;
  const later = tracked.events.slice(replayed + 1);
  return later.findLast(e => e.kind === 'failed') ?? later.findLast(e => e.kind === 'parked' && e.processor);
}

/** @param {TrackedEvent} e @param {TrackedEvent} [before] @returns {View} */
function eventItem(e, before) {
  const [level, words] = KINDS[e.kind] ?? ['idle', e.kind];
  const lead = e.kind === 'failed' && e.attempt > 0 ? `Attempt ${count(e.attempt)} failed in` : words;
  const repeatsFailure = e.kind === 'parked' && e.error === before?.error;
  const hasFailure = e.kind !== 'delivered' && (e.status > 0 || e.error) && !repeatsFailure;
  const answer = e.kind === 'delivered' && e.status > 0 && `, with status ${e.status}`;
  return h('li', { class: level },
    h('span.time', null, moment(e.at)),
    h('div.event', null,
      h('p', null, e.store ? [lead, ' ', storeName(e.store)] : lead.replace(/,? \w+$/, ''), h('span.muted', null, e.processor && `, by ${e.processor}`, answer)),
      hasFailure && h('p.muted', null, failureText(e))));
}

/** @param {Tracked} tracked @returns {View} */
export function timeline(tracked) {
  const items = tracked.events.map((e, i) => eventItem(e, tracked.events[i - 1]));
  if (items.length <= 3 * ENDS) return h('ol.timeline', null, items);
  const middle = items.slice(ENDS, -ENDS);
  return h('ol.timeline', null,
    items.slice(0, ENDS),
    h('li.folded', null, h('details', null, h('summary', null, `${count(middle.length)} more events`), h('ol', null, middle))),
    items.slice(-ENDS));
}

/** @param {Tracking} tracking @returns {string} what it does not cover */
export function coverage(tracking) {
  const since = tracking.since ? `This node's events go back to ${moment(tracking.since)}.` : 'This node has tracked no events yet.';
  return tracking.partial ? `${since} ${sentence(tracking.partial)}` : since;
}

/** @param {Loaded<Tracking>} tracking one that has no value @returns {View} */
export function whyNoTracking(tracking) {
  return isOff(tracking) ? h('p.none', null, 'Tracking is off, so esb keeps no record of what happens to a message.') : pending(tracking);
}
