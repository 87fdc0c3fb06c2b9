// Lists what needs attention, worst first, each with its next step.

import { canForget, forget, move, replay } from './bulk.js';
import { blockerLink, control, isBlocked, reason } from './controls.js';
import { h } from './dom.js';
import { ago, messages } from './format.js';
import { processorHealth, storeHealth, weight } from './health.js';
import { link, state, storeNamed } from './state.js';
import { button, icon } from './widgets.js';

/** @typedef {import('./dom.js').View} View */

/** @param {string} key @param {any} health @param {any[]} title @param {string} why @param {string} next @param {any[]} actions @returns {View} */
function item(key, health, title, why, next, actions) {
  return h('li.trouble', { key, class: health.level },
    h('span.mark', null, icon(health.icon)),
    h('div.story', null, h('h3', null, title), why && h('p.why', null, why), h('p.muted', null, next)),
    h('div.actions', null, actions));
}

/** @param {any} p a processor that needs attention @param {boolean} [hasControls] whether the page has its buttons already @returns {View} */
export function processorTrouble(p, hasControls = false) {
  const health = processorHealth(p);
  const store = !p.inbound && storeNamed(p.store);
  const notes = [p.state !== 'active' && p.since && ago(p.since), store?.depth > 0 && `${messages(store)} in ${store.name}`].filter(Boolean);
  const title = [h('a', { href: link('processors', p.name) }, p.name), ` is ${health.label.toLowerCase()}`, h('span.note', null, notes.join(' · '))];
  let next = 'It takes no new messages until you activate it.';
  let actions = [blockerLink(p), !hasControls && control(p, 'activate')];
  if (p.state === 'active') {
    next = 'It keeps trying. Check the backend, or look at the oldest message.';
    actions = [store && h('a.button', { href: link('stores', p.store) }, 'Browse messages')];
  } else if (isBlocked(p)) {
    next = 'If the message is at fault, park or correct it. If the backend was, just activate.';
  }
  return item(`processor ${p.name}`, health, title, reason(p), next, actions);
}

/** @param {any} s a store that is no longer configured @returns {string} */
export function unconfiguredAdvice(s) {
  if (s.error) return 'It may hold messages, and cannot be reached. Forget it if you need none of them.';
  return 'Nothing delivers its messages. Move them to another store, or configure it again. It goes once it is empty.';
}

/** @param {any} s a store that needs attention @returns {View} */
function storeTrouble(s) {
  const href = link('stores', s.name);
  const name = h('a', { href }, s.name);
  if (s.unconfigured) {
    const title = [name, ' is no longer configured', h('span.note', null, messages(s))];
    return item(`store ${s.name}`, storeHealth(s), title, s.error, unconfiguredAdvice(s), [
      h('a.button', { href }, 'Review'),
      !s.error && button('Move all…', () => move(s.name, { all: true })),
      canForget(s) && button('Forget…', () => forget(s.name)),
    ]);
  }
  if (s.error) {
    return item(`store ${s.name}`, storeHealth(s), [name, ' is away'], s.error,
      'Check its broker or disk. esb keeps trying to reach it.', [h('a.button', { href }, 'Open the store')]);
  }
  if (s.refusal) {
    return item(`store ${s.name}`, storeHealth(s), [name, ' refused its last write'], s.refusal,
      'This clears when it next accepts a message.', [h('a.button', { href }, 'Open the store')]);
  }
  return item(`store ${s.name}`, storeHealth(s), [messages(s), ' parked in ', name], '', 'See why they failed, and replay them once the cause is mended.',
    [h('a.button', { href }, 'Review'), button('Replay all…', () => replay(s.name, { all: true }))]);
}

/** @returns {View[]} */
export function troubles() {
  return [
    ...state.processors.map(p => [weight(processorHealth(p)), () => processorTrouble(p)]),
    ...state.stores.map(s => [weight(storeHealth(s)), () => storeTrouble(s)]),
  ].filter(([w]) => w).sort(([a], [b]) => b - a).map(([, view]) => view());
}
