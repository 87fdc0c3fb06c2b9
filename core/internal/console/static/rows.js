// @ts-check
// Messages as the rows of a list.

import { serverNow } from './api.js';
import { h } from './dom.js';
import { count, moment, size, timeOf } from './format.js';
import { link, processorsOf } from './state.js';
import { badge } from './widgets.js';

/** @typedef {import('./shapes.js').Message} Message */
/** @typedef {import('./dom.js').View} View */

/** A message keeps its first attempt and the latest twenty. */
const ATTEMPTS_KEPT = 21;

/** @param {string} text from the server @returns {string} as a sentence. What may be a name keeps its case. */
export function sentence(text) {
  return text.replace(/^(?!esb\b)[a-z](?=[a-z]*[,:]? )/, first => first.toUpperCase()).replace(/([^.!?…])$/, '$1.');
}

/** @param {string} store @param {string} id @returns {any} the processor that has stopped for that message */
export const blockedBy = (store, id) => processorsOf(store).find(p => p.blockedBy === id);

/** @param {string} store @param {string} id @returns {any} the processor that is sending that message now */
export const senderOf = (store, id) => processorsOf(store).find(p => p.sending?.id === id);

/** @param {{status: number, error: string}} failure @returns {any[]} the status first, so that no long error hides it */
export function failureText(failure) {
  return [failure.status > 0 && [h('span.status', null, failure.status), ' '], failure.error];
}

/** @param {string} store @param {Message} m @returns {string} how many attempts have failed */
export function attemptCount(store, m) {
  const failure = blockedBy(store, m.id)?.failure ?? m.failure;
  if (failure) return count(failure.attempts);
  return count(m.attempts.length) + (m.attempts.length >= ATTEMPTS_KEPT ? ' or more' : '');
}

/** @param {string} store @param {Message} m @returns {string} when it is tried again, or nothing if that is not planned */
export function nextAttempt(store, m) {
  if (!m.nextAttempt || blockedBy(store, m.id)) return '';
  const processors = processorsOf(store);
  if (processors.length > 0 && !processors.some(p => p.state === 'active')) return 'when its processor is activated';
  return Date.parse(m.nextAttempt) > serverNow() ? timeOf(m.nextAttempt) : `was due ${timeOf(m.nextAttempt)}`;
}

/** @param {string} store @param {Message} m @returns {any[]} */
function cells(store, m) {
  const blocked = blockedBy(store, m.id);
  const failure = blocked?.failure ?? m.failure ?? m.attempts.at(-1);
  const attempts = attemptCount(store, m);
  const next = nextAttempt(store, m);
  return [
    h('td.what', null,
      h('div.names', null, m.key && h('strong.business-key', null, m.key), h('a.id', { href: link('stores', store, 'messages', m.id), title: m.id }, m.id)),
      h('div.preview', { title: m.preview }, m.preview || (m.bodySize ? 'No preview of this body' : 'The body is empty'))),
    h('td.why', { class: !failure && !blocked && 'blank' },
      blocked && badge({ level: 'bad', icon: 'stop', label: `Blocks ${blocked.name}` }),
      failure ? h('div.clamp', { title: failure.error }, failureText(failure)) : h('span.muted', null, '–')),
    h('td.tries', { class: attempts === '0' && 'blank' },
      attempts === '0' ? h('span.muted', null, '–') : `${attempts} failed`,
      next && h('div.muted.small', null, `Next: ${next}`)),
    h('td.time', null, moment(m.storedAt), h('div.small', null, size(m.bodySize))),
  ];
}

/**
 * @param {string} store @param {Message[]} messages
 * @param {{has: (id: string) => boolean, box: (label: string, ids: string[]) => View}} [ticks] if rows can be selected
 * @returns {View}
 */
export function messageTable(store, messages, ticks) {
  /** @param {string} text @param {string} look */
  const head = (text, look) => h('th', { scope: 'col', class: look }, text);
  return h('table.messages', { class: ticks && 'ticked' },
    h('thead', null, h('tr', null,
      ticks && h('th.tick', { scope: 'col' }, ticks.box('Select this page', messages.map(m => m.id))),
      head('Message', 'what'), head('Last failure', 'why'), head('Attempts', 'tries'), head('Stored', 'time'))),
    h('tbody', null, messages.map(m => h('tr', { key: m.id, class: ticks?.has(m.id) && 'selected' },
      ticks && h('td.tick', null, ticks.box(`Select ${m.id}`, [m.id])),
      cells(store, m)))));
}
