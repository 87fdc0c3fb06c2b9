// Pausing, activating and deactivating a processor, and the way to what blocks it.

import { call, path, serverNow } from './api.js';
import { h } from './dom.js';
import { duration, moment, plural, timeOf } from './format.js';
import { link, lists, notify, redraw, refresh } from './state.js';

const DONE = { activate: 'Activated', pause: 'Paused', deactivate: 'Deactivated' };
// Longer than a double click, since Pause turns into Activate under the pointer.
const REST_MS = 700;

/** The processors whose buttons take no press now. */
const resting = new Set();

/** @param {any} p @returns {boolean} */
export function isBlocked(p) {
  return Boolean(p.blockedBy) && !p.inbound;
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

/** @param {any} p @returns {string} when it next tries a message that has failed, or nothing */
export function nextAttempt(p) {
  const isStopped = p.state !== 'active' && !p.inFlight;
  if (!p.nextAttempt || isStopped) return '';
  const at = timeOf(p.nextAttempt);
  // A countdown on old figures would look alive.
  if (lists.processors.stale) return at;
  const left = (Date.parse(p.nextAttempt) - serverNow()) / 1000;
  if (left > 0) return `${at}, in ${duration(left)}`;
  // It may have been made since the last poll.
  return left > -10 ? at : `due since ${at}`;
}

/** @param {any} p @returns {string} how many messages wait for another attempt and when that is, or nothing */
export function attempts(p) {
  const next = nextAttempt(p);
  return next && `${plural(p.retrying, 'message')} to try again. Next attempt: ${next}.`;
}

/** @param {any} p @param {'activate'|'pause'|'deactivate'} verb */
async function change(p, verb) {
  try {
    const { health } = await (await call(path('processors', p.name, verb), { method: 'POST' })).json();
    notify(`${DONE[verb]} ${p.name}.${health.condition === 'pausing' ? ` ${health.detail}` : ''}`);
  } catch (error) {
    // A request that got no answer may still be carried out.
    notify(error.status ? `Could not ${verb} ${p.name}: ${error.message}`
      : `The server did not answer the request to ${verb} ${p.name}. Check its state once the server is back.`, true);
  }
  refresh();
}

/** @param {any} p @param {'activate'|'pause'|'deactivate'} verb @returns {import('./dom.js').View} */
export function control(p, verb) {
  const label = verb[0].toUpperCase() + verb.slice(1);
  const onclick = async event => {
    if (event.detail > 1 || resting.has(p.name)) return;
    resting.add(p.name);
    redraw();
    await Promise.all([change(p, verb), new Promise(resolve => setTimeout(resolve, REST_MS))]);
    resting.delete(p.name);
    redraw();
  };
  // Pause and Activate are one button, which so keeps the focus. It would lose that if it were disabled.
  const key = verb === 'deactivate' ? verb : 'run';
  const primary = verb === 'activate' && !isBlocked(p);
  return h('button.button', {
    type: 'button', key, class: primary && 'primary', onclick,
    'aria-label': `${label} ${p.name}`, 'aria-disabled': resting.has(p.name) && 'true',
  }, label);
}

/** @param {any} p @returns {any[]} the buttons that suit its state */
export function controls(p) {
  return [control(p, p.state === 'active' ? 'pause' : 'activate'), p.state !== 'deactivated' && control(p, 'deactivate')];
}
