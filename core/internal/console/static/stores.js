// The list of stores, and the page of one.

import { Browser } from './browser.js';
import { canForget, forget } from './bulk.js';
import { Charts, SPARK_SAMPLES, sparkline } from './chart.js';
import { h } from './dom.js';
import { count, depth, matches, messages, rate } from './format.js';
import { healthOf, processorBadge, storeBadge, weight } from './health.js';
import { processorTable } from './processors.js';
import { loadedHistory, presentRate, rateView, rateWindow } from './rates.js';
import { link, lists, processorsOf, state, storeNamed } from './state.js';
import { button, card, code, empty, facts, filterBox, icon, numberCell, pageHead, stackingTable } from './widgets.js';

/** @param {any} s @returns {number} the weight of its worst trouble, or its processors' */
const worst = s => Math.max(...[s, ...processorsOf(s.name)].map(healthOf).map(weight));

/** @param {any} s @returns {boolean} whether there is no store to show messages of */
const isUnopened = s => Boolean(s.unconfigured && s.error);

/** @returns {import('./state.js').Page} */
export function storesPage() {
  let filter = '';
  const history = loadedHistory(() => ({ samples: SPARK_SAMPLES }));
  const rateHead = () => `Added, ${rateWindow(history)}`;
  const row = s => h('tr', { key: s.name },
    h('td.grow', null, h('a.subject', { href: link('stores', s.name) }, s.name), h('div.small.muted', null, s.class)),
    h('td.state', null, storeBadge(s)),
    h('td.readers', null, h('div.names', null, processorsOf(s.name).map(p =>
      [h('a', { href: link('processors', p.name) }, p.name), weight(healthOf(p)) > 0 && processorBadge(p)]))),
    numberCell(rateHead(), rateView(history, presentRate(history, 'stores', s.name, 'accepted'))),
    numberCell('Depth', h(s.depth === null ? 'span.muted' : 'strong', null, depth(s)), lists.stores.look()),
    h('td.trend', null, sparkline(history.value?.stores[s.name], history.look())));
  return {
    title: 'Stores',
    load: () => history.keepUp(),
    view() {
      const stores = state.stores.filter(s => matches(s.name, filter)).sort((a, b) => worst(b) - worst(a));
      let content = stackingTable(['Store', 'State', 'Processors', `#${rateHead()}`, '#Depth', 'Depth, 5 min'], stores.map(row));
      if (!state.stores.length) content = empty('store', 'No message stores', 'Deploy a ', code('<messageStore>'), ' with ', code('esb deploy FILE'), '.');
      else if (!stores.length) content = empty('store', 'No store matches', `None has “${filter}” in its name.`);
      return [
        pageHead({ title: 'Stores', below: 'Where messages wait until they are delivered.' }, state.stores.length > 0 && filterBox('Filter by name', text => { filter = text; })),
        h('div.card', { class: !stores.length && lists.stores.look() }, content),
      ];
    },
  };
}

/** @param {any} s @returns {any} what the server says of its state, unless the rest of the page says that too */
function healthCallout(s) {
  const health = healthOf(s);
  if (!health.detail || health.condition === 'parked') return null;
  const text = [s.unconfigured && 'This store is no longer configured.', health.detail, health.advice].filter(Boolean).join(' ');
  return h('p.callout', { key: 'health', class: `${health.level} ${lists.stores.look()}` }, icon(health.icon), text);
}

/** @param {string} name @param {URLSearchParams} query @returns {import('./state.js').Page} */
export function storePage(name, query) {
  const charts = new Charts(name);
  const isSearch = query.size > 0;
  const browser = new Browser(name, query);
  const above = [['Stores', link('stores')]];
  return {
    title: name,
    load() {
      if (!storeNamed(name)) return;
      if (!isUnopened(storeNamed(name))) browser.keepUp();
      charts.history.keepUp();
    },
    view() {
      const s = storeNamed(name);
      const look = lists.stores.look();
      if (!s) {
        return [pageHead({ title: name, above }),
          h('div.card', { class: look }, empty('store', 'No such store', 'A store that is no longer configured goes once it is empty. A fail store appears when the first message is parked.'))];
      }
      const processors = processorsOf(name);
      const past = charts.history.value?.stores[name];
      const summary = `${messages(s)}${s.deferred ? ` (${count(s.deferred)} deferred)` : ''} · ${count(s.accepted)} added since esb started · ${s.class}`;
      const activity = card('Activity', charts.rangeChoice(), h('div.charts', null,
        charts.view('Depth', [{ label: 'Messages', values: past?.depth, floors: past?.depthAtLeast }], count),
        charts.view('Messages a second', [{ label: 'Added', values: past?.accepted }, ...charts.rates(processors)], rate)));
      const content = !isUnopened(s) && browser.view();
      // Whoever opens a fail store, or follows a search, has come for the messages.
      const isForMessages = s.parking || isSearch;
      return [
        pageHead({ title: name, above, beside: storeBadge(s), below: h('span', { class: look }, summary) },
          canForget(s) && button('Forget…', () => forget(name))),
        healthCallout(s),
        s.warning && h('p.callout.warn', { class: look }, icon('alert'), s.warning),
        processors.length > 0 && card('Processors', null, processorTable(processors, charts.history)),
        isForMessages ? [content, activity] : [activity, content],
        card('Settings', null, facts([['Class', s.class], ['Capabilities', s.capabilities?.join(', ')],
          ...Object.entries(s.parameters ?? {}).map(([key, value]) => [key, code(value)])])),
      ];
    },
  };
}
