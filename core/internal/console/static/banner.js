// @ts-check
// The banner that dates whatever is greyed, and says why it is.

import { h } from './dom.js';
import { clock, moment } from './format.js';
import { isSilent, staleOnScreen } from './fresh.js';
import { icon } from './widgets.js';

/** @typedef {import('./fresh.js').Loaded<any>} Loaded */

/** @param {number} at @returns {string} the time, with its date unless that is today */
export function asOf(at) {
  const time = new Date(at).toISOString();
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? clock(time) : moment(time);
}

/** @param {Loaded} loaded @returns {string} */
function why(loaded) {
  if (loaded.error) return loaded.error.message.replace(/\.?$/, '.');
  return loaded.overdue ? 'The server is slow to answer.' : 'Updating…';
}

/** @param {string} level @param {string} text @returns {import('./dom.js').View} */
function line(level, text) {
  return h('p.banner', { class: level }, icon('alert'), h('span', null, text));
}

/**
 * Call it after the page has been drawn.
 * @param {Loaded[]} lists what the frame polls on every page
 * @returns {import('./dom.js').View[]}
 */
export function banners(lists) {
  const stale = staleOnScreen();
  const isCut = lists.every(list => list.error?.status === 0);
  if (!isCut && !isSilent()) {
    return stale.map(loaded => line('warn', `${loaded.what}: greyed, as of ${asOf(loaded.at)}. ${why(loaded)}`));
  }
  // The frame then greys the whole page, and the lists tell when the server was last heard.
  const heard = Math.max(...lists.map(list => list.at));
  if (!heard) return [];
  const dated = `What you see is as of ${asOf(heard)}.`;
  if (isCut) return [line('bad', `The server cannot be reached. ${dated} Trying again…`)];
  const failed = lists.find(list => list.error);
  if (failed) return [line('bad', `${dated} ${why(failed)} Trying again…`)];
  if (lists.some(list => list.overdue)) return [line('bad', `The server does not answer. ${dated} Still waiting…`)];
  return [line('idle', `${dated} Updating…`)];
}
