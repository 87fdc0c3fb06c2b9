// Pages through a store's messages, filters them, and acts on those that are selected or that match.

import { move, remove, replay } from './bulk.js';
import { h } from './dom.js';
import { Failures, causeInWords } from './failures.js';
import { FilterForm, filterIn, inWords, isSet, whereOf } from './filter.js';
import { count, timeOf } from './format.js';
import { messageTable, sentence } from './rows.js';
import { START, Scan, canBrowse, isOnBroker, versionOf } from './scan.js';
import { link, redraw, setQuery, storeNamed } from './state.js';
import { button, card, empty, icon, pending } from './widgets.js';

const PAGE = 25;
/** For this long after an action the list follows the store, since a replayed message may come straight back. */
const FOLLOW_MS = 6000;

/**
 * Where the user is in a list. It outlives the page while one of the store's messages is open.
 * @type {{store: string, query: string, place: import('./scan.js').Place, selected: Set<string>}|null}
 */
let kept = null;

addEventListener('hashchange', () => {
  const [address] = location.hash.split('?');
  if (kept && !`${address}/`.startsWith(`${link('stores', kept.store)}/`)) kept = null;
});

/** @param {string} store @returns {string} the address of its list, with the filter that the user left it with */
export function listLink(store) {
  return link('stores', store) + (kept?.store === store && kept.query ? `?${kept.query}` : '');
}

/** Unticks a message that has been taken from its own page. @param {string} id */
export function untick(id) {
  kept?.selected.delete(id);
}

/** The list is read when the user asks, so that rows hold still and a broker is not browsed on every poll. */
export class Browser {
  #store;
  #scan;
  #failures;
  #form = new FilterForm(filter => this.#filterBy(filter));
  #selected = new Set();
  /** The store's version when the first page was last read. */
  #version = '';
  #followsUntil = 0;
  /** The rows that were last shown, and where they started. */
  #shown = { after: '', messages: [] };

  /** @param {string} store @param {URLSearchParams} query */
  constructor(store, query) {
    const filter = filterIn(query);
    const isReturn = kept?.store === store && kept.query === String(new URLSearchParams(filter));
    this.#store = store;
    this.#failures = new Failures(store);
    this.#scan = new Scan(store, filter, PAGE, isReturn ? kept.place : START);
    if (isReturn) this.#selected = kept.selected;
  }

  /** @returns {boolean} whether counting failures, which reads the whole store, is likely to find any */
  #hasFailures() {
    const { messages, filter } = this.#scan;
    return storeNamed(this.#store).parking || Boolean(filter.cause) || messages.some(m => m.failure || m.attempts.length > 0);
  }

