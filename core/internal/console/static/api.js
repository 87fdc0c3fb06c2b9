// Calls the admin API.

import { events } from './events.js';
import { token } from './session.js';

/** A call that failed. Its status is 0 if the server did not answer. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {...string} parts @returns {string} a path, with each part escaped */
export function path(...parts) {
  return parts.map(part => `/${encodeURIComponent(part)}`).join('');
}

let clockGap = 0;

/** @returns {number} the time on the server's clock, as Date.now() counts */
export function serverNow() {
  return Date.now() + clockGap;
}

/** @param {Response} response @param {number} asked */
function noteClock(response, asked) {
  const gap = Date.parse(response.headers.get('Date')) - Date.now();
  // The header has whole seconds, and says little if it was long on its way.
  if (Date.now() - asked < 1000) clockGap = Math.abs(gap) > 2000 ? gap : 0;
}

/** @param {string} route @param {RequestInit} [options] @param {string} [used] a token @returns {Promise<Response>} a success */
export async function call(route, options = {}, used = token()) {
  const asked = Date.now();
  // A header is bytes, and a token may be any text.
  const bearer = String.fromCharCode(...new TextEncoder().encode(used));
  let response;
  try {
    response = await fetch(`../api/v1${route}`, {
      signal: AbortSignal.timeout(45_000),
      ...options,
      headers: { Authorization: `Bearer ${bearer}`, ...options.headers },
    });
  } catch {
    throw new ApiError(0, 'The server does not answer.');
  }
  noteClock(response, asked);
  if (response.ok) return response;
  if (response.status === 401 && used && used === token()) events.dispatchEvent(new Event('refused'));
  const answer = await response.json().catch(() => null);
  throw new ApiError(response.status, answer?.error ?? `The server answered ${response.status}.`);
}

/** @param {string} route @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function get(route, signal) {
  const response = await call(route, signal && { signal: AbortSignal.any([signal, AbortSignal.timeout(45_000)]) });
  return response.json().catch(() => { throw new ApiError(0, 'The answer was cut off.'); });
}

/**
 * Moves, replays or removes messages, and yields each report of progress.
 * @param {string} store @param {string} verb @param {object} selection @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* work(store, verb, selection, signal) {
  const response = await call(path('stores', store, verb), {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', Accept: 'application/x-ndjson' },
    body: JSON.stringify(selection),
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop();
    for (const line of lines) if (line) yield JSON.parse(line);
  }
}
