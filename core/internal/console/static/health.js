// The server judges stores and processors. This gives its judgement an icon and a rank, and adds nothing to it.

import { lists } from './state.js';
import { badge } from './widgets.js';

/** @typedef {{level: string, icon: string, label: string, condition?: string, detail?: string, advice?: string}} Health */

const WEIGHT = { bad: 4, unknown: 3, warn: 2, held: 1 };
const LEVEL_ICONS = { ok: 'check', idle: 'pause', held: 'pause', warn: 'alert', bad: 'alert' };
const CONDITION_ICONS = {
  deactivated: 'stop', blocked: 'stop', parked: 'park', uncounted: 'unknown',
  retrying: 'retry', 'endpoint-down': 'retry', 'keys-stuck': 'retry',
};
const UNKNOWN = { level: 'unknown', label: 'State unknown' };

/** @param {Health} [health] @returns {number} above 0 if it needs attention, and higher for worse */
export const weight = health => WEIGHT[health?.level] ?? 0;

/** @param {any} subject a store or a processor @returns {Health} */
export function healthOf(subject) {
  const health = subject.health?.level ? subject.health : UNKNOWN;
  return { ...health, icon: CONDITION_ICONS[health.condition] ?? LEVEL_ICONS[health.level] ?? 'unknown' };
}

/** @param {any} s @returns {import('./dom.js').View} */
export const storeBadge = s => badge(healthOf(s), lists.stores.look());

/** @param {any} p @returns {import('./dom.js').View} */
export const processorBadge = p => badge(healthOf(p), lists.processors.look());
