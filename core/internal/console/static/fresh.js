// @ts-check
// The one place that knows how old a figure is. Whatever a page loads, it loads through a Loaded:
//
//   const flows = new Loaded('The flows', signal => get('/flows', signal));
//   load: () => flows.keepUp()
//   view: () => flows.value ? h('div', { class: flows.look() }, ...) : pending(flows)
//
// look() greys what is out of date, and has the frame's banner say from when it is and why.
// pending() is in widgets.js.

import { redraw } from './events.js';

/** How often a value is read again, unless it says otherwise. Also the pause after a failure. */
export const POLL_MS = 2000;
/** The period of a value that is read until it has arrived, and after that only by reload(). */
export const ONCE = Infinity;
// The server gives a store 2 s to answer. With POLL_MS and the frame's beat, this stays under 5 s.
const GRACE_MS = 2300;

/** @typedef {{wall: number, steady: number}} Instant */
/** @typedef {Error & {status?: number}} Failure its status is 0 if the server did not answer */

/** @returns {Instant} */
const now = () => ({ wall: Date.now(), steady: performance.now() });

/**
 * The steady clock stops while a laptop sleeps, and the wall clock can be set back.
 * @param {Instant} then @returns {number} milliseconds
 */
const since = then => Math.max(Date.now() - then.wall, performance.now() - then.steady);

/**
 * An answer that was long on its way, or lay unread through a sleep, is not news.
 * @param {Instant} asked @returns {Instant} when the answer counts as true
 */
function dateOfAnswer(asked) {
  if (since(asked) <= GRACE_MS) return now();
  return { wall: asked.wall + GRACE_MS, steady: asked.steady + GRACE_MS };
}

let lastHeard = now();
/** @type {Set<Loaded<any>>} */
const drawn = new Set();
/** @type {Set<Loaded<any>>} */
const loading = new Set();

/** @returns {boolean} whether no route at all has answered lately */
export function isSilent() {
  return since(lastHeard) > POLL_MS + GRACE_MS;
}

/**
 * A value from the server, with its age and the error of its latest load. It redraws the page when either changes.
 * @template T
 */
export class Loaded {
  /** The latest value, or null before the first. A failure leaves it as it was. @type {T|null} */
  value = null;
  /** Why the latest load failed, or null if it worked. @type {Failure|null} */
  error = null;
  #fetch;
  #every;
  /** @type {Instant|null} */
  #heard = null;
  /** @type {Instant|null} */
  #asked = null;
  /** @type {AbortController|null} */
  #request = null;

  /**
   * @param {string} what names it in the banner, as in "The rates"
   * @param {(signal: AbortSignal) => Promise<T>} fetch
   * @param {number} [every] milliseconds, or ONCE
   */
  constructor(what, fetch, every = POLL_MS) {
    this.what = what;
    this.#fetch = fetch;
    this.#every = every;
  }

  /** @returns {number} when the value was true, as Date.now() counts, or 0 before the first */
  get at() {
    return this.#heard?.wall ?? 0;
  }

  /** @returns {boolean} whether there is a value that can no longer be taken for the present */
  get stale() {
    if (!this.#heard) return false;
    return Boolean(this.error) || isSilent() || since(this.#heard) > this.#every + GRACE_MS;
  }

  /** @returns {boolean} whether a load is under way */
  get loading() {
    return Boolean(this.#request);
  }

  /** @returns {boolean} whether the load under way should have ended by now */
  get overdue() {
    return this.loading && this.#asked !== null && since(this.#asked) > POLL_MS;
  }

  /** @returns {boolean} whether the error may pass by itself, as a 404 or a 400 does not */
  get retrying() {
    if (!this.error) return false;
    const status = this.error.status ?? 0;
    return status === 0 || status === 401 || status === 429 || (status >= 500 && status !== 501);
  }

  /** @returns {string} the class for whatever shows the value. Call it while drawing. */
  look() {
    drawn.add(this);
    return this.stale ? 'stale' : '';
  }

  /** Loads if it is time to, or time to try again. Call it from the page's `load`. */
  keepUp() {
    const pause = this.retrying ? POLL_MS : this.#every;
    if (!this.loading && (!this.#asked || since(this.#asked) >= pause)) this.reload();
  }

  /** Loads now. The answer to an earlier load is never shown. @returns {Promise<void>} which does not reject */
  async reload() {
    this.cancel();
    const request = new AbortController();
    const asked = now();
    this.#request = request;
    this.#asked = asked;
    loading.add(this);
    try {
      const value = await this.#fetch(request.signal);
      if (request.signal.aborted) return;
      this.value = value;
      this.error = null;
      this.#heard = dateOfAnswer(asked);
      if (since(this.#heard) < since(lastHeard)) lastHeard = this.#heard;
    } catch (error) {
      if (request.signal.aborted) return;
      this.error = /** @type {Failure} */ (error);
    }
    this.#request = null;
    loading.delete(this);
    redraw();
  }

  /** Gives up the load under way, if there is one. The next keepUp() loads again. */
  cancel() {
    this.#request?.abort();
    this.#request = null;
    this.#asked = null;
    loading.delete(this);
  }
}

/**
 * A browser opens only six connections to a server, so a page that is left must not keep any.
 * @param {Loaded<any>[]} kept
 */
export function cancelLoadsExcept(kept) {
  for (const loaded of loading) {
    if (!kept.includes(loaded)) loaded.cancel();
  }
}

/** Starts a drawing, in which look() notes what is on the screen. */
export function forgetDrawn() {
  drawn.clear();
}

/** @returns {Loaded<any>[]} what is on the screen and out of date, oldest first */
export function staleOnScreen() {
  return [...drawn].filter(loaded => loaded.stale).sort((a, b) => a.at - b.at);
}
