// The list of stores, and the page of one.

import { get } from './api.js';
import { unconfiguredAdvice } from './attention.js';
import { Browser } from './browser.js';
import { canForget, forget } from './bulk.js';
import { Charts, sparkline } from './chart.js';
import { h } from './dom.js';
import { count, depth, matches, messages, rate, recent } from './format.js';
import { processorHealth, storeHealth, weight } from './health.js';
import { processorTable } from './processors.js';
import { atMostEvery, link, processorsOf, state, storeNamed } from './state.js';
import { badge, button, card, code, empty, facts, filterBox, icon, pageHead, table } from './widgets.js';

/** @param {any} s @returns {number} the weight of its worst trouble, or its processors' */
const worst = s => Math.max(...[storeHealth(s), ...processorsOf(s.name).map(processorHealth)].map(weight));

/** @param {any} s @returns {boolean} whether there is no store to show messages of */
const isUnopened = s => Boolean(s.unconfigured && s.error);

/** @returns {import('./state.js').Page} */
export function storesPage() {
  let filter = '';
  let history = null;
  const row = s => h('tr', { key: s.name },
    h('td', null, h('a.subject', { href: link('stores', s.name) }, s.name)),
    h('td', null, badge(storeHealth(s))),
    h('td.muted', null, s.class),
    h('td', null, h('div.names', null, processorsOf(s.name).map(p =>
      [h('a', { href: link('processors', p.name) }, p.name), weight(processorHealth(p)) > 0 && badge(processorHealth(p))]))),
    h('td.number', null, rate(recent(history?.stores?.[s.name]?.accepted))),
    h('td.number', null, h('strong', null, depth(s))),
    h('td', null, sparkline(history?.stores?.[s.name]?.depth)));
  return {
    title: 'Stores',
    load: atMostEvery(5000, async () => { history = await get('/history?samples=60'); }),
    view() {
      const stores = state.stores.filter(s => matches(s.name, filter)).sort((a, b) => worst(b) - worst(a));
      let content = table(['Store', 'State', 'Class', 'Processors', '#Stored', '#Depth', 'Depth, 5 min'], stores.map(row));
      if (!state.stores.length) content = empty('store', 'No message stores', 'Deploy a ', code('<messageStore>'), ' with ', code('esb deploy FILE'), '.');
      else if (!stores.length) content = empty('store', 'No store matches', `None has “${filter}” in its name.`);
      return [
        pageHead({ title: 'Stores', below: 'Where messages wait until they are delivered.' }, state.stores.length > 0 && filterBox('Filter by name', text => { filter = text; })),
        h('div.card', null, content),
      ];
    },
  };
}

/** @param {string} name @param {URLSearchParams} query @returns {import('./state.js').Page} */
export function storePage(name, query) {
  const charts = new Charts(name);
  const browser = new Browser(name, query);
  const above = [['Stores', link('stores')]];
  return {
    title: name,
    async load() {
      if (!storeNamed(name)) return;
      if (!isUnopened(storeNamed(name))) browser.keepUp();
      await charts.load();
    },
    view() {
      const s = storeNamed(name);
      if (!s) {
        return [pageHead({ title: name, above }),
          h('div.card', null, empty('store', 'No such store', 'A store that is no longer configured goes once it is empty. A fail store appears when the first message is parked.'))];
      }
      const processors = processorsOf(name);
      const past = charts.history?.stores?.[name];
      return [
        pageHead({ title: name, above, beside: badge(storeHealth(s)), below: `${messages(s)}${s.deferred ? ` (${count(s.deferred)} deferred)` : ''} · ${count(s.accepted)} stored since esb started · ${s.class}` },
          canForget(s) && button('Forget…', () => forget(name))),
        s.unconfigured && h('p.callout.warn', null, icon('alert'), `This store is no longer configured. ${unconfiguredAdvice(s)}`),
        s.error && h('p.callout.bad', null, icon('alert'), s.error),
        s.refusal && h('p.callout.bad', null, icon('alert'), `The last write failed: ${s.refusal}`),
        s.warning && h('p.callout.warn', null, icon('alert'), s.warning),
        processors.length > 0 && card('Processors', null, processorTable(processors, charts.history)),
        card('Activity', charts.rangeChoice(), h('div.charts', null,
          charts.view('Depth', [{ label: 'Messages', values: past?.depth }], count),
          charts.view('Messages a second', [{ label: 'Stored', values: past?.accepted }, ...charts.rates(processors)], rate))),
        !isUnopened(s) && browser.view(),
        card('Settings', null, facts([['Class', s.class], ['Capabilities', s.capabilities?.join(', ')],
          ...Object.entries(s.parameters ?? {}).map(([key, value]) => [key, code(value)])])),
      ];
    },
  };
}
