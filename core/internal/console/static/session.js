// Keeps a session's token for all tabs of this origin. No cookie carries it, so no other origin can
// read it or have the browser send it. The admin token itself is never kept.

const KEY = 'esb-token';
const ENDING = 'esb-ending';

/** @returns {string} empty when signed out */
export function token() {
  return localStorage.getItem(KEY) ?? '';
}

/** @param {string} value empty to sign out */
export function setToken(value) {
  if (value) localStorage.setItem(KEY, value);
  else localStorage.removeItem(KEY);
}

/** @returns {string[]} the sessions that were signed out of, and that the server has yet to end */
export function ending() {
  return localStorage.getItem(ENDING)?.split(' ') ?? [];
}

/** @param {string[]} tokens */
export function setEnding(tokens) {
  if (tokens.length) localStorage.setItem(ENDING, tokens.join(' '));
  else localStorage.removeItem(ENDING);
}

/** @param {string} text a token, or a sign-in link @returns {string} */
export function tokenIn(text) {
  const fragment = text.match(/#(token=.*)/)?.[1];
  return (fragment ? new URLSearchParams(fragment).get('token') : text).trim();
}

/**
 * Takes a sign-in link's token out of the address bar, and out of the tab's history.
 * @param {string} address what to show instead @returns {string|null} the token, if the address was such a link
 */
export function takeTokenFromLink(address) {
  if (!location.hash.startsWith('#token=')) return null;
  const found = tokenIn(location.hash);
  history.replaceState(null, '', address);
  return found;
}
