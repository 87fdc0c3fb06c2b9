// Moving, replaying and removing messages: counting them, and asking before any is taken.

import { call, path, work } from './api.js';
import { Dialog, confirmed } from './dialog.js';
import { h } from './dom.js';
import { count, plural } from './format.js';
import { senderOf } from './rows.js';
import { notify, processorsOf, refresh, state, storeNamed } from './state.js';
import { button, code } from './widgets.js';
import { perform, problem, report, statusOf, warning } from './work.js';

export { closeDialog } from './dialog.js';

/** @typedef {import('./work.js').Selection} Selection */
/** @typedef {import('./work.js').Order} Order */
/** @typedef {import('./work.js').Verb} Verb */
/** @typedef {import('./work.js').Result} Result */
/** @typedef {Order & {partial?: string}} Counted */

/** @param {string} store @param {Verb} verb @param {Selection} selection one of IDs @returns {Order} */
function named(store, verb, selection) {
  return { store, verb, selection, total: selection.ids.length, sample: selection.ids };
}

/**
 * Fixes the messages that a selection means now, so that what is asked about is what is taken.
 * @param {Dialog} dialog @param {string} store @param {Verb} verb @param {Selection} selection
 * @returns {Promise<Counted|null>} null if there is nothing to take, or the user gave up
 */
async function counted(dialog, store, verb, selection) {
  if (selection.ids) return named(store, verb, selection);
  const stopper = new AbortController();
  const cancel = () => {
    stopper.abort();
    dialog.close();
  };
  let p = { total: 0 };
  const show = () => dialog.show('Counting the messages', [
    h('progress', { 'aria-label': 'Counting' }),
    h('p', null, p.scanned > 0 && `Looked at ${count(p.scanned)} so far. `, 'Nothing has been taken yet.'),
  ], [button('Cancel', cancel)], cancel);

  const cut = 'The connection to esb was cut.';
  let failure;
  show();
  try {
    for await (p of work(store, verb, { ...selection, dryRun: true }, stopper.signal)) show();
    failure = p.finished ? p.error : cut;
  } catch (error) {
    failure = statusOf(error) ? error.message : cut;
  }
  if (failure) {
    dialog.tell('Could not count the messages', [problem(failure), h('p', null, 'Nothing has been taken.')]);
    return null;
  }
  if (!p.total) {
    dialog.tell(`Nothing to ${verb}`, [h('p', null, `No such message was found in ${store}.`), p.partial && warning(p.partial)]);
    return null;
  }
  return { store, verb, selection: { set: p.set, to: selection.to }, total: p.total, sample: p.sample ?? [], partial: p.partial };
}

/** @param {Counted} order @param {string[]} about its filter, in words @returns {any[]} what a question is about */
function subject(order, about) {
  const { store, selection, total, sample } = order;
  const sender = sample.map(id => senderOf(store, id)).find(Boolean);
  return [
    about.length > 0 && h('ul.criteria', null, about.map(text => h('li', null, text))),
    total === 1 && sample.length === 1 && h('p', null, code(sample[0])),
    !selection.ids && h('p.muted', null, 'Messages that arrive from now on are not taken.'),
    order.partial && warning(order.partial),
    sender && warning(`The processor ${sender.name} is sending ${total === 1 ? 'it' : 'one of them'} now, so the backend may receive that all the same`),
  ];
}

/** @param {Dialog} dialog @param {Order} order @returns {Promise<Result>} */
async function carryOut(dialog, order) {
  return dialog.isOpen ? report(dialog, order, await perform(dialog, order)) : 'untouched';
}

/** @param {string} store @returns {string} where its messages are parked */
export function failStoreOf(store) {
  return processorsOf(store).find(p => p.failStore)?.failStore ?? `${store}.failed`;
}

/** Moves one message to a fail store, without a question. @param {string} store @param {string} id @param {string} to @returns {Promise<Result>} */
export function park(store, id, to) {
  return carryOut(new Dialog(), named(store, 'move', { ids: [id], to }));
}

