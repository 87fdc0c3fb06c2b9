// @ts-check
// Runs a move, a replay or a removal in a dialog, and says truly how far it came.

import { get, path, work } from './api.js';
import { h } from './dom.js';
import { count, plural } from './format.js';
import { sentence } from './rows.js';
import { link, notify, processorsOf, refresh } from './state.js';
import { failureAfterReplay, track } from './timeline.js';
import { button, icon } from './widgets.js';

/** @typedef {import('./shapes.js').Progress} Progress */
/** @typedef {import('./dialog.js').Dialog} Dialog */
/** @typedef {'move'|'replay'|'remove'} Verb */
/** @typedef {{ids?: string[], all?: boolean, where?: object, set?: string, to?: string} & import('./shapes.js').Correction} Selection */

/**
 * Work that the user has agreed to. `sample` has the IDs of the first few messages.
 * @typedef {{store: string, verb: Verb, selection: Selection, total: number, sample: string[]}} Order
 */

/**
 * How work ended. If `isExact` is false, more may have been done than `progress` says.
 * @typedef {{progress: Progress, isExact: boolean, isStopped: boolean, error: string, status?: number}} Outcome
 */

/** `unclear` is work that ended with something for the user to read. @typedef {'untouched'|'done'|'unclear'} Result */

const WORDS = { move: ['Moving', 'Moved'], replay: ['Replaying', 'Replayed'], remove: ['Removing', 'Removed'] };
/** How long to ask for the count of work that was cut. The server first finishes the write that it has begun. */
const ASK_MS = 5000;
/** The pauses before replayed messages are looked up, to see whether they have failed again. */
const FOLLOW_MS = [1000, 2000, 4000, 8000];

/** @param {number} ms @returns {Promise<void>} */
const pause = ms => new Promise(resolve => setTimeout(resolve, ms));

/** @param {unknown} error @returns {number} 0 if the server did not answer */
export const statusOf = error => /** @type {{status?: number}} */ (error).status ?? 0;

/** @param {string} text @returns {import('./dom.js').View} */
export const problem = text => h('p.callout.bad', { role: 'alert' }, icon('alert'), h('span', null, sentence(text)));

/** @param {string} text @returns {import('./dom.js').View} */
export const warning = text => h('p.callout.warn', null, icon('alert'), h('span', null, sentence(text)));

/**
 * Makes a set of named messages, since only a set tells how far a request came that was cut before any answer.
 * @param {Order} order @param {AbortSignal} signal
 * @returns {Promise<Order>} the same order if it can have no set. The request itself then meets any refusal.
 */
async function withSet(order, signal) {
  const { ids, to, ...correction } = order.selection;
  // A set keeps no correction.
  if (!ids || Object.keys(correction).length > 0) return order;
  try {
    for await (const counted of work(order.store, order.verb, { ids, to, dryRun: true }, signal)) {
      if (counted.set && !counted.partial) return { ...order, selection: { set: counted.set, to } };
    }
  } catch {
    // A consumer may reach a message that a dry run cannot.
  }
  return order;
}

/** @param {Order} order @param {Progress} last what the stream said @returns {Promise<Progress>} finished only if the server said so */
async function askHowFar({ store, selection }, last) {
  // Work that has no set is given one when it begins.
  const set = selection.set ?? last.set;
  if (!set) return last;
  const deadline = AbortSignal.timeout(ASK_MS);
  let latest = last;
  while (!deadline.aborted && !latest.finished) {
    // The first pause lets a request arrive that was still on its way.
    await pause(400);
    try {
      latest = await get(path('stores', store, 'sets', set), deadline);
    } catch (error) {
      if (statusOf(error) === 404) break;
    }
  }
  return latest;
}

/**
 * A browser sends a request again by itself if a connection is cut before any answer. The copy is then refused.
 * @param {Order} order @param {number} status of the refusal @returns {Promise<boolean>}
 */
async function wasSentTwice({ store, selection }, status) {
  if (status !== 409 || !selection.set) return false;
  const first = await get(path('stores', store, 'sets', selection.set), AbortSignal.timeout(ASK_MS)).catch(() => null);
  return !first || !first.finished || first.done > 0;
}

/** @param {Dialog} dialog @param {Order} agreed @returns {Promise<Outcome>} */
export async function perform(dialog, agreed) {
  const { store, verb, total } = agreed;
  const title = `${WORDS[verb][0]} ${plural(total, 'message')}`;
  const stopper = new AbortController();
  const stop = () => stopper.abort();
  /** @type {Progress} */
  let progress = { done: 0, total, skipped: 0 };
  const show = () => dialog.show(title, [
    h('progress', { 'aria-label': WORDS[verb][0], max: total, value: progress.done + progress.skipped + (progress.gone ?? 0) || null }),
    h('p', null, `${count(progress.done)} of ${count(total)} done`, progress.skipped > 0 && `, ${count(progress.skipped)} skipped`),
    !progress.done && processorsOf(store).some(p => p.sending) && h('p', null, 'An attempt is under way. esb waits for it to end before it takes any message.'),
    h('p.muted', null, 'Stopping does not undo what has been done.'),
  ], [button('Stop', stop)], stop);

  // The last action's success must not stand beside this one's failure.
  notify('');
  show();
  const order = await withSet(agreed, stopper.signal);
  if (stopper.signal.aborted) return { progress, isExact: true, isStopped: true, error: '' };
  try {
    for await (progress of work(store, verb, order.selection, stopper.signal)) show();
  } catch (error) {
    const status = statusOf(error);
    // A proxy in front of esb answers 502 or 504 when it has lost the connection itself.
    const isRefusal = status !== 0 && status !== 502 && status !== 504;
    if (isRefusal && !await wasSentTwice(order, status)) return { progress, isExact: true, isStopped: false, error: /** @type {Error} */ (error).message, status };
  }
  if (progress.finished) return { progress, isExact: true, isStopped: false, error: progress.error ?? '' };

  const isStopped = stopper.signal.aborted;
  dialog.show(title, [h('progress', { 'aria-label': 'Asking' }), h('p', null, 'Asking esb how far it came…')], [], () => dialog.close());
  progress = await askHowFar(order, progress);
  const isWhole = progress.finished && progress.done + progress.skipped + (progress.gone ?? 0) >= total;
  return { progress, isExact: Boolean(progress.finished), isStopped, error: isStopped || isWhole ? '' : 'The connection to esb was cut.' };
}

