// The list of processors and inbound endpoints, and the page of one.

import { get } from './api.js';
import { processorTrouble } from './attention.js';
import { Charts } from './chart.js';
import { blockerLink, controls, reason, waiting } from './controls.js';
import { h } from './dom.js';
import { count, matches, moment, rate, recent } from './format.js';
import { processorHealth, weight } from './health.js';
import { atMostEvery, link, processorNamed, state, storeNamed } from './state.js';
import { badge, card, code, empty, facts, figures, filterBox, pageHead, table } from './widgets.js';

/** @param {any[]} processors @param {any} history @returns {import('./dom.js').View} */
export function processorTable(processors, history) {
  const rows = p => [
    h('tr', { key: `row ${p.name}` },
      h('td.grow', null, h('a.subject', { href: link('processors', p.name) }, p.name), h('div.small.muted', null, p.inbound ? p.class : `${p.class} from ${p.store}`)),
      h('td', null, badge(processorHealth(p))),
      [rate(recent(history?.processors?.[p.name]?.delivered)), count(p.delivered), count(p.retried), count(p.parked)].map(text => h('td.number', null, text)),
      h('td', null, h('div.actions.tight', null, controls(p)))),
    reason(p) && h('tr.reason', { key: `reason ${p.name}` }, h('td', { colspan: 7 },
      h('div.callout', { class: processorHealth(p).level }, h('span', null, reason(p)), blockerLink(p)))),
  ];
  return table(['Name', 'State', '#Rate', '#Delivered', '#Retried', '#Parked', h('span.unseen', null, 'Controls')], processors.map(rows));
}

/** @returns {import('./state.js').Page} */
export function processorsPage() {
  let filter = '';
  let history = null;
  // Trouble comes first, as it stood on arrival: a row that moved would put another's buttons under the pointer.
  const ranks = new Map();
  const rank = p => ranks.get(p.name) ?? ranks.set(p.name, weight(processorHealth(p))).get(p.name);
  return {
    title: 'Processors',
    load: atMostEvery(5000, async () => { history = await get('/history?samples=3'); }),
    view() {
      const shown = state.processors.filter(p => matches(p.name, filter)).sort((a, b) => rank(b) - rank(a));
      const group = (title, list) => list.length > 0 && card(title, null, processorTable(list, history));
      const any = state.processors.length > 0;
      return [
        pageHead({ title: 'Processors', below: 'What takes messages from stores and brokers. Counts start when esb starts.' }, any && filterBox('Filter by name', text => { filter = text; })),
        group('Message processors', shown.filter(p => !p.inbound)),
        group('Inbound endpoints', shown.filter(p => p.inbound)),
        !shown.length && h('div.card', null, any ? empty('processor', 'No processor matches', `None has “${filter}” in its name.`)
          : empty('processor', 'No processors or inbound endpoints', 'Deploy a ', code('<messageProcessor>'), ' with ', code('esb deploy FILE'), ' to deliver what a store holds.')),
      ];
    },
  };
}

/** @param {string} name @returns {any} a link, if the store exists */
export function storeLink(name) {
  return storeNamed(name) ? h('a', { href: link('stores', name) }, name) : name;
}

/** @param {any} p @returns {string} how many messages wait for another attempt, or nothing */
function retrying(p) {
  if (p.deferred === null) return `${count(p.retrying)}, and any that are deferred: the store did not say`;
  if (p.deferred > 0) return `${count(p.retrying)} (${count(p.deferred)} deferred)`;
  return p.retrying > 0 ? count(p.retrying) : '';
}

/** @param {string} name @returns {import('./state.js').Page} */
export function processorPage(name) {
  let charts = null;
  const above = [['Processors', link('processors')]];
  return {
    title: name,
    async load() {
      const p = processorNamed(name);
      if (!p) return;
      charts ??= new Charts(!p.inbound && storeNamed(p.store) ? p.store : '');
      await charts.load();
    },
    view() {
      const p = processorNamed(name);
      if (!p) return [pageHead({ title: name, above }), h('div.card', null, empty('processor', 'No such processor', 'It may have been undeployed.'))];
      const health = processorHealth(p);
      return [
        pageHead({ title: name, above, beside: badge(health), below: p.inbound ? 'Inbound endpoint' : 'Message processor' }, controls(p)),
        weight(health) > 0 && h('ul.troubles.card', null, processorTrouble(p, true)),
        card('Activity', charts?.rangeChoice(),
          figures([['In flight', p.inFlight], ['Delivered', p.delivered], ['Retried', p.retried], ['Parked', p.parked], ['Dropped', p.dropped]].map(([label, n]) => [label, count(n)])),
          h('div.charts', null, charts?.view('Messages a second', charts.rates([p]), rate))),
        card('Details', null, facts([
          ['Class', p.class], ['Takes from', p.inbound ? 'Its broker' : storeLink(p.store)], ['Parks in', storeLink(p.failStore)],
          ['In this state since', p.since && moment(p.since)], ['Last error', p.lastError],
          ['Waiting', waiting(p)], ['Retrying', retrying(p)], ['Next attempt', p.nextAttempt && moment(p.nextAttempt)],
        ])),
      ];
    },
  };
}
