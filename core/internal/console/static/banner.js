// @ts-check
// The banner that dates whatever is greyed, and says why it is.

import { h } from './dom.js';
import { timeOf } from './format.js';
import { isSilent, staleOnScreen } from './fresh.js';
import { icon } from './widgets.js';

/** @typedef {import('./fresh.js').Loaded<any>} Loaded */

const NOTABLY_OLDER_MS = 10_000;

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
    return stale.map(loaded => line('warn', `${loaded.what}: greyed, as of ${timeOf(loaded.at)}. ${why(loaded)}`));
  }
  // The frame then greys the whole page, and the lists tell when the server was last heard.
  const heard = Math.max(...lists.map(list => list.at));
  const older = stale.filter(loaded => heard - loaded.at > NOTABLY_OLDER_MS).map(loaded => ` ${loaded.what}: as of ${timeOf(loaded.at)}.`);
  const dated = `What you see is as of ${timeOf(heard)}.${older.join('')}`;
  if (isCut) return [line('bad', `The server cannot be reached. ${dated} Trying again…`)];
  const failed = lists.find(list => list.error);
  if (failed) return [line('bad', `${dated} ${why(failed)} Trying again…`)];
  if (lists.some(list => list.overdue)) return [line('bad', `The server does not answer. ${dated} Still waiting…`)];
  return [line('idle', `${dated} Updating…`)];
}
