// Draws a band of the flows: its nodes with their live figures, over the lines that join them.

import { reason } from './controls.js';
import { h } from './dom.js';
import { depth, messages, rate, recent } from './format.js';
import { processorHealth, storeHealth, weight } from './health.js';
import { link, processorNamed, storeNamed } from './state.js';
import { icon } from './widgets.js';

/** @typedef {import('./bands.js').Station} Station @typedef {import('./bands.js').Band} Band */

// These match flows.css. Across is in thousandths of the width, and down in pixels.
const WIDTH = 211;
const GAP = 52;
const ROW = 72;
const KINDS = { proxy: 'Proxy service', api: 'API', inbound: 'Inbound endpoint', task: 'Scheduled task', main: 'Main sequence', endpoint: 'Endpoint' };
const ICONS = ['entry', 'store', 'processor', 'endpoint'];

/** @param {Station} node @returns {any} */
const processorAt = node => (node.kind === 'processor' || node.kind === 'inbound' ? processorNamed(node.name) : undefined);

/** @param {Station} node @returns {any} */
const storeAt = node => (node.kind === 'store' ? storeNamed(node.name) : undefined);

/** @param {Station} node @returns {import('./health.js').Health|undefined} */
export function nodeHealth(node) {
  const [s, p] = [storeAt(node), processorAt(node)];
  return s ? storeHealth(s) : p && processorHealth(p);
}

/** @param {Station} node @param {any} history @returns {number} messages a second, into a store or out of a processor */
function rateAt(node, history) {
  if (node.kind === 'store') return recent(history?.stores?.[node.name]?.accepted);
  return processorAt(node) ? recent(history?.processors?.[node.name]?.delivered) : 0;
}

/** @param {import('./bands.js').Way} way @param {any} history @returns {string} its class */
function look({ from, to, failure }, history) {
  if (failure) return 'failure';
  const p = processorAt(from) ?? processorAt(to);
  if (p && p.state !== 'active') return 'stopped';
  return rateAt(processorAt(from) ? from : to, history) > 0 ? 'busy' : '';
}

/** @param {any} [f] a failure @returns {string|undefined} short enough for a node */
const gist = f => (f?.status ? `status ${f.status}` : f?.error);

/** @param {Station} node @param {Band} band @param {any} history @returns {import('./dom.js').View} */
function nodeView(node, band, history) {
  const [s, p, health] = [storeAt(node), processorAt(node), nodeHealth(node)];
  const status = text => h('span.status', null, icon(health.icon), text);
  const speed = rateAt(node, history);
  const why = s?.error || (p && reason(p));
  let detail = h('span.aside', null, KINDS[node.kind]);
  if (s?.error) detail = [status('Away'), h('span.aside', null, why)];
  else if (s && weight(health)) detail = status(`${depth(s)} parked`);
  else if (s) detail = [h('span.depth', { class: !s.depth && 'muted' }, messages(s)), speed > 0 && h('span.aside', null, `+${rate(speed)}`)];
  else if (p) detail = [status(health.label), h('span.aside', null, why ? gist(p.failure) || why : rate(speed))];

  const arriving = band.edges.filter(e => e.to === node);
  const arrows = arriving.map(e => `${e.from.column < node.column ? 'left' : 'right'} ${look(e, history)}`);
  const href = (s && link('stores', s.name)) || (p && link('processors', p.name));
  return h(href ? 'a.node' : 'div.node', { key: node.id, href, class: health?.level, title: why ? `${node.name}: ${why}` : node.name },
    h('span.name', null, icon(ICONS[node.column]), h('span', null, node.name)),
    h('span.detail', null, detail),
    [...new Set(arrows)].map(arrow => h('span.arrow', { class: arrow })));
}

/** @param {import('./bands.js').Way} way @param {Band} band @returns {string} an SVG path */
function line({ from, to }, band) {
  const left = node => node.column * (WIDTH + GAP);
  const bend = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const forward = to.column > from.column;
  // A way back runs lower, clear of the ways forward.
  const [y1, y2] = [from, to].map(node => (node.row + 0.5) * ROW + (forward ? 0 : 14));
  const [x1, x2] = forward ? [left(from) + WIDTH, left(to)] : [left(from), left(to) + WIDTH];
  if (to.column === from.column) return `M${x2} ${y1}C${x2 + GAP / 2} ${y1} ${x2 + GAP / 2} ${y2} ${x2} ${y2}`;
  if (!forward || to.column - from.column === 1) return `M${x1} ${y1}${bend(x1, y1, x2, y2)}`;
  // Past other columns, it keeps to the space between rows if a node is in the way.
  const blocked = band.nodes.some(n => n.row === to.row && n.column > from.column && n.column < to.column);
  const y = blocked ? y2 + ROW / 2 : y2;
  return `M${x1} ${y1}${bend(x1, y1, x1 + GAP, y)}H${x2 - GAP}${bend(x2 - GAP, y, x2, y2)}`;
}

/** @param {Band} band @param {any} history @returns {import('./dom.js').View} */
export function bandView(band, history) {
  const height = band.rows * ROW;
  const column = n => h('div.column', null, Array.from({ length: band.rows }, (_, row) => {
    const node = band.nodes.find(other => other.column === n && other.row === row);
    return node ? nodeView(node, band, history) : h('div.gap');
  }));
  return h('li.band', { key: band.id }, h('div.columns', null,
    h('svg.ways', { height, viewBox: `0 0 1000 ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
      band.edges.map(way => h('path', { d: line(way, band), class: look(way, history) }))),
    [0, 1, 2, 3].map(column)));
}
