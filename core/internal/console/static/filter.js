// @ts-check
// A filter on a store's messages: in the address, in a request, in words, and as a form.

import { h } from './dom.js';
import { moment } from './format.js';
import { button } from './widgets.js';

/** The fields that are set, by the names that the API gives them. @typedef {Record<string, string>} Filter */

const NAMES = ['text', 'key', 'status', 'error', 'since', 'until', 'cause'];

/** @param {URLSearchParams} query @returns {Filter} */
export function filterIn(query) {
  return Object.fromEntries(NAMES.map(name => [name, query.get(name) ?? '']).filter(([, value]) => value));
}

/** @param {Filter} filter @returns {boolean} */
export const isSet = filter => Object.keys(filter).length > 0;

/** @param {Filter} filter @returns {object} the `where` of a selection */
export function whereOf(filter) {
  // A status that is no number is sent as it is, to be refused. Leaving it out would take more messages.
  return /^\d{1,9}$/.test(filter.status ?? '') ? { ...filter, status: Number(filter.status) } : filter;
}

/** @param {Filter} filter @param {string} cause its cause, in words @returns {string[]} */
export function inWords(filter, cause) {
  return [
    filter.cause && `Cause: ${cause}`,
    filter.text && `The body or ID has “${filter.text}”`,
    filter.key && `The key is “${filter.key}”`,
    filter.status && (filter.status === '0' ? 'No backend answered' : `The status is ${filter.status}`),
    filter.error && `The error has “${filter.error}”`,
    filter.since && `Stored since ${moment(filter.since)}`,
    filter.until && `Stored until ${moment(filter.until)}`,
  ].filter(Boolean);
}

/** @param {string} [time] @returns {string} the value of a field for a local time */
const localTime = time => (time && Date.parse(time) ? moment(time).replace(' ', 'T') : '');

/** @param {HTMLFormElement} form @returns {Filter} */
function filterTyped(form) {
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    const text = String(value).trim();
    const isTime = text && (name === 'since' || name === 'until');
    query.set(name, isTime ? new Date(text).toISOString() : text);
  }
  return filterIn(query);
}

export class FilterForm {
  /** Fields keep what was typed until their key changes. */
  #key = 0;
  #isOpen = false;
  #apply;

  /** @param {(filter: Filter) => void} apply */
  constructor(apply) {
    this.#apply = apply;
  }

  /** Applies a filter that was not typed. @param {Filter} filter */
  replace(filter) {
    this.#key++;
    this.#apply(filter);
  }

  /** @param {Filter} filter the one in force @param {string} cause its cause, in words @returns {import('./dom.js').View} */
  view(filter, cause) {
    /** @param {string} name @param {string} label @param {object} [props] */
    const field = (name, label, props) => h('label', { class: `by-${name}` }, label,
      h('input', { name, 'aria-label': label, autocomplete: 'off', spellcheck: 'false', defaultValue: filter[name] ?? '', ...props }));
    /** @param {string} name @param {string} label */
    const time = (name, label) => field(name, label, { type: 'datetime-local', step: 1, max: '9999-12-31T23:59:59', defaultValue: localTime(filter[name]) });
    /** @param {SubmitEvent} event */
    const onsubmit = event => {
      event.preventDefault();
      const typed = filterTyped(/** @type {HTMLFormElement} */ (event.target));
      this.#apply(filter.cause ? { ...typed, cause: filter.cause } : typed);
    };
    /** @param {{target: HTMLDetailsElement}} event */
    const ontoggle = event => { this.#isOpen = event.target.open; };
    return h('form.filters', { key: this.#key, 'aria-label': 'Filter', onsubmit },
      h('div.fields', null,
        field('text', 'Text in the body or ID'),
        field('key', 'Business key'),
        field('status', 'Status', { inputmode: 'numeric', pattern: '\\s*[0-9]{1,3}\\s*', title: 'A number such as 422, or 0 if no backend answered' }),
        field('error', 'Text in the error'),
        h('div.actions', null, h('button.button', null, 'Filter'), isSet(filter) && button('Clear', () => this.replace({}), { class: 'quiet' }))),
      h('details', { open: this.#isOpen || Boolean(filter.since || filter.until), ontoggle },
        h('summary', null, 'By time'),
        h('div.fields', null, time('since', 'Stored since'), time('until', 'Stored until'))),
      filter.cause && h('p.cause', null, h('span.muted', null, 'Only this cause: '), cause));
  }
}
