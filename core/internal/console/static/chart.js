// Line charts of the recent past, with a read-out that follows the pointer or the arrow keys.

import { get } from './api.js';
import { h } from './dom.js';
import { clock, compact } from './format.js';
import { atMostEvery, redraw, refresh } from './state.js';
import { choice } from './widgets.js';

/** @typedef {import('./dom.js').View} View @typedef {{label: string, values?: number[], look?: number}} Series */

const RANGES = [['5 min', 60], ['1 h', 720]];

/** @param {number} n @returns {number} a round number, no less than n, whose half is round too */
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 2)));
  return [1, 2, 4, 6, 8, 10].map(m => m * unit).find(top => top >= Math.max(n, 2));
}

/** @param {number[]} values a negative one is a gap @param {(i: number) => number} x @param {number} top @returns {string} a path in a box of 100 by 100 */
function trace(values, x, top) {
  return values.map((v, i) => (v < 0 ? '' : `${values[i - 1] >= 0 ? 'L' : 'M'}${x(i).toFixed(2)} ${(100 - 100 * v / top).toFixed(2)}h0`)).join('');
}

/** @param {number[]} [values] @returns {View} a chart small enough for a table */
export function sparkline(values) {
  const all = values ?? [];
  return h('svg.spark', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    h('path.series0', { d: trace(all, i => 100 * i / Math.max(all.length - 1, 1), Math.max(...all, 1)) }));
}

/** The charts of one page, with their range and their data. */
export class Charts {
  history = null;
  #samples = RANGES[0][1];
  #pointed = { title: '', back: 0 };
  #load;

  /** @param {string} [store] limits the data to a store and its processors */
  constructor(store) {
    const only = store ? `&store=${encodeURIComponent(store)}` : '';
    this.#load = atMostEvery(5000, async samples => { this.history = await get(`/history?samples=${samples}${only}`); });
  }

  /** @returns {Promise<void>} */
  load() {
    return this.#load(this.#samples);
  }

  /** @returns {View} */
  rangeChoice() {
    return choice('Range', RANGES, this.#samples, samples => { this.#samples = samples; refresh(); });
  }

  /** @param {string} title @param {Series[]} all @param {(n: number) => string} format @returns {View} */
  view(title, all, format) {
    const times = this.history?.times?.slice(-this.#samples) ?? [];
    const series = all.filter(s => s.values).map(s => ({ ...s, values: s.values.slice(-this.#samples) }));
    if (!times.length || !series.length) {
      return h('figure.chart', null, h('figcaption', null, h('h3', null, title)), h('p.no-samples', null, 'The first sample comes in a few seconds.'));
    }
    const last = times.length - 1;
    const pointing = this.#pointed.title === title;
    const at = pointing ? Math.max(0, last - this.#pointed.back) : last;
    const top = ceiling(Math.max(...series.flatMap(s => s.values)));
    const x = i => 100 - 100 * (last - i) / this.#samples;
    const point = back => { this.#pointed = { title, back: Math.min(Math.max(back, 0), last) }; redraw(); };
    const leave = () => { this.#pointed.title = ''; queueMicrotask(redraw); };
    const reading = s => (s.values[at] >= 0 ? format(s.values[at]) : 'unknown');
    // A line of no failures would look like trouble.
    const drawn = series.filter((s, i) => i === 0 || s.values.some(v => v > 0));
    const minutes = this.#samples * this.history.intervalSeconds / 60;

    const plot = h('svg.plot', {
      tabindex: 0, role: 'slider', 'aria-label': title, 'aria-valuemin': 0, 'aria-valuemax': last, 'aria-valuenow': at,
      'aria-valuetext': `${clock(times[at])}: ${series.map(s => `${s.label} ${reading(s)}`).join(', ')}`,
      onpointermove: event => {
        const box = event.currentTarget.getBoundingClientRect();
        point(Math.round((box.right - event.clientX) / box.width * this.#samples));
      },
      onkeydown: event => {
        const step = { ArrowLeft: 1, ArrowRight: -1, Home: last, End: -last }[event.key];
        if (step === undefined) return;
        event.preventDefault();
        point(last - at + step);
      },
      onpointerleave: leave,
      onblur: leave,
    },
    [0, 50, 100].map(y => [
      h('line.grid', { x1: 0, x2: '100%', y1: `${y}%`, y2: `${y}%` }),
      h('text', { x: -8, y: `${y}%`, dy: 4, 'text-anchor': 'end' }, compact(top * (100 - y) / 100)),
    ]),
    [0, 1, 2, 3, 4, 5].map(i => h('text', { x: `${i * 20}%`, y: '100%', dy: 18, 'text-anchor': i === 5 ? 'end' : 'middle' },
      i === 5 ? 'now' : `−${minutes * (5 - i) / 5} min`)),
    h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
      drawn.map(s => h('path', { class: `series${s.look ?? 0}`, d: trace(s.values, x, top) }))),
    pointing && h('line.cursor', { x1: `${x(at)}%`, x2: `${x(at)}%`, y1: 0, y2: '100%' }),
    drawn.map(s => s.values[at] >= 0 && h('circle', { class: `series${s.look ?? 0}`, r: 3, cx: `${x(at)}%`, cy: `${100 - 100 * s.values[at] / top}%` })));

    return h('figure.chart', null,
      h('figcaption', null, h('h3', null, title, h('span.note', null, `at ${clock(times[at])}`)),
        h('div.legend', null, series.map(s => h('span', null,
          h('svg', { width: 18, height: 8, 'aria-hidden': 'true' }, h('path', { class: `series${s.look ?? 0}`, d: 'M1 4h16' })),
          s.label, h('strong', null, reading(s)))))),
      plot);
  }

  /** @param {any[]} processors @returns {Series[]} their rates, added up */
  rates(processors) {
    const own = processors.map(p => this.history?.processors?.[p.name]).filter(Boolean);
    return ['Delivered', 'Retried', 'Parked'].map((label, n) => {
      const name = label.toLowerCase();
      return { label, look: n + 1, values: own[0]?.[name]?.map((_, i) => own.reduce((sum, s) => sum + s[name][i], 0)) };
    });
  }
}
