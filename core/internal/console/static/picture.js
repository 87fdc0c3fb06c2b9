// Draws a band of the flows: its nodes with their live figures, over the lines that join them.

import { h } from './dom.js';
import { depth, messages } from './format.js';
import { healthOf, weight } from './health.js';
import { deliveryRate, presentRate, rateView } from './rates.js';
import { link, lists, processorNamed, storeNamed } from './state.js';
import { icon } from './widgets.js';

/** @typedef {import('./bands.js').Station} Station @typedef {import('./bands.js').Band} Band */

// These match flows.css. Across is in thousandths of the width, and down in pixels.
const WIDTH = 211;
const GAP = 52;
const ROW = 72;
const TALL_ROW = 104;
// A name that is longer may not fit on one line of a node.
const SHORT_NAME = 22;
const KINDS = { proxy: 'Proxy service', api: 'API', inbound: 'Inbound endpoint', task: 'Scheduled task', main: 'Main sequence', endpoint: 'Endpoint' };
const ICONS = ['entry', 'store', 'processor', 'endpoint'];

/** @param {Station} node @returns {any} */
const processorAt = node => (node.kind === 'processor' || node.kind === 'inbound' ? processorNamed(node.name) : undefined);

/** @param {Station} node @returns {any} */
const storeAt = node => (node.kind === 'store' ? storeNamed(node.name) : undefined);

/** @param {Station} node @returns {import('./health.js').Health|undefined} */
export function nodeHealth(node) {
  const subject = storeAt(node) ?? processorAt(node);
  return subject && healthOf(subject);
}

/** @param {Station} node @param {any} history @returns {number|null} messages a second, into a store or out of a processor */
function rateAt(node, history) {
  if (node.kind === 'store') return presentRate(history, 'stores', node.name, 'accepted');
  return processorAt(node) ? deliveryRate(history, processorAt(node)) : null;
}

/** @param {Band} band @returns {number} */
const rowHeight = band => (band.nodes.some(node => node.name.length > SHORT_NAME) ? TALL_ROW : ROW);

/** @param {import('./bands.js').Way} way @param {any} history @returns {string} its class */
function look({ from, to, failure }, history) {
  if (failure) return 'failure';
  const p = processorAt(from) ?? processorAt(to);
  if (p && p.state !== 'active') return 'stopped';
  return rateAt(processorAt(from) ? from : to, history) > 0 && !history.stale ? 'busy' : '';
}

/** @param {any} s @param {any} speed @returns {any[]} */
function storeDetail(s, speed) {
  const health = healthOf(s);
  if (health.condition === 'parked') return [status(health, `${depth(s)} parked`)];
  if (weight(health)) return [status(health), s.depth !== null && h('span.aside', null, depth(s))];
  return [h('span.depth', { class: !s.depth && 'muted' }, messages(s)), speed];
}

/** @param {any} p @param {any} speed @returns {any[]} */
function processorDetail(p, speed) {
  const health = healthOf(p);
  return [status(health), weight(health) ? p.failure?.status > 0 && h('span.aside', null, `status ${p.failure.status}`) : speed];
}

/** @param {import('./health.js').Health} health @param {string} [text] @returns {import('./dom.js').View} */
function status(health, text = health.label) {
  return h('span.standing', null, icon(health.icon), text);
}

/** @param {Station} node @param {Band} band @returns {any} its ways out in words, for a screen with no room for lines */
function onward(node, band) {
  const ways = band.edges.filter(e => e.from === node).map(e => `${e.failure ? 'parks in' : 'to'} ${e.to.name}`);
  return band.rows > 1 && ways.length > 0 && h('span.onward', null, ways.join(' · '));
}

/** @param {Station} node @param {Band} band @param {any} history @returns {import('./dom.js').View} */
function nodeView(node, band, history) {
  const [s, p, health] = [storeAt(node), processorAt(node), nodeHealth(node)];
  const speed = rateAt(node, history);
  const why = health?.detail;
  const age = (s && lists.stores.look()) || (p && lists.processors.look()) || '';
  let detail = h('span.aside', null, KINDS[node.kind]);
  if (s) detail = storeDetail(s, speed > 0 && h('span.aside', null, rateView(history, speed, '+')));
  else if (p) detail = processorDetail(p, speed !== null && h('span.aside', null, rateView(history, speed)));

  const arriving = band.edges.filter(e => e.to === node);
  const arrows = arriving.map(e => `${e.from.column < node.column ? 'left' : 'right'} ${look(e, history)}`);
  const href = (s && link('stores', s.name)) || (p && link('processors', p.name));
  return h(href ? 'a.node' : 'div.node', { key: node.id, href, class: `${health?.level ?? ''} ${age}`, title: why ? `${node.name}: ${why}` : node.name },
    h('span.name', null, icon(ICONS[node.column]), h('span', null, node.name)),
    h('span.detail', null, detail),
    onward(node, band),
    [...new Set(arrows)].map(arrow => h('span.arrow', { class: arrow })));
}

/** @param {import('./bands.js').Way} way @param {Band} band @returns {string} an SVG path */
function line({ from, to }, band) {
  const left = node => node.column * (WIDTH + GAP);
  const bend = (x1, y1, x2, y2) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const forward = to.column > from.column;
  // A way back runs lower, clear of the ways forward.
  const [y1, y2] = [from, to].map(node => (node.row + 0.5) * rowHeight(band) + (forward ? 0 : 14));
  const [x1, x2] = forward ? [left(from) + WIDTH, left(to)] : [left(from), left(to) + WIDTH];
  if (to.column === from.column) return `M${x2} ${y1}C${x2 + GAP / 2} ${y1} ${x2 + GAP / 2} ${y2} ${x2} ${y2}`;
  if (!forward || to.column - from.column === 1) return `M${x1} ${y1}${bend(x1, y1, x2, y2)}`;
  // Past other columns, it keeps to the space between rows if a node is in the way.
  const blocked = band.nodes.some(n => n.row === to.row && n.column > from.column && n.column < to.column);
  const y = blocked ? y2 + rowHeight(band) / 2 : y2;
  return `M${x1} ${y1}${bend(x1, y1, x1 + GAP, y)}H${x2 - GAP}${bend(x2 - GAP, y, x2, y2)}`;
}

/** @param {Band} band @param {any} history @returns {import('./dom.js').View} */
export function bandView(band, history) {
  const height = band.rows * rowHeight(band);
  const column = n => h('div.column', null, Array.from({ length: band.rows }, (_, row) => {
    const node = band.nodes.find(other => other.column === n && other.row === row);
    return node ? nodeView(node, band, history) : h('div.gap');
  }));
  return h('li.band', { key: band.id, class: rowHeight(band) === TALL_ROW && 'tall' }, h('div.columns', null,
    h('svg.ways', { height, viewBox: `0 0 1000 ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
      band.edges.map(way => h('path', { d: line(way, band), class: look(way, history) }))),
    [0, 1, 2, 3].map(column)));
}
