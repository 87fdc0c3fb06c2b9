// The first page: what needs attention, above a live picture of the flows.

import { get } from './api.js';
import { troubles } from './attention.js';
import { bands } from './bands.js';
import { h } from './dom.js';
import { byName, count, matches } from './format.js';
import { Loaded } from './fresh.js';
import { weight } from './health.js';
import { bandView, nodeHealth } from './picture.js';
import { loadedHistory, presentRate, rateWindow, totalRateView } from './rates.js';
import { lists, redraw, state, storeNamed } from './state.js';
import { button, card, code, empty, figures, filterBox, icon, pageHead, pending } from './widgets.js';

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
    const counted = stores.filter(s => s.depth !== null);
    const floor = counted.length < stores.length || stores.some(s => s.depthAtLeast);
    const sum = (floor ? '≥ ' : '') + count(counted.reduce((total, s) => total + s.depth, 0));
    return h('span', { class: lists.stores.look() }, stores.length && !counted.length ? 'unknown' : sum);
  };
  const speed = (kind, series) => totalRateView(history, state[kind].map(({ name }) => presentRate(history, kind, name, series)));
  return figures([
    ['Waiting', held(false)], ['Parked', held(true)],
    [`Stored, ${rateWindow(history)}`, speed('stores', 'stored')], [`Delivered, ${rateWindow(history)}`, speed('processors', 'delivered')],
  ]);
}

/** @returns {import('./dom.js').View} */
function allIsWell() {
  const look = lists.stores.look() || lists.processors.look();
  if (look) return h('p.callout.unknown.stale', null, icon('unknown'), 'Whether anything needs attention now is unknown.');
  return h('p.callout.ok', null, icon('check'), 'Nothing needs attention.');
}

/** @returns {import('./state.js').Page} */
export function overviewPage() {
  let filter = '';
  let expanded = false;
  const flows = new Loaded('Flows', signal => get('/flows', signal));
  const history = loadedHistory(() => ({ samples: '1' }));

  const attention = () => {
    const items = troubles();
    if (!items.length) return allIsWell();
    const more = items.length > FIRST_TROUBLES
      && button(expanded ? 'Show fewer' : `Show all ${items.length}`, () => { expanded = !expanded; redraw(); }, { key: 'more', 'aria-expanded': String(expanded) });
    return card('Needs attention', more, h('ul.troubles', null, expanded ? items : items.slice(0, FIRST_TROUBLES)));
  };

  const picture = all => {
    const shown = all.filter(band => band.nodes.some(node => matches(node.name, filter)))
      .map(band => ({ band, worst: Math.max(...band.nodes.map(node => weight(nodeHealth(node)))) }))
      .sort((a, b) => b.worst - a.worst || byName(a.band.id, b.band.id));
    return card('Flows', [h('span.small.muted', null, `Rates: ${rateWindow(history)}`), h('span.dash-key', null, 'parks in'), filterBox('Filter by name', text => { filter = text; })],
      h('div.columns.heads', { 'aria-hidden': 'true' }, ['Entries', 'Stores', 'Processors', 'Endpoints'].map(text => h('span', null, text))),
      h('ul.bands', { class: flows.look() }, shown.map(({ band }) => bandView(band, history))),
      !shown.length && empty('store', 'No flow matches', `Nothing has “${filter}” in its name.`));
  };

  return {
    title: 'Overview',
    load() {
      flows.keepUp();
      history.keepUp();
    },
    view() {
      const all = flows.value && drawable(flows.value);
      if (all?.length === 0) {
        return [pageHead({ title: 'Overview' }), h('div.card', { class: flows.look() }, empty('entry', 'Nothing is deployed yet',
          'Send a proxy, a message store and a processor with ', code('esb deploy FILE'), ', and their flow appears here.'))];
      }
      return [pageHead({ title: 'Overview' }, totals(history)), attention(), all ? picture(all) : card('Flows', null, pending(flows))];
    },
  };
}
