// @ts-check
// A store's failures by cause, each with a way to show and to replay its messages.

import { call, path } from './api.js';
import { h } from './dom.js';
import { count, moment, plural, timeOf } from './format.js';
import { Loaded, ONCE } from './fresh.js';
import { failureText, sentence } from './rows.js';
import { allOf, isOnBroker, versionOf } from './scan.js';
import { redraw, storeNamed } from './state.js';
import { button, card, icon, pending } from './widgets.js';

/** @typedef {import('./shapes.js').FailureGroup} Group */
/** @typedef {{groups: Group[], scanned: number, partial: string}} Causes */

/** How many messages of a broker's store are looked at before the user asks for more. */
const FIRST_ON_BROKER = 10_000;
const SHOWN = 5;

/** @param {Group} group @returns {string} */
export const causeInWords = group => (group.status > 0 ? `${group.status}, ${group.error}` : group.error);

export class Failures {
  #store;
  #looksAtAll = false;
  #showsAll = false;
  /** The store's version when the causes were read. */
  version = '';

  /** @param {string} store */
  constructor(store) {
    this.#store = store;
    /** @type {Loaded<Causes>} */
    this.loaded = new Loaded('The failures by cause', signal => this.#read(signal), ONCE);
  }

  /** @returns {boolean} */
  #isLimited() {
    return !this.#looksAtAll && isOnBroker(storeNamed(this.#store));
  }

  /** @param {AbortSignal} signal @returns {Promise<Causes>} */
  async #read(signal) {
    this.version = versionOf(this.#store);
    const response = await call(path('stores', this.#store, 'failures') + (this.#isLimited() ? `?limit=${FIRST_ON_BROKER}` : ''), { signal });
    return { groups: await response.json(), scanned: Number(response.headers.get('ESB-Scanned')), partial: response.headers.get('ESB-Partial') ?? '' };
  }

  /** @param {string} cause @returns {string} */
  describe(cause) {
    const group = this.loaded.value?.groups.find(other => other.cause === cause);
    return group ? causeInWords(group) : 'one that the list of failures does not have';
  }

  /**
   * @param {string} chosen the cause that the list of messages is filtered by
   * @param {(group: Group) => void} show
   * @param {((group: Group) => void)|null} replay null if the messages are not parked
   * @returns {any} nothing if no message has failed
   */
  view(chosen, show, replay) {
    const title = 'Failures by cause';
    const { loaded } = this;
    if (!loaded.value) return (loaded.loading || loaded.error) && card(title, null, pending(loaded));
    const { groups, scanned, partial } = loaded.value;
    if (!groups.length && !partial) return null;

    /** @param {Group} group */
    const item = group => h('li', { key: group.cause, class: group.cause === chosen && 'selected' },
      h('strong.number', null, partial && '≥ ', count(group.count)),
      h('div', null,
        h('p', null, failureText(group)),
        group.last && h('p.muted.small', null, moment(group.first) === moment(group.last) ? moment(group.last) : `From ${moment(group.first)} to ${moment(group.last)}`)),
      h('div.actions', null, button('Show', () => show(group)), replay && button('Replay these…', () => replay(group))));
    const lookFurther = () => {
      this.#looksAtAll = true;
      loaded.reload();
      redraw();
    };
    const showAll = () => {
      this.#showsAll = true;
      redraw();
    };
    const shown = this.#showsAll ? groups : groups.slice(0, SHOWN);
    const extent = `Looked at ${partial ? `only ${plural(scanned, 'message')}` : allOf(scanned)}, at ${timeOf(loaded.at)}.`;
    return card(title, null,
      h('ul.causes', { class: loaded.look() }, shown.map(item)),
      partial && h('p.callout.warn', null, icon('alert'), sentence(partial)),
      h('footer.card-foot', null,
        h('span.muted', null, extent, loaded.loading ? ' Counting again…' : this.version !== versionOf(this.#store) && ' The store may have changed since.'),
        h('div.actions', null,
          shown.length < groups.length && button(`Show all ${count(groups.length)} causes`, showAll),
          this.#isLimited() && partial && scanned >= FIRST_ON_BROKER && button('Look at all', lookFurther))));
  }
}
