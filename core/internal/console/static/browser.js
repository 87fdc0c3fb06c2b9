// Pages through a store's messages, and acts on those that are selected.

import { get, path } from './api.js';
import { move, remove, replay } from './bulk.js';
import { isBlocked } from './controls.js';
import { h } from './dom.js';
import { count, moment, size } from './format.js';
import { link, processorsOf, redraw, storeNamed } from './state.js';
import { badge, button, card, empty, icon, table } from './widgets.js';

const PAGE = 25;

/** The list is read when the user asks, so that rows hold still and a broker is not browsed on every poll. */
export class Browser {
  #store;
  #page = null;
  #error = '';
  /** The `after` of each page up to the one shown. */
  #trail = [''];
  #selected = new Set();
  #readAt = '';
  #reading = null;

  /** @param {string} store */
  constructor(store) {
    this.#store = store;
  }

  /** @returns {string} a value that changes when the store's content does */
  #version() {
    const s = storeNamed(this.#store);
    return `${s?.depth} ${s?.accepted}`;
  }

  /** @returns {boolean} */
  #browsable() {
    return Boolean(storeNamed(this.#store).capabilities?.includes('browse'));
  }

  /** Reads by itself only when there are no rows to disturb, or the store has run empty. */
  keepUp() {
    const undisturbed = !this.#page?.messages.length || storeNamed(this.#store).depth === 0;
    if (this.#browsable() && !this.#reading && undisturbed && this.#readAt !== this.#version()) this.#read(['']);
  }

  /** @param {string[]} trail */
  async #read(trail) {
    const after = trail.at(-1) ? `&after=${encodeURIComponent(trail.at(-1))}` : '';
    const reading = get(`${path('stores', this.#store, 'messages')}?limit=${PAGE}${after}`);
    this.#reading = reading;
    const page = await reading.catch(error => error);
    if (this.#reading !== reading) return;
    this.#reading = null;
    this.#readAt = this.#version();
    if (page instanceof Error) {
      [this.#error, this.#page, this.#trail] = [page.message, null, ['']];
    } else if (!page.messages.length && trail.length > 1) {
      this.#read(trail.slice(0, -1));
    } else {
      [this.#error, this.#page, this.#trail] = ['', page, trail];
    }
    this.#selected = new Set(this.#page?.messages.map(m => m.id).filter(id => this.#selected.has(id)));
    redraw();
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

  /** @returns {any[]} the buttons, for the selected messages or else for all */
  #tools() {
    const n = this.#selected.size;
    const act = (label, action, look) => button(`${label} ${n ? `${n} selected` : 'all'}${n && action === replay ? '' : '…'}`, async () => {
      const goesWhenEmpty = storeNamed(this.#store).unconfigured;
      const done = await action(this.#store, n ? { ids: [...this.#selected] } : { all: true });
      if (!(goesWhenEmpty && done && !n)) await this.#read(this.#trail);
    }, { key: label, class: look });
    const parked = storeNamed(this.#store).parking || this.#page?.messages.some(m => m.failure);
    return [parked && act('Replay', replay, 'primary'), act('Move', move), act('Remove', remove, 'danger')];
  }

  /** @param {any} m @returns {import('./dom.js').View} */
  #row(m) {
    const blocked = processorsOf(this.#store).find(p => isBlocked(p) && p.blockedBy === m.id);
    const f = m.failure;
    const note = f ? f.error || `Status ${f.status}` : `${m.method} ${m.to}`;
    return h('tr', { key: m.id, class: this.#selected.has(m.id) && 'selected' },
      h('td.tick', null, this.#checkbox(`Select ${m.id}`, [m.id])),
      h('td', null, h('a.id', { href: link('stores', this.#store, 'messages', m.id), title: m.id }, m.id)),
      h('td.time', null, moment(m.storedAt)),
      h('td.fill', { title: note }, blocked ? badge({ level: 'bad', icon: 'stop', label: `Blocks ${blocked.name}` }) : note),
      h('td.number', null, size(m.bodySize)));
  }

  /** @returns {import('./dom.js').View} */
  view() {
    const reload = button('Refresh', () => this.#read(this.#trail));
    if (!this.#browsable()) return card('Messages', this.#tools(), empty('store', 'This store cannot be browsed', 'Its class does not show messages without taking them.'));
    if (this.#error) return card('Messages', reload, h('p.callout.bad', null, icon('alert'), this.#error));
    if (!this.#page) return card('Messages', null, h('p.loading', null, 'Loading…'));
    const { messages, next } = this.#page;
    if (!messages.length) return card('Messages', reload, empty('check', 'No messages are waiting', 'Those that arrive and are not delivered at once appear here.'));
    const first = (this.#trail.length - 1) * PAGE + 1;
    return card('Messages', this.#tools(),
      table([this.#checkbox('Select this page', messages.map(m => m.id)), 'ID', 'Stored', messages.some(m => m.failure) ? 'Failure' : 'Request', '#Size'], messages.map(m => this.#row(m))),
      h('footer.card-foot', null,
        h('span.muted', null, `${count(first)}–${count(first + messages.length - 1)}, oldest first.`, this.#readAt !== this.#version() && ' The store may have changed since.'),
        h('div.actions', null, reload,
          button('Previous', () => this.#read(this.#trail.slice(0, -1)), { disabled: this.#trail.length === 1 }),
          button('Next', () => this.#read([...this.#trail, next]), { disabled: !next }))));
  }
}
