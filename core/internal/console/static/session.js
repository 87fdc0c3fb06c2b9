// Keeps the token, for this tab alone.

const KEY = 'esb-token';

/** @returns {string} empty when signed out */
export function token() {
  return sessionStorage.getItem(KEY) ?? '';
}

/** @param {string} value empty to sign out */
export function setToken(value) {
  if (value) sessionStorage.setItem(KEY, value);
  else sessionStorage.removeItem(KEY);
}

/** @param {string} text a token, or a sign-in link @returns {string} */
export function tokenIn(text) {
  const fragment = text.match(/#(token=.*)/)?.[1];
  return (fragment ? new URLSearchParams(fragment).get('token') : text).trim();
}

/** Moves a sign-in link's token out of the address bar, and out of the tab's history. */
export function takeTokenFromLink() {
  if (!location.hash.startsWith('#token=')) return;
  setToken(tokenIn(location.hash));
  history.replaceState(null, '', '#/');
}