/** @param {Dialog} dialog @param {string} store @param {Selection} selection @returns {Promise<string>} nothing if cancelled */
async function askWhereTo(dialog, store, selection) {
  const parking = storeNamed(store)?.parking || storeNamed(store)?.unconfigured ? [] : [failStoreOf(store)];
  const targets = [...new Set([...parking, ...state.stores.filter(s => !s.unconfigured).map(s => s.name)])].filter(name => name !== store);
  const option = (name, i) => {
    const readers = processorsOf(name).map(p => p.name).join(', ');
    return h('option', { value: i }, name, readers && ` (delivered by ${readers})`);
  };
  const { ids } = selection;
  // None is preselected, since a store's processor sends on whatever it is given.
  const fields = await dialog.ask(ids ? `Move ${plural(ids.length, 'message')}?` : 'Move to which store?', [
    h('p', null, 'A message leaves ', h('strong', null, store), ' only once the other store has it.'),
    ids && subject(named(store, 'move', selection), []),
    h('label', null, 'To the store', h('select', { name: 'to', required: true }, h('option', { value: '' }, 'Choose a store'), targets.map(option))),
  ], ids ? 'Move' : 'Continue');
  return fields ? targets[Number(fields.get('to'))] : '';
}

/** Asks where to, and moves. @param {string} store @param {Selection} selection @param {string[]} [about] @returns {Promise<Result>} */
export async function move(store, selection, about = []) {
  const dialog = new Dialog();
  const to = await askWhereTo(dialog, store, selection);
  const order = to && await counted(dialog, store, 'move', { ...selection, to });
  if (!order) return 'untouched';
  const help = [h('p', null, 'From ', h('strong', null, store), ' to ', h('strong', null, to), '.'), subject(order, about)];
  if (!selection.ids && !await dialog.ask(`Move ${plural(order.total, 'message')}?`, help, 'Move')) return 'untouched';
  return carryOut(dialog, order);
}

/** Replays, and asks first unless the messages are named. @param {string} store @param {Selection} selection @param {string[]} [about] @returns {Promise<Result>} */
export async function replay(store, selection, about = []) {
  const dialog = new Dialog();
  const order = await counted(dialog, store, 'replay', selection);
  if (!order) return 'untouched';
  const help = [
    h('p', null, order.total === 1 ? 'It' : 'Each', ' goes from ', h('strong', null, store), ' back to where it failed, and is tried again.'),
    subject(order, about),
  ];
  if (!selection.ids && !await dialog.ask(`Replay ${plural(order.total, 'message')}?`, help, 'Replay')) return 'untouched';
  return carryOut(dialog, order);
}

/** Asks, and removes. @param {string} store @param {Selection} selection @param {string[]} [about] @returns {Promise<Result>} */
export async function remove(store, selection, about = []) {
  const dialog = new Dialog();
  const order = await counted(dialog, store, 'remove', selection);
  if (!order) return 'untouched';
  const help = [
    h('p', null, 'What you remove from ', h('strong', null, store), ' is not sent again, and cannot be brought back. To keep it, move it to another store.'),
    subject(order, about),
  ];
  if (!await dialog.ask(`Remove ${plural(order.total, 'message')}?`, help, 'Remove for good', 'destroy')) return 'untouched';
  return carryOut(dialog, order);
}

/** @param {any} s @returns {boolean} whether it is unconfigured, and its messages are elsewhere or out of reach */
export function canForget(s) {
  const isElsewhere = s.capabilities.includes('durable') && !s.capabilities.includes('data');
  return Boolean(s.unconfigured && (s.error || isElsewhere));
}

/** Asks, and stops listing a store that is no longer configured. @param {string} store */
export async function forget(store) {
  const help = h('p', null, 'Any messages in ', h('strong', null, store), ' stay where they are, and esb no longer tells of them.');
  if (!await confirmed(`Forget ${store}?`, help, 'Forget the store', 'destroy')) return;
  try {
    await call(path('stores', store, 'forget'), { method: 'POST' });
    notify(`Forgot ${store}.`);
  } catch (error) {
    notify(`Could not forget ${store}: ${error.message}`, true);
  }
  refresh();
}
