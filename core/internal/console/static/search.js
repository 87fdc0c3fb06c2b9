// @ts-check
// The page that the search box leads to: what is tracked under an ID or a key, and the stored messages that have the text.

import { h } from './dom.js';
import { count, plural, timeOf } from './format.js';
import { messageTable, sentence } from './rows.js';
import { Scan, canBrowse, isOnBroker } from './scan.js';
import { link, redraw, state, storeNamed } from './state.js';
import { coverage, isOff, stateBadge, timeline, trackingOf, whyNoTracking } from './timeline.js';
import { button, card, code, empty, icon, pageHead, pending } from './widgets.js';

/** @typedef {import('./dom.js').View} View */

const ROWS = 10;
/** A browser opens six connections to a server, and the polls need some. */
const AT_ONCE = 2;

/** @param {import('./shapes.js').Tracked} tracked @returns {View} */
function trackedView(tracked) {
  const { id, key, store } = tracked;
  return h('article.tracked', { key: id },
    h('header', null,
      h('div.row', null, stateBadge(tracked.state), key && h('strong.business-key', null, key), code(id), store && h('span.muted', null, `in ${store}`)),
      store && h('a.button', { href: link('stores', store, 'messages', id) }, 'Open the message')),
    timeline(tracked),
    store && isOnBroker(storeNamed(store)) && h('p.none', null, `${store} is on a broker, so another node may have taken the message since.`));
}

/** @param {ReturnType<typeof trackingOf>} tracking @param {string} text @param {number} shown @param {() => void} showMore @returns {View} */
function trackedCard(tracking, text, shown, showMore) {
  const title = 'With this ID or business key';
  if (!tracking.value) return card(title, null, whyNoTracking(tracking));
  const { messages } = tracking.value;
  return card(title, messages.length > 1 && h('span.muted', null, `${plural(messages.length, 'message')}, the latest first`),
    h('div', { class: tracking.look() }, messages.length ? messages.slice(0, shown).map(trackedView) : h('p.none', null, `No tracked message has the ID or key “${text}”.`)),
    h('footer.card-foot', null, h('span.muted', null, coverage(tracking.value)), messages.length > shown && button('Show more', showMore)));
}

/** @param {Scan} scan @returns {boolean} whether it has looked everywhere and found nothing */
const isFruitless = scan => scan.isAtEnd && !scan.partial && !scan.messages.length && !scan.loaded.error;

/** @param {Scan} scan @returns {View} */
function scanView(scan) {
  const { store, messages, loaded } = scan;
  const isQueued = !scan.hasAnswer && !loaded.loading && !loaded.error && !scan.isStopped;
  const found = `${count(messages.length)} found.`;
  return h('article.found', { key: store, class: loaded.look() },
    h('header', null,
      h('div.row', null,
        h('a.subject', { href: `${link('stores', store)}?${new URLSearchParams(scan.filter)}` }, store),
        h('span.muted', null, isQueued ? 'Not looked at yet.' : `${found} ${scan.extent()}`)),
      scan.control(ROWS)),
    loaded.error && pending(loaded),
    scan.partial && h('p.callout.warn', null, icon('alert'), sentence(scan.partial)),
    messages.length > 0 && messageTable(store, messages));
}

/** @param {any} s a store @returns {boolean} */
const isEmpty = s => s?.depth === 0 && !s.depthAtLeast;

/** The text search of every store. It runs once, since browsing a broker is dear. */
class StoreSearch {
  #startedAt = Date.now();
  #unbrowsable = state.stores.filter(s => !canBrowse(s) && !isEmpty(s)).map(s => s.name);
  #scans;

  /** @param {string} text */
  constructor(text) {
    // A message that is looked for has most often been parked.
    const stores = state.stores.filter(canBrowse).sort((a, b) => b.parking - a.parking);
    // The depth of a store on this node may be a poll old, and looking there costs nothing.
    this.#scans = stores.filter(s => !isOnBroker(s) || !isEmpty(s)).map(s => new Scan(s.name, { text }, ROWS));
  }

  keepUp() {
    // Those that fail come last, so that they cannot keep the others from their turn.
    const inTurn = this.#scans.toSorted((a, b) => Number(a.loaded.retrying) - Number(b.loaded.retrying));
    for (const scan of inTurn) {
      const running = this.#scans.filter(other => other.loaded.loading).length;
      // An empty store answers at once, and there may be dozens.
      if (running < AT_ONCE || isEmpty(storeNamed(scan.store))) scan.keepUp();
    }
  }

  stop() {
    for (const scan of this.#unfinished()) scan.stop();
  }

  /** @returns {Scan[]} */
  #unfinished() {
    return this.#scans.filter(scan => scan.loaded.loading || (!scan.isStopped && (scan.loaded.retrying || !(scan.hasAnswer || scan.loaded.error))));
  }

  /** @param {() => void} again @param {boolean} isTracked @returns {View} */
  view(again, isTracked) {
    const fruitless = this.#scans.filter(isFruitless);
    const others = this.#scans.filter(scan => !isFruitless(scan));
    const scanned = fruitless.reduce((sum, scan) => sum + scan.scanned, 0);
    const nothing = others.length ? 'The other stores have none' : 'No stored message has this text';
    const delivered = isTracked ? 'is found only by its ID or key' : 'cannot be found';
    const tool = this.#unfinished().length ? button('Stop the search', () => this.stop()) : button('Search again', again);
    return card('With this text in the body or ID', tool,
      others.map(scanView),
      (fruitless.length > 0 || !others.length) && h('p.none', null, `${nothing}${this.#unbrowsable.length ? ', of those that can be searched' : ''}: looked at ${plural(scanned, 'message')}.`),
      this.#unbrowsable.length > 0 && h('p.callout.warn', null, icon('alert'), `Not searched, since they cannot be browsed: ${this.#unbrowsable.join(', ')}.`),
      h('footer.card-foot', null, h('span.muted', null, `Searched at ${timeOf(this.#startedAt)}. A message that has been delivered ${delivered}.`)));
  }
}

/** @param {string} text @returns {import('./state.js').Page} */
export function searchPage(text) {
  if (!text.trim()) {
    return { title: 'Search', view: () => h('div.card', null, empty('search', 'Find a message', 'Type its ID, its business key or some of its text in the box above.')) };
  }
  const tracking = trackingOf(text);
  /** Made once the stores are known. @type {StoreSearch|null} */
  let search = null;
  let shown = ROWS;
  const showMore = () => {
    shown += ROWS;
    redraw();
  };
  const again = () => {
    search?.stop();
    search = new StoreSearch(text);
    redraw();
  };
  return {
    title: `Search for ${text}`,
    load() {
      if (!isOff(tracking)) tracking.keepUp();
      search ??= new StoreSearch(text);
      search.keepUp();
    },
    view() {
      search ??= new StoreSearch(text);
      return [pageHead({ title: `Search for “${text}”` }), trackedCard(tracking, text, shown, showMore), search.view(again, !isOff(tracking))];
    },
  };
}
