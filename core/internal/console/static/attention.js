// Lists what needs attention, worst first, each with its next step.

import { canForget, forget, move, replay } from './bulk.js';
import { attempts, blockerLink, control } from './controls.js';
import { h } from './dom.js';
import { ago, messages } from './format.js';
import { healthOf, weight } from './health.js';
import { link, lists, state, storeNamed } from './state.js';
import { button, icon } from './widgets.js';

/** @typedef {import('./dom.js').View} View @typedef {import('./health.js').Health} Health */

// The conditions whose labels can follow "is".
const ADJECTIVES = new Set(['deactivated', 'blocked', 'paused', 'pausing', 'retrying', 'slow', 'dropping',
  'endpoint-down', 'keys-stuck', 'short-of-resources', 'away', 'faulty', 'full', 'unconfigured']);

/** @param {Health} health @returns {string} what follows a name */
const predicate = health => `${ADJECTIVES.has(health.condition) ? ' is' : ':'} ${health.label.toLowerCase()}`;

/** @param {string} key @param {string} look @param {Health} health @param {any[]} title @param {any[]} actions @param {string} [more] @returns {View} */
function item(key, look, health, title, actions, more) {
  return h('li.trouble', { key, class: `${health.level} ${look}` },
    h('span.mark', null, icon(health.icon)),
    h('div.story', null,
      h('h3', null, title),
      health.detail && h('p.why', null, health.detail),
      more && h('p.attempts', null, more),
      health.advice && h('p.muted', null, health.advice)),
    h('div.actions', null, actions));
}

/** @param {any} p a processor that needs attention @param {boolean} [hasControls] whether the page has its buttons already @returns {View} */
export function processorTrouble(p, hasControls = false) {
  const health = healthOf(p);
  const store = !p.inbound && storeNamed(p.store);
  const title = [h('span.headline', null, h('a', { href: link('processors', p.name) }, p.name), predicate(health)), ' ',
    p.state !== 'active' && p.since && h('span.note', null, ago(p.since)), ' ',
    store?.depth > 0 && h('span.note', { class: lists.stores.look() }, `${messages(store)} in ${store.name}`)];
  let actions = [store && h('a.button', { href: link('stores', p.store) }, store.error ? 'Open the store' : 'Browse messages')];
  if (p.state !== 'active') actions = [blockerLink(p), !hasControls && control(p, 'activate')];
  else if (health.condition === 'dropping') actions = [!hasControls && control(p, 'deactivate')];
  return item(`processor ${p.name}`, lists.processors.look(), health, title, actions, attempts(p));
}

/** @param {any} s a store that needs attention @returns {View} */
function storeTrouble(s) {
  const health = healthOf(s);
  const href = link('stores', s.name);
  const name = h('a', { href }, s.name);
  const view = (title, actions, shown = health) => item(`store ${s.name}`, lists.stores.look(), shown, title, actions);
  if (health.condition === 'parked') {
    // The title has all that the detail would say. The page of such a store opens with its failures by cause.
    return view([messages(s), ' parked in ', name],
      [h('a.button.primary', { href }, 'Review'), button('Replay all…', () => replay(s.name, { all: true }))], { ...health, detail: '' });
  }
  if (s.unconfigured) {
    return view([h('span.headline', null, name, ' is no longer configured'), ' ', h('span.note', null, messages(s))], [
      h('a.button', { href }, 'Review'),
      !s.error && button('Move all…', () => move(s.name, { all: true })),
      canForget(s) && button('Forget…', () => forget(s.name)),
    ]);
  }
  return view([name, predicate(health)], [h('a.button', { href }, 'Open the store')]);
}

/** @returns {View[]} */
export function troubles() {
  // Among equals a store comes first, since its trouble is often the cause of its processors'.
  return [
    ...state.stores.map(s => [weight(healthOf(s)), () => storeTrouble(s)]),
    ...state.processors.map(p => [weight(healthOf(p)), () => processorTrouble(p)]),
  ].filter(([w]) => w).sort(([a], [b]) => b - a).map(([, view]) => view());
}