  /** @returns {boolean} whether the store has changed, and reading again would disturb nobody and cost little */
  #shouldFollow() {
    const scan = this.#scan;
    const s = storeNamed(this.#store);
    if (this.#version === versionOf(this.#store) || !scan.hasAnswer || scan.loaded.loading) return false;
    if (s.depth === 0 && !s.depthAtLeast) return scan.messages.length > 0 || this.#failures.loaded.value?.groups.length > 0;
    if (performance.now() < this.#followsUntil) return !this.#selected.size && scan.place === START;
    const isBare = !scan.messages.length && !isSet(scan.filter) && scan.place === START;
    // A busy broker's store is empty at one moment and not at the next.
    return isBare && (!isOnBroker(s) || Date.now() - scan.loaded.at > 10_000);
  }

  /** Reads what has not been read, or has failed to be. */
  keepUp() {
    if (!canBrowse(storeNamed(this.#store))) return;
    this.#version ||= versionOf(this.#store);
    if (this.#shouldFollow()) this.#read(START);
    // An empty list of an empty store is true, whatever has passed through.
    if (storeNamed(this.#store).depth === 0 && this.#scan.isAtEnd && !this.#scan.messages.length) this.#version = versionOf(this.#store);
    this.#scan.keepUp();
    if (this.#hasFailures() || this.#failures.loaded.error) this.#failures.loaded.keepUp();
  }

  /** Reads the list and the causes again. @param {import('./scan.js').Place} place */
  #read(place) {
    this.#version = versionOf(this.#store);
    if (this.#failures.loaded.value || this.#failures.loaded.error) this.#failures.loaded.reload();
    this.#scan.goTo(place);
  }

  /** Unticks the messages that a new reading of the same page no longer has. */
  #untickGone() {
    const { messages, place, loaded, hasAnswer } = this.#scan;
    if (!hasAnswer || loaded.loading) return;
    const before = this.#shown.after === place.after ? this.#shown.messages : [];
    for (const { id } of before) {
      if (!messages.some(m => m.id === id)) this.#selected.delete(id);
    }
    this.#shown = { after: place.after, messages };
  }

  /** @param {import('./filter.js').Filter} filter */
  #filterBy(filter) {
    this.#scan.loaded.cancel();
    this.#scan = new Scan(this.#store, filter, PAGE);
    this.#selected = new Set();
    this.#version = versionOf(this.#store);
    setQuery(new URLSearchParams(filter));
    this.#scan.goTo(START);
  }

  /** @param {typeof move} action @param {import('./work.js').Selection} selection @param {string[]} about */
  async #act(action, selection, about) {
    const { messages, place } = this.#scan;
    const goesWhenEmpty = storeNamed(this.#store).unconfigured;
    const result = await action(this.#store, selection, about);
    if (result === 'untouched' || (goesWhenEmpty && result === 'done' && selection.all)) return;
    if (result === 'done') this.#selected.clear();
    this.#followsUntil = performance.now() + FOLLOW_MS;
    // The rows' numbers stay true only if no earlier page has lost any.
    const staysOnPage = selection.ids?.length < messages.length && selection.ids.every(id => messages.some(m => m.id === id));
    this.#read(staysOnPage ? place : START);
  }

  /** @param {string} label @param {string[]} ids @returns {import('./dom.js').View} */
  #checkbox(label, ids) {
    const chosen = ids.filter(id => this.#selected.has(id)).length;
    const onchange = event => {
      for (const id of ids) this.#selected[event.target.checked ? 'add' : 'delete'](id);
      redraw();
    };
    return h('input', { type: 'checkbox', 'aria-label': label, checked: chosen === ids.length, indeterminate: chosen > 0 && chosen < ids.length, onchange });
  }

  /** @returns {boolean} */
  #isParked() {
    return storeNamed(this.#store).parking || this.#scan.messages.some(m => m.failure);
  }

  /** @returns {any[]} the buttons, for the selected messages, or else for those that match, or else for all */
  #tools() {
    const { filter, messages } = this.#scan;
    const n = this.#selected.size;
    let which = 'all';
    let selection = { all: true };
    let about = [];
    if (n > 0) {
      which = `${count(n)} selected`;
      selection = { ids: [...this.#selected] };
    } else if (isSet(filter)) {
      which = 'matching';
      selection = { where: whereOf(filter) };
      about = inWords(filter, this.#failures.describe(filter.cause));
    }
    const act = (label, action, look) => button(`${label} ${which}${n && action === replay ? '' : '…'}`, () => this.#act(action, selection, about), { key: label, class: look });
    const elsewhere = n - messages.filter(m => this.#selected.has(m.id)).length;
    const deselect = () => {
      this.#selected.clear();
      redraw();
    };
    return [
      elsewhere > 0 && h('span.muted', null, `${count(elsewhere)} not on this page`),
      n > 0 && button('Select none', deselect, { class: 'quiet' }),
      this.#isParked() && act('Replay', replay, 'primary'), act('Move', move), act('Remove', remove, 'danger'),
    ];
  }

  /** @returns {any} what stands in place of rows */
  #noRows() {
    const scan = this.#scan;
    if (!scan.hasAnswer) return scan.isStopped ? h('p.none', null, 'Stopped.') : pending(scan.loaded);
    if (!scan.isAtEnd) return h('p.none', null, 'None found so far.');
    if (scan.place !== START) return h('p.none', null, isSet(scan.filter) ? 'No more messages match.' : 'There are no more messages to show.');
    if (isSet(scan.filter)) return empty('search', scan.partial ? 'No match was found' : 'No message matches', 'Change the filter, or clear it.');
    if (scan.partial) return h('p.none', null, 'The store shows no messages.');
    return empty('check', 'No messages are waiting', 'Those that arrive and are not delivered at once appear here.');
  }

  /** @returns {import('./dom.js').View} */
  #footer() {
    const scan = this.#scan;
    const { messages, place, loaded } = scan;
    const isFiltered = isSet(scan.filter);
    const sentences = [
      messages.length > 0 && `${isFiltered ? 'Matches ' : ''}${count(place.rows + 1)}–${count(place.rows + messages.length)}, oldest first.`,
      isFiltered && scan.extent(),
      !isFiltered && scan.isAtEnd && place !== START && !scan.partial && 'This is the last page.',
      loaded.at > 0 && `Read at ${timeOf(loaded.at)}.`,
      loaded.at > 0 && this.#version !== versionOf(this.#store) && 'The store may have changed since.',
    ];
    const hasPages = place !== START || (messages.length > 0 && Boolean(scan.next));
    return h('footer.card-foot', null,
      h('span.muted', null, sentences.filter(Boolean).join(' ')),
      h('div.actions', null,
        isFiltered && scan.control(0),
        button('Refresh', () => this.#read(START)),
        hasPages && [
          button('Previous', () => scan.goTo(place.previous), { disabled: !place.previous }),
          button('Next', () => scan.goTo(scan.nextPlace), { disabled: !scan.next }),
        ]));
  }

  /** @returns {any} */
  #failuresView() {
    const show = group => {
      this.#form.replace({ cause: group.cause });
      document.querySelector('.filters')?.closest('section').scrollIntoView({ block: 'nearest' });
    };
    const replayThese = group => this.#act(replay, { where: { cause: group.cause } }, [`Cause: ${causeInWords(group)}`]);
    return this.#failures.view(this.#scan.filter.cause, show, this.#isParked() ? replayThese : null);
  }

  /** @returns {any} */
  view() {
    if (!canBrowse(storeNamed(this.#store))) {
      return card('Messages', this.#tools(), empty('store', 'This store cannot be browsed', 'Its class does not show messages without taking them.'));
    }
    const scan = this.#scan;
    const { messages, filter } = scan;
    this.#untickGone();
    if (scan.hasAnswer) kept = { store: this.#store, query: String(new URLSearchParams(filter)), place: scan.place, selected: this.#selected };
    const ticks = { has: id => this.#selected.has(id), box: (label, ids) => this.#checkbox(label, ids) };
    const hasAny = messages.length > 0 || scan.place !== START || Boolean(scan.next) || this.#selected.size > 0;
    return [
      this.#failuresView(),
      card('Messages', hasAny && this.#tools(),
        (hasAny || isSet(filter)) && this.#form.view(filter, this.#failures.describe(filter.cause)),
        scan.hasAnswer && scan.loaded.error && pending(scan.loaded),
        h('div.rows', { class: scan.loaded.look() }, messages.length > 0 ? messageTable(this.#store, messages, ticks) : this.#noRows()),
        scan.partial && h('p.callout.warn', null, icon('alert'), sentence(scan.partial)),
        this.#footer()),
    ];
  }
}
