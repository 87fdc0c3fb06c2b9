// Line charts of the recent past, with a read-out that follows the pointer or the arrow keys.

import { h } from './dom.js';
import { clock, compact } from './format.js';
import { loadedHistory } from './rates.js';
import { redraw } from './state.js';
import { choice, pending } from './widgets.js';

/**
 * @typedef {import('./dom.js').View} View
 * @typedef {{label: string, values?: number[], floors?: boolean[], look?: number}} Series `floors` marks the values that mean "at least"
 */

export const SPARK_SAMPLES = 60;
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

/** @param {Series} s @param {(i: number) => number} x @param {number} top @returns {View[]} its line, which is dotted where it is only a floor */
function lines(s, x, top) {
  const part = isFloor => trace(s.values.map((v, i) => (Boolean(s.floors?.[i]) === isFloor ? v : -1)), x, top);
  const look = `series${s.look ?? 0}`;
  return [h('path', { class: look, d: part(false) }), s.floors?.includes(true) && h('path.floor', { class: look, d: part(true) })];
}

/** @param {string} look @returns {View} */
const swatch = look => h('svg', { width: 18, height: 8, 'aria-hidden': 'true' }, h('path', { class: look, d: 'M1 4h16' }));

/** @param {any} [past] a store's @param {string} look @returns {View} a chart of its depth, small enough for a table */
export function sparkline(past, look) {
  const values = past?.depth ?? [];
  return h('svg.spark', { class: look, viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    lines({ values, floors: past?.depthAtLeast }, i => 100 - 100 * (values.length - 1 - i) / SPARK_SAMPLES, Math.max(...values, 1)));
}

/** The charts of one page, with their range and their data. */
export class Charts {
  #samples = RANGES[0][1];
  #pointed = { title: '', back: 0 };

  /** @param {string} [store] limits the data to a store and its processors */
  constructor(store) {
    this.history = loadedHistory(() => ({ samples: this.#samples, ...(store && { store }) }));
  }

  /** @returns {View} */
  rangeChoice() {
    return choice('Range', RANGES, this.#samples, samples => { this.#samples = samples; this.history.reload(); });
  }

  /** @param {string} title @param {Series[]} all @param {(n: number) => string} format @returns {View} */
  view(title, all, format) {
    const past = this.history.value;
    const span = this.#samples * past?.intervalSeconds * 1000;
    // Samples are placed by their times, since a server that was frozen took none.
    const before = time => Date.parse(past.times.at(-1)) - Date.parse(time);
    const times = past?.times.filter(time => before(time) <= span) ?? [];
    const series = all.filter(s => s.values).map(s => ({ ...s, values: s.values.slice(-times.length), floors: s.floors?.slice(-times.length) }));
    if (!times.length || !series.length) {
      return h('figure.chart', null, h('figcaption', null, h('h3', null, title)),
        h('div.no-samples', null, past ? 'No samples yet.' : pending(this.history)));
    }
    const last = times.length - 1;
    const pointing = this.#pointed.title === title;
    const at = pointing ? Math.max(0, last - this.#pointed.back) : last;
    const top = ceiling(Math.max(...series.flatMap(s => s.values)));
    const x = i => 100 - 100 * before(times[i]) / span;
    const point = back => { this.#pointed = { title, back: Math.min(Math.max(back, 0), last) }; redraw(); };
    const leave = () => { this.#pointed.title = ''; queueMicrotask(redraw); };
    const reading = s => (s.values[at] >= 0 ? (s.floors?.[at] ? 'at least ' : '') + format(s.values[at]) : 'unknown');
    // A line of no failures would look like trouble.
    const drawn = series.filter((s, i) => i === 0 || s.values.some(v => v > 0));
    const minutes = span / 60_000;
    const end = past.isCurrent && !this.history.stale ? 'now' : clock(times[last]);

    const plot = h('svg.plot', {
      tabindex: 0, role: 'slider', 'aria-label': title, 'aria-valuemin': 0, 'aria-valuemax': last, 'aria-valuenow': at,
      'aria-valuetext': `${clock(times[at])}: ${series.map(s => `${s.label} ${reading(s)}`).join(', ')}`,
      onpointermove: event => {
        const box = event.currentTarget.getBoundingClientRect();
        const back = (box.right - event.clientX) / box.width * span;
        point(last - times.findIndex(time => before(time) <= Math.max(back, 0)));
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
    [0, 1, 2, 3, 4, 5].map(i => h('text', { class: i % 2 === 0 && 'minor', x: `${i * 20}%`, y: '100%', dy: 18, 'text-anchor': i === 5 ? 'end' : 'middle' },
      i === 5 ? end : `−${minutes * (5 - i) / 5} min`)),
    h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' },
      drawn.map(s => lines(s, x, top))),
    pointing && h('line.cursor', { x1: `${x(at)}%`, x2: `${x(at)}%`, y1: 0, y2: '100%' }),
    drawn.map(s => s.values[at] >= 0 && h('circle', { class: `series${s.look ?? 0}`, r: 3, cx: `${x(at)}%`, cy: `${100 - 100 * s.values[at] / top}%` })));

    return h('figure.chart', { class: this.history.look() },
      h('figcaption', null, h('h3', null, title, h('span.note', null, `at ${clock(times[at])}`)),
        h('div.legend', null, series.map(s => h('span', null,
          swatch(`series${s.look ?? 0}`), s.label, h('strong', null, reading(s)))),
        series.some(s => s.floors?.includes(true)) && h('span', null, swatch('floor series0'), 'There may be more'))),
      plot);
  }

  /** @param {any[]} processors @returns {Series[]} their rates, added up */
  rates(processors) {
    const own = processors.map(p => this.history.value?.processors[p.name]).filter(Boolean);
    const sum = rates => (rates.some(n => n < 0) ? -1 : rates.reduce((a, b) => a + b));
    return ['Delivered', 'Retried', 'Parked', 'Dropped'].map((label, n) => {
      const name = label.toLowerCase();
      return { label, look: n + 1, values: own[0]?.[name]?.map((_, i) => sum(own.map(s => s[name][i]))) };
    });
  }
}
