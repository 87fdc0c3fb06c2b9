// The first page: what needs attention, above a live picture of the flows.

import { get } from './api.js';
import { troubles } from './attention.js';
import { bands } from './bands.js';
import { h } from './dom.js';
import { byName, count, matches, rate, recent } from './format.js';
import { weight } from './health.js';
import { bandView, nodeHealth } from './picture.js';
import { atMostEvery, redraw, state, storeNamed } from './state.js';
import { button, card, code, empty, figures, filterBox, icon, pageHead } from './widgets.js';

const FIRST_TROUBLES = 4;

/** @param {any} flows @returns {import('./bands.js').Band[]} with the fail stores that exist, and no others */
function drawable(flows) {
  const stores = state.stores.map(s => ({ kind: 'store', name: s.name }));
  const edges = (flows.edges ?? []).filter(e => !e.failure || storeNamed(e.to.name));
  return bands({ nodes: [...(flows.nodes ?? []).filter(n => n.kind !== 'store'), ...stores], edges });
}

/** @param {any} history @returns {import('./dom.js').View} */
function totals(history) {
  const held = parking => {
    const stores = state.stores.filter(s => s.parking === parking);
    const floor = stores.some(s => s.depthAtLeast || s.depth === null);
    return (floor ? '≥ ' : '') + count(stores.reduce((sum, s) => sum + s.depth, 0));
  };
  const speed = (series, name) => rate(Object.values(series ?? {}).reduce((sum, s) => sum + recent(s[name]), 0));
  return figures([
    ['Waiting', held(false)], ['Parked', held(true)],
    ['Stored', speed(history?.stores, 'accepted')], ['Delivered', speed(history?.processors, 'delivered')],
  ]);
}

/** @returns {import('./state.js').Page} */
export function overviewPage() {
  let all = null;
  let history = null;
  let filter = '';
  let expanded = false;
  const loadFlows = atMostEvery(60_000, async () => { all = drawable(await get('/flows')); });
  const loadHistory = atMostEvery(5000, async () => { history = await get('/history?samples=3'); });

  const attention = () => {
    const items = troubles();
    if (!items.length) return h('p.callout.ok', null, icon('check'), 'Nothing needs attention.');
    const more = items.length > FIRST_TROUBLES
      && button(expanded ? 'Show fewer' : `Show all ${items.length}`, () => { expanded = !expanded; redraw(); }, { key: 'more', 'aria-expanded': String(expanded) });
    return card('Needs attention', more, h('ul.troubles', null, expanded ? items : items.slice(0, FIRST_TROUBLES)));
  };

  const picture = () => {
    const shown = all.filter(band => band.nodes.some(node => matches(node.name, filter)))
      .map(band => ({ band, worst: Math.max(...band.nodes.map(node => weight(nodeHealth(node)))) }))
      .sort((a, b) => b.worst - a.worst || byName(a.band.id, b.band.id));
    return card('Flows', [h('span.key', null, 'parks in'), filterBox('Filter by name', text => { filter = text; })],
      h('div.columns.heads', { 'aria-hidden': 'true' }, ['Entries', 'Stores', 'Processors', 'Endpoints'].map(text => h('span', null, text))),
      h('ul.bands', null, shown.map(({ band }) => bandView(band, history))),
      !shown.length && empty('store', 'No flow matches', `Nothing has “${filter}” in its name.`));
  };

  return {
    title: 'Overview',
    async load() {
      const names = JSON.stringify([...state.stores, ...state.processors].map(item => item.name));
      await Promise.all([loadFlows(names), loadHistory()]);
    },
    view() {
      if (all?.length === 0) {
        return [pageHead({ title: 'Overview' }), h('div.card', null, empty('entry', 'Nothing is deployed yet',
          'Send a proxy, a message store and a processor with ', code('esb deploy FILE'), ', and their flow appears here.'))];
      }
      return [pageHead({ title: 'Overview' }, totals(history)), attention(), all && picture()];
    },
  };
}
