// Pausing, activating and deactivating a processor, and the way to what blocks it.

import { call, path } from './api.js';
import { h } from './dom.js';
import { clock, moment } from './format.js';
import { processorHealth, weight } from './health.js';
import { link, notify, refresh } from './state.js';

const DONE = { activate: 'Activated', pause: 'Paused', deactivate: 'Deactivated' };

// A processor goes on naming its blocking message after that has been taken away.
const cleared = new Set();

/** @param {any} p @returns {string} */
const stop = p => JSON.stringify([p.name, p.since, p.blockedBy]);

/** @param {any} p a processor whose blocking message has left the store */
export function unblocked(p) {
  cleared.add(stop(p));
}

/** @param {any} p @returns {boolean} */
export function isBlocked(p) {
  return Boolean(p.blockedBy) && !p.inbound && !cleared.has(stop(p));
}

/** @param {any} p @returns {any} a link to the blocking message, if there is one */
export function blockerLink(p) {
  return isBlocked(p) && h('a.button.primary', { href: link('stores', p.store, 'messages', p.blockedBy) }, 'Open the blocking message');
}

/** @param {any} p @returns {string} what it waits for and until when, or nothing */
export function waiting(p) {
  if (!p.waiting) return '';
  return p.waiting.detail + (p.waiting.until ? ` (until ${moment(p.waiting.until)})` : '');
}

/** @param {any} p @returns {string} why it does not simply deliver, or nothing */
export function reason(p) {
  if (p.state === 'active') return weight(processorHealth(p)) ? waiting(p) || p.lastError : '';
  return p.reason + (p.reactivatesAt ? ` (tries again at ${clock(p.reactivatesAt)})` : '');
}

/** @param {any} p @param {'activate'|'pause'|'deactivate'} verb @returns {import('./dom.js').View} */
export function control(p, verb) {
  const label = verb[0].toUpperCase() + verb.slice(1);
  const onclick = async () => {
    try {
      await call(path('processors', p.name, verb), { method: 'POST' });
      notify(`${DONE[verb]} ${p.name}.`);
    } catch (error) {
      notify(`Could not ${verb} ${p.name}: ${error.message}`, true);
    }
    refresh();
  };
  // Pause and Activate are one button, which so keeps the focus.
  const key = verb === 'deactivate' ? verb : 'run';
  const primary = verb === 'activate' && !isBlocked(p);
  return h('button.button', { type: 'button', key, class: primary && 'primary', 'aria-label': `${label} ${p.name}`, onclick }, label);
}

/** @param {any} p @returns {any[]} the buttons that suit its state */
export function controls(p) {
  return [control(p, p.state === 'active' ? 'pause' : 'activate'), p.state !== 'deactivated' && control(p, 'deactivate')];
}
