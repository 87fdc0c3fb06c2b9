// Moving, replaying and removing messages, in a dialog that asks, shows progress and can stop.

import { call, path, work } from './api.js';
import { h, render } from './dom.js';
import { count, messages, plural } from './format.js';
import { notify, processorsOf, refresh, state, storeNamed } from './state.js';
import { button, icon } from './widgets.js';

/** @typedef {{ids?: string[], all?: boolean, to?: string, body?: string}} Selection */

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('dialog'));
const WORDS = { move: ['Moving', 'Moved'], replay: ['Replaying', 'Replayed'], remove: ['Removing', 'Removed'] };

/** Closes the dialog, which stops its work. */
export function closeDialog() {
  dialog.dispatchEvent(new Event('cancel'));
  dialog.close();
}

/** @param {string} title @param {any} content @param {any[]} buttons the first takes the focus, unless a field does @param {Function} [submit] */
function show(title, content, buttons, submit) {
  const onsubmit = event => { event.preventDefault(); submit(event.target.elements); };
  render(dialog, h('form', { key: title, onsubmit }, h('h2', { id: 'dialog-title' }, title), content, h('div.actions', null, buttons)));
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) dialog.querySelector('select, button').focus();
}

/** @param {string} title @param {any} content @param {string} label @param {string} [look] @returns {Promise<any>} the fields, or null if cancelled */
function ask(title, content, label, look = 'primary') {
  return new Promise(resolve => {
    dialog.oncancel = () => resolve(null);
    show(title, content, [button('Cancel', closeDialog), h('button.button', { class: look }, label)], resolve);
  });
}

/** @param {Selection} selection @returns {string} */
const amount = selection => (selection.all ? 'all messages' : plural(selection.ids.length, 'message'));

/** @param {string} store @param {keyof WORDS} verb @param {Selection} selection @returns {Promise<boolean>} whether all was done */
export async function run(store, verb, selection) {
  const [doing, did] = WORDS[verb];
  const stopper = new AbortController();
  dialog.oncancel = () => stopper.abort();
  let p = { done: 0, total: 0, skipped: 0 };
  const showProgress = () => show(`${doing} ${amount(selection)}`, [
    h('progress', { 'aria-label': doing, max: p.total || null, value: p.total ? p.done + p.skipped : null }),
    h('p', null, count(p.done), p.total > 0 && ` of ${count(p.total)}`, ' done', p.skipped > 0 && `, ${count(p.skipped)} skipped`),
    h('p.muted', null, 'Stopping leaves the rest in the store.'),
  ], [button('Stop', closeDialog)]);

  const cut = 'The connection was cut. The rest is still in the store, and you can run this again.';
  let failure;
  showProgress();
  try {
    for await (p of work(store, verb, selection, stopper.signal)) if (!stopper.signal.aborted) showProgress();
    failure = p.finished ? p.error : cut;
  } catch (error) {
    failure = error.status ? error.message : cut;
  }
  refresh();

  const summary = `${did} ${plural(p.done, 'message')}${selection.to ? ` to ${selection.to}` : ''}.`;
  if (stopper.signal.aborted) {
    notify(`Stopped after at least ${plural(p.done, 'message')}. The rest is still in ${store}.`);
    return false;
  }
  if (failure || p.skipped) {
    show(failure ? `Could not ${verb} ${amount(selection)}` : `${plural(p.skipped, 'message')} skipped`, [
      failure && h('p.callout.bad', { role: 'alert' }, icon('alert'), failure),
      p.done > 0 && h('p', null, summary),
      p.skipped > 0 && [h('p', null, `Left in ${store}: ${count(p.skipped)}.`), h('ul', null, p.reasons?.map(text => h('li', null, text)))],
    ], [button('Close', closeDialog)]);
    return false;
  }
  dialog.close();
  notify(summary);
  return true;
}

/** @param {string} store @returns {string} where its messages are parked */
export function failStoreOf(store) {
  return processorsOf(store).find(p => p.failStore)?.failStore ?? `${store}.failed`;
}

/** Asks where to, and moves. @param {string} store @param {Selection} selection @returns {Promise<boolean>} */
export async function move(store, selection) {
  const unconfigured = storeNamed(store)?.unconfigured;
  const parking = storeNamed(store)?.parking || unconfigured ? [] : [failStoreOf(store)];
  const targets = [...new Set([...parking, ...state.stores.filter(s => !s.unconfigured).map(s => s.name)])].filter(name => name !== store);
  // Only the operator knows which store took an unconfigured one's place, so none is preselected.
  const options = [unconfigured && h('option', { value: '' }, 'Choose a store'), ...targets.map(name => h('option', null, name))];
  const fields = await ask(`Move ${amount(selection)}`, [
    h('p.muted', null, `A message leaves ${store} only once the other store has it.`),
    h('label', null, 'To the store', h('select', { name: 'to', required: true }, options)),
  ], 'Move');
  return Boolean(fields) && run(store, 'move', { ...selection, to: targets[fields.to.selectedIndex - (unconfigured ? 1 : 0)] });
}

/** Replays, and asks first if that is everything. @param {string} store @param {Selection} selection @returns {Promise<boolean>} */
export async function replay(store, selection) {
  const help = h('p', null, `Each message in ${store} goes back to where it failed, and is delivered again.`);
  if (selection.all && !await ask('Replay all messages?', help, 'Replay')) return false;
  return run(store, 'replay', selection);
}

/** Asks, and removes. @param {string} store @param {Selection} selection @returns {Promise<boolean>} */
export async function remove(store, selection) {
  const help = [
    h('p', null, 'What you remove from ', h('strong', null, store), ' is never delivered, and cannot be brought back. To keep it, move it to another store.'),
    selection.all && storeNamed(store).depth !== null && h('p', null, 'It holds ', h('strong', null, messages(storeNamed(store))), '.'),
  ];
  return Boolean(await ask(`Remove ${amount(selection)}?`, help, 'Remove for good', 'destroy')) && run(store, 'remove', selection);
}

/** @param {any} s @returns {boolean} whether it is unconfigured, and its messages are elsewhere or out of reach */
export function canForget(s) {
  const isElsewhere = s.capabilities.includes('durable') && !s.capabilities.includes('data');
  return Boolean(s.unconfigured && (s.error || isElsewhere));
}

/** Asks, and stops listing a store that is no longer configured. @param {string} store */
export async function forget(store) {
  const help = h('p', null, 'Any messages in ', h('strong', null, store), ' stay where they are, and esb no longer tells of them.');
  if (!await ask(`Forget ${store}?`, help, 'Forget the store', 'destroy')) return;
  dialog.close();
  try {
    await call(path('stores', store, 'forget'), { method: 'POST' });
    notify(`Forgot ${store}.`);
  } catch (error) {
    notify(`Could not forget ${store}: ${error.message}`, true);
  }
  refresh();
}
