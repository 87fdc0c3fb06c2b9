// @ts-check
// Reads a page of a store's messages. With a filter that may take many requests, each of which looks a little further.

import { get, path } from './api.js';
import { h } from './dom.js';
import { isSet } from './filter.js';
import { count, plural } from './format.js';
import { Loaded, ONCE } from './fresh.js';
import { processorsOf, redraw, storeNamed } from './state.js';

/**
 * Where a page starts. `rows` and `scanned` count what came before it.
 * @typedef {{after: string, rows: number, scanned: number, previous: Place|null}} Place
 */

/** @type {Place} */
export const START = { after: '', rows: 0, scanned: 0, previous: null };

/** A search pauses after this long, so that a tab left open does not read a huge store to its end. */
const LOOK_MS = 10_000;

/** @param {any} s a store @returns {boolean} */
export const canBrowse = s => Boolean(s?.capabilities?.includes('browse'));

/** @param {any} s a store @returns {boolean} whether browsing is dear, and other nodes may take its messages */
export const isOnBroker = s => Boolean(s?.capabilities?.includes('durable') && !s.capabilities.includes('data'));

/** @param {string} store @returns {string} a value that changes when its messages do, and costs no request */
export function versionOf(store) {
  const s = storeNamed(store);
  return JSON.stringify([s?.depth, s?.accepted, processorsOf(store).map(p => [p.delivered, p.retried, p.parked, p.dropped])]);
}

/** @param {number} n @returns {string} */
export const allOf = n => (n === 1 ? 'the only message' : `all ${plural(n, 'message')}`);

export class Scan {
  /** @type {import('./shapes.js').Message[]} */
  messages = [];
  /** Where the messages start. */
  place = START;
  /** How many have been looked at, from the start of the store. */
  scanned = 0;
  next = '';
  /** Why the store may hold messages that it did not show. */
  partial = '';
  hasAnswer = false;
  isStopped = false;
  /** The place to start from. The rows that are shown stay until it has answered. @type {Place|null} */
  #goal;
  #want;

  /** @param {string} store @param {import('./filter.js').Filter} filter @param {number} want rows @param {Place} [place] */
  constructor(store, filter, want, place = START) {
    this.store = store;
    this.filter = filter;
    this.#want = want;
    this.#goal = place;
    this.loaded = new Loaded(`The messages of ${store}`, signal => this.#look(signal), ONCE);
  }

  /** @returns {boolean} whether it has looked as far as the store shows */
  get isAtEnd() {
    return this.hasAnswer && !this.next;
  }

  /** @returns {boolean} */
  get isFull() {
    return this.messages.length >= this.#want;
  }

  /** @returns {Place} */
  get nextPlace() {
    return { after: this.next, rows: this.place.rows + this.messages.length, scanned: this.scanned, previous: this.place };
  }

  /** @param {AbortSignal} signal @returns {Promise<true>} */
  async #look(signal) {
    const deadline = performance.now() + LOOK_MS;
    do {
      await this.#readOnce(signal);
      redraw();
    } while (this.next && !this.#hasEnough() && performance.now() < deadline);
    return true;
  }

  /** @returns {boolean} true also for a page that the server cut short because its messages are large */
  #hasEnough() {
    return isSet(this.filter) ? this.isFull : this.messages.length > 0;
  }

  /** @param {AbortSignal} signal */
  async #readOnce(signal) {
    const goal = this.#goal;
    const query = new URLSearchParams({ ...this.filter, limit: String(this.#want - (goal ? 0 : this.messages.length)) });
    const after = goal ? goal.after : this.next;
    if (after) query.set('after', after);
    /** @type {import('./shapes.js').MessagePage} */
    const page = await get(`${path('stores', this.store, 'messages')}?${query}`, signal);
    signal.throwIfAborted();
    if (goal) {
      this.#goal = null;
      this.place = goal;
      this.messages = [];
      this.scanned = goal.scanned;
    }
    this.hasAnswer = true;
    this.messages.push(...page.messages);
    this.scanned += page.scanned;
    this.next = page.next;
    this.partial = page.partial ?? '';
  }

  /** Starts, or carries on after a failure. */
  keepUp() {
    if (!this.isStopped) this.loaded.keepUp();
  }

  /** @param {Place} place */
  goTo(place) {
    this.#goal = place;
    this.lookFurther(0);
  }

  /** @param {number} more rows to make room for, if it is full */
  lookFurther(more) {
    if (this.isFull) this.#want += more;
    this.isStopped = false;
    this.loaded.reload();
    redraw();
  }

  stop() {
    this.isStopped = true;
    this.loaded.cancel();
    redraw();
  }

  /** @returns {string} how far it has looked */
  extent() {
    if (this.isAtEnd && !this.loaded.loading) {
      return this.partial ? `Looked at ${plural(this.scanned, 'message')}, which may not be all.` : `Looked at ${allOf(this.scanned)}.`;
    }
    const s = storeNamed(this.store);
    const total = s?.depth > this.scanned ? ` of ${s.depthAtLeast ? 'at least ' : ''}${count(s.depth)}` : '';
    if (this.loaded.loading) return `Looking… ${count(this.scanned)}${total} so far.`;
    return `Looked at only ${count(this.scanned)}${total} so far.`;
  }

  /** @param {number} more as for lookFurther() @returns {any} the button that stops it, or that goes on */
  control(more) {
    // One key for both, so that the button keeps the focus. A double click would press both.
    /** @param {string} label @param {() => void} act */
    const toggle = (label, act) => h('button.button', { type: 'button', key: 'look', onclick: (/** @type {MouseEvent} */ event) => event.detail > 1 || act() }, label);
    if (this.loaded.loading) return toggle('Stop looking', () => this.stop());
    const mayGoOn = this.#goal ? this.isStopped : !this.isAtEnd && (more > 0 || !this.isFull);
    return mayGoOn && toggle('Look further', () => this.lookFurther(more));
  }
}
