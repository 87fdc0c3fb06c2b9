// Judges stores and processors, so that every page calls the same thing trouble.

import { processorsOf } from './state.js';

/** @typedef {{level: 'bad'|'warn'|'held'|'ok'|'idle', icon: string, label: string}} Health */

const WEIGHT = { bad: 3, warn: 2, held: 1 };

/** @param {Health} [health] @returns {number} above 0 if it needs attention, and higher for worse */
export const weight = health => WEIGHT[health?.level] ?? 0;

/** @param {any} p @returns {Health} */
export function processorHealth(p) {
  if (p.state === 'deactivated') return { level: 'bad', icon: 'stop', label: 'Deactivated' };
  if (p.state === 'paused') return { level: 'held', icon: 'pause', label: 'Paused' };
  if (p.waiting?.cause === 'endpoint') return { level: 'bad', icon: 'retry', label: 'Waiting for its endpoint' };
  if (p.waiting?.cause === 'keys') return { level: 'bad', icon: 'retry', label: 'Held up by failing keys' };
  // A deferred message holds up no other, and may wait for days on purpose.
  if (p.retrying > (p.deferred ?? 0)) return { level: 'warn', icon: 'retry', label: 'Retrying' };
  return { level: 'ok', icon: 'check', label: 'Active' };
}

/** @param {any} s @returns {Health} */
export function storeHealth(s) {
  if (s.unconfigured) return { level: 'warn', icon: 'alert', label: 'Not configured' };
  if (s.error) return { level: 'bad', icon: 'alert', label: 'Away' };
  if (s.refusal) return { level: 'bad', icon: 'alert', label: 'Refusing' };
  if (s.parking && s.depth > 0) return { level: 'warn', icon: 'park', label: 'Parked messages' };
  if (s.depth > 0 && !processorsOf(s.name).some(p => p.state === 'active')) return { level: 'idle', icon: 'pause', label: 'Waiting' };
  return { level: 'ok', icon: 'check', label: 'Up' };
}
