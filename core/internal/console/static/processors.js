// The list of processors and inbound endpoints, and the page of one.

import { processorTrouble } from './attention.js';
import { Charts } from './chart.js';
import { attempts, blockerLink, controls, nextAttempt, waiting } from './controls.js';
import { h } from './dom.js';
import { count, matches, moment, rate, timeOf } from './format.js';
import { healthOf, processorBadge, weight } from './health.js';
import { deliveryRate, loadedHistory, rateView, rateWindow } from './rates.js';
import { link, lists, processorNamed, state, storeNamed } from './state.js';
import { card, code, empty, facts, figures, filterBox, numberCell, pageHead, stackingTable } from './widgets.js';

const COUNTS = ['Delivered', 'Retried', 'Parked', 'Dropped'];

/** @param {any[]} processors @param {import('./rates.js').History} history @returns {import('./dom.js').View} */
export function processorTable(processors, history) {
  const look = lists.processors.look();
  const rateHead = `Rate, ${rateWindow(history)}`;
  const reason = p => [healthOf(p).detail, attempts(p)].filter(Boolean).join(' ');
  const rows = p => [
    h('tr', { key: `row ${p.name}` },
      h('td.grow', null, h('a.subject', { href: link('processors', p.name) }, p.name), h('div.small.muted', null, p.inbound ? p.class : `${p.class} from ${p.store}`)),
      h('td.state', null, processorBadge(p)),
      numberCell(rateHead, rateView(history, deliveryRate(history, p))),
      COUNTS.map(head => numberCell(head, count(p[head.toLowerCase()]), look)),
      h('td.controls', null, h('div.actions.tight', null, controls(p)))),
    reason(p) && h('tr.reason', { key: `reason ${p.name}` }, h('td', { colspan: 8 },
      h('div.callout', { class: `${weight(healthOf(p)) ? healthOf(p).level : 'idle'} ${look}` }, h('span', null, reason(p)), blockerLink(p)))),
  ];
  const numbers = [rateHead, ...COUNTS].map(head => `#${head}`);
  return stackingTable(['Name', 'State', ...numbers, h('span.unseen', null, 'Controls')], processors.map(rows));
}

/** @returns {import('./state.js').Page} */
export function processorsPage() {
  let filter = '';
  const history = loadedHistory(() => ({ samples: '1' }));
  // Trouble comes first, as it stood on arrival: a row that moved would put another's buttons under the pointer.
  const ranks = new Map();
  const rank = p => ranks.get(p.name) ?? ranks.set(p.name, weight(healthOf(p))).get(p.name);
  return {
    title: 'Processors',
    load: () => history.keepUp(),
    view() {
      const shown = state.processors.filter(p => matches(p.name, filter)).sort((a, b) => rank(b) - rank(a));
      const group = (title, list) => list.length > 0 && card(title, null, processorTable(list, history));
      const any = state.processors.length > 0;
      return [
        pageHead({ title: 'Processors', below: 'What takes messages from stores and brokers. Counts start when esb starts.' }, any && filterBox('Filter by name', text => { filter = text; })),
        group('Message processors', shown.filter(p => !p.inbound)),
        group('Inbound endpoints', shown.filter(p => p.inbound)),
        !shown.length && h('div.card', { class: lists.processors.look() }, any ? empty('processor', 'No processor matches', `None has “${filter}” in its name.`)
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

/** @param {any} p @returns {any} its oldest attempt that has not ended, if it has one */
function sending(p) {
  if (!p.sending) return '';
  const { id, since } = p.sending;
  return [p.inbound ? code(id) : h('a', { href: link('stores', p.store, 'messages', id) }, code(id)), ` since ${timeOf(since)}`];
}

/** @param {string} name @returns {import('./state.js').Page} */
export function processorPage(name) {
  let charts = null;
  const above = [['Processors', link('processors')]];
  return {
    title: name,
    load() {
      const p = processorNamed(name);
      if (!p) return;
      charts ??= new Charts(!p.inbound && storeNamed(p.store) ? p.store : '');
      charts.history.keepUp();
    },
    view() {
      const p = processorNamed(name);
      const look = lists.processors.look();
      if (!p) return [pageHead({ title: name, above }), h('div.card', { class: look }, empty('processor', 'No such processor', 'It may have been undeployed.'))];
      const health = healthOf(p);
      const counts = [['In flight', p.inFlight], ...COUNTS.map(label => [label, p[label.toLowerCase()]])];
      return [
        pageHead({ title: name, above, beside: processorBadge(p), below: p.inbound ? 'Inbound endpoint' : 'Message processor' }, controls(p)),
        weight(health) > 0 ? h('ul.troubles.card', null, processorTrouble(p, true))
          : health.detail && h('p.callout.idle', { class: look }, health.detail),
        card('Activity', charts?.rangeChoice(),
          figures(counts.map(([label, n]) => [label, h('span', { class: look }, count(n))])),
          h('div.charts', null, charts?.view('Messages a second', charts.rates([p]), rate))),
        card('Details', null, h('div', { class: look }, facts([
          ['Class', p.class], ['Takes from', p.inbound ? 'Its broker' : storeLink(p.store)],
          ['If a message keeps failing', p.onFailure],
          ['Parked messages', storeNamed(p.failStore) && storeLink(p.failStore)],
          ['In this state since', p.since && moment(p.since)], ['Latest error, of any message', p.lastError],
          ['Attempts of the blocking message', p.blockedBy && p.failure?.attempts],
          ['Waiting', waiting(p)], ['Retrying', retrying(p)], ['Next attempt', nextAttempt(p)], ['Sending', sending(p)],
        ]))),
      ];
    },
  };
}