/** @param {Order} order @param {Outcome} outcome @returns {string[]} sentences, the count first */
function account({ store, verb, selection, total }, { progress, isExact }) {
  const { done, skipped, gone = 0 } = progress;
  const did = WORDS[verb][1];
  const to = selection.to ? ` to ${selection.to}` : '';
  if (!isExact) {
    const known = total === 1 ? `Whether the message was ${did.toLowerCase()} is unknown.`
      : `How many were ${did.toLowerCase()} is unknown${done > 0 ? `: at least ${count(done)} of ${count(total)}` : ''}.`;
    return [known, `Look at ${store} to see what is left.`];
  }
  const left = total - done - skipped - gone;
  const amount = done === total ? plural(done, 'message') : `${count(done)} of ${plural(total, 'message')}`;
  return [
    `${did} ${amount}${to}.`,
    gone > 0 ? `${count(gone)} had already left ${store}.` : '',
    skipped > 0 ? `${count(skipped)} could not be ${did.toLowerCase()}, and ${skipped === 1 ? 'stays' : 'stay'} in ${store}.` : '',
    left > 0 ? `${count(left)} ${left === 1 ? 'was' : 'were'} not taken from ${store}.` : '',
  ].filter(Boolean);
}

/** @param {Order} order @param {Outcome} outcome @returns {string} */
function headline({ verb, total }, { progress, isExact, isStopped, error }) {
  if (!isExact) return isStopped ? 'Stopped, with the count unknown' : 'The outcome is unknown';
  if (error) return progress.done > 0 ? `The ${verb === 'remove' ? 'removal' : verb} ended early` : `Could not ${verb} ${plural(total, 'message')}`;
  if (isStopped) return progress.done === total ? 'It had already finished' : 'Stopped';
  return `${WORDS[verb][1]} ${progress.done === total ? '' : `${count(progress.done)} of `}${plural(total, 'message')}`;
}

/** Says if replayed messages fail again, since a replay only puts them back in line. @param {string[]} ids @param {number} total */
async function followReplay(ids, total) {
  for (const ms of FOLLOW_MS) {
    await pause(ms);
    let answers;
    try {
      answers = await Promise.all(ids.map(id => track(id)));
    } catch (error) {
      const isTrackingOff = statusOf(error) === 501;
      if (isTrackingOff) return;
      continue;
    }
    const tracked = answers.flatMap(answer => answer.messages).filter(m => ids.includes(m.id));
    const failures = tracked.map(failureAfterReplay).filter(failure => failure !== undefined);
    if (failures.length > 0) {
      const [{ status, error }] = failures;
      const which = total === 1 ? 'The replayed message' : `At least ${count(failures.length)} of the ${count(total)} replayed messages`;
      notify(`${which} failed again: ${status > 0 ? `${status}, ` : ''}${error}`, true);
      return;
    }
    if (tracked.every(m => m.state === 'delivered')) return;
  }
}

/** @param {Dialog} dialog @param {Order} order @param {Outcome} outcome @returns {Result} */
export function report(dialog, order, outcome) {
  const { progress, isExact, isStopped, error } = outcome;
  const lines = account(order, outcome);
  const arrived = progress.mayHaveArrived ?? [];
  const mayHaveArrived = `An attempt got no answer, so the backend may have received ${arrived.length === 1 ? 'this message' : 'these messages'}:`;
  refresh();
  if (order.verb === 'replay' && progress.done === order.total) followReplay(order.sample.slice(0, 3), progress.done);

  if (isExact && !error && !isStopped && progress.done === order.total && !arrived.length) {
    dialog.close();
    notify(lines[0]);
    return 'done';
  }
  if (!dialog.isOpen) {
    notify([error && sentence(error), ...lines, arrived.length > 0 && `${mayHaveArrived} ${arrived.join(', ')}`].filter(Boolean).join(' '), true);
    return 'unclear';
  }
  const title = headline(order, outcome);
  dialog.tell(title, [
    error && problem(error),
    // A refusal says all there is to say. So does a title that is the count.
    !outcome.status && lines.filter(line => line !== `${title}.`).map(line => h('p', null, line)),
    progress.reasons && h('ul', null, progress.reasons.map(text => h('li', null, text))),
    arrived.length > 0 && [
      h('p.callout.warn', null, icon('alert'), h('span', null, mayHaveArrived)),
      h('ul.ids', null, arrived.map(id => h('li', null, h('a', { href: link('search', id) }, id)))),
    ],
  ]);
  return 'unclear';
}
