// @ts-check
// Signing in and out. Both need the server, and are finished later if it is away.

import { call } from './api.js';
import { events } from './events.js';
import { POLL_MS } from './fresh.js';
import { ending, setEnding, setToken, token } from './session.js';
import { notify } from './state.js';

export const access = {
  /** A token that the server has yet to judge. */
  offered: '',
  /** Why the user is not signed in, or nothing. */
  problem: '',
};

const REFUSED = 'The token was refused. A link stops working after 12 hours, or once it has been signed out of.';
let isEnding = false;

/** @param {unknown} error @returns {number} */
const statusOf = error => /** @type {{status: number}} */ (error).status;

/** @returns {Promise<void>} */
const pause = () => new Promise(resolve => setTimeout(resolve, POLL_MS));

function changed() {
  events.dispatchEvent(new Event('access'));
}

/**
 * Trades the admin token for a session. The server refuses that to a token which is a session already.
 * @param {string} given @returns {Promise<string>} a session's token, or nothing if the given one is not valid
 */
async function sessionFor(given) {
  if (ending().includes(given)) return '';
  try {
    const response = await call('/sessions', { method: 'POST', signal: AbortSignal.timeout(4000) }, given);
    return (await response.json()).token;
  } catch (error) {
    if (statusOf(error) === 403) return given;
    if (statusOf(error) === 401) return '';
    throw error;
  }
}

/** Signs in. A token that is refused leaves the present session as it is. @param {string} given */
export async function signIn(given) {
  access.offered = given;
  access.problem = '';
  while (given && access.offered === given) {
    const session = await sessionFor(given).catch(() => null);
    if (access.offered !== given) return;
    if (session === null) {
      access.problem = 'The server cannot be reached. Trying again…';
      changed();
      await pause();
      continue;
    }
    access.offered = '';
    access.problem = session || token() ? '' : REFUSED;
    if (session) setToken(session);
    else if (token()) notify('That link no longer works. You are still signed in.');
    changed();
  }
}

/** Signs out here at once, and on the server as soon as it can be told. */
export function signOut() {
  setEnding([...ending(), token()]);
  setToken('');
  access.offered = '';
  access.problem = '';
  changed();
  finishSigningOut();
}

/** Ends the sessions that were signed out of, in this visit or an earlier one. */
export async function finishSigningOut() {
  if (isEnding) return;
  isEnding = true;
  while (ending().length) {
    const [first] = ending();
    const isEnded = await call('/sessions/current', { method: 'DELETE', signal: AbortSignal.timeout(4000) }, first)
      .then(() => true, error => statusOf(error) === 401);
    if (isEnded) setEnding(ending().filter(other => other !== first));
    changed();
    if (!isEnded) await pause();
  }
  isEnding = false;
}

events.addEventListener('refused', () => {
  setToken('');
  access.problem = 'Your session has ended. Sign in again to carry on where you were.';
  changed();
});

// Another tab has signed in or out.
addEventListener('storage', () => {
  if (token()) access.problem = '';
  changed();
  finishSigningOut();
});
