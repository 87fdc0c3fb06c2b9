// The frame around the pages: signing in, routing and polling.

import { call, get } from './api.js';
import { closeDialog } from './bulk.js';
import { h, render, visible } from './dom.js';
import { byName } from './format.js';
import { messagePage } from './message.js';
import { overviewPage } from './overview.js';
import { pluginsPage } from './plugins.js';
import { processorPage, processorsPage } from './processors.js';
import { setToken, takeTokenFromLink, token } from './session.js';
import { signInView } from './signin.js';
import { events, notify, state } from './state.js';
import { storePage, storesPage } from './stores.js';
import { themeButton } from './theme.js';
import { button, empty, icon } from './widgets.js';

const POLL_MS = 2000;
const SECTIONS = [['', 'Overview'], ['stores', 'Stores'], ['processors', 'Processors'], ['plugins', 'Plugins']];

/** @type {import('./state.js').Page} */
let page;
let section = '';
let visit = 0;
let loaded = false;
let refused = false;
let problem = null;

/** @returns {string[]} the parts of the address */
function route() {
  try {
    return location.hash.slice(2).split('/').map(decodeURIComponent);
  } catch {
    return ['?'];
  }
}

/** @param {string[]} parts @returns {import('./state.js').Page} */
function pageAt([first, name, , id]) {
  if (first === '') return overviewPage();
  if (first === 'stores' && id) return messagePage(name, id);
  if (first === 'stores') return name ? storePage(name) : storesPage();
  if (first === 'processors') return name ? processorPage(name) : processorsPage();
  if (first === 'plugins') return pluginsPage();
  return { title: 'No such page', view: () => empty('alert', 'No such page', h('a', { href: '#/' }, 'Go to the overview')) };
}

/** Opens the page that the address names. */
function navigate() {
  takeTokenFromLink();
  closeDialog();
  [section] = route();
  page = pageAt(route());
  visit++;
  draw();
  scrollTo(0, 0);
  if (visit > 1) focusMain();
  poll();
}

/** Puts the keyboard at the start of the page's content. */
function focusMain() {
  (document.querySelector('[autofocus]') ?? document.querySelector('main')).focus({ preventScroll: true });
}

/** @param {string} value a token, or empty to sign out */
function signIn(value) {
  setToken(value);
  [loaded, refused, problem] = [false, false, null];
  navigate();
}

/** Ends the session on the server too, if the server can be told. */
async function signOut() {
  await call('/sessions/current', { method: 'DELETE', signal: AbortSignal.timeout(3000) }).catch(() => {});
  signIn('');
}

/** Draws everything. */
function draw() {
  document.title = `${token() ? visible(page.title) : 'Sign in'} · esb`;
  render(document.getElementById('app'), token() ? frame() : signInView(refused, signIn));
}

/** @returns {any[]} */
function frame() {
  const { notice } = state;
  return [
    h('a.skip', { href: '#/', onclick: event => { event.preventDefault(); focusMain(); } }, 'Skip to the content'),
    h('header.top', null, h('div.top-row', null,
      h('a.brand', { href: '#/' }, h('img', { src: 'icon.svg', alt: '', width: 24, height: 24 }), 'esb'),
      h('nav', { 'aria-label': 'Sections' }, SECTIONS.map(([name, text]) =>
        h('a', { href: `#/${name}`, 'aria-current': name === section && 'page' }, text))),
      h('div.actions', null, themeButton(), button('Sign out', signOut, { class: 'quiet' }))),
    h('div.alerts', { role: 'alert' }, problem && h('p.banner', null, icon('alert'),
      problem.status ? problem.message : 'The server cannot be reached.', ' What you see may be out of date. Trying again…'))),
    h('main', { key: visit, tabindex: -1 }, loaded ? page.view() : h('p.loading', null, 'Loading…')),
    h('div.notices', { role: 'status' }, notice && h('div.notice', { class: notice.bad ? 'bad' : 'ok' },
      icon(notice.bad ? 'alert' : 'check'), h('span', null, notice.text), button('Dismiss', () => notify(''), { class: 'quiet' }))),
  ];
}

let timer;
let polling = false;
let again = false;

/** Fetches and draws, and plans the next time. A call during a poll runs after it. */
async function poll() {
  clearTimeout(timer);
  again = polling;
  if (polling || document.hidden || !token()) return;
  polling = true;
  const used = token();
  try {
    const lists = await Promise.all([get('/stores'), get('/processors')]);
    [state.stores, state.processors] = lists.map(list => list.sort((a, b) => byName(a.name, b.name)));
    loaded = true;
    await page.load?.();
    problem = null;
  } catch (error) {
    if (error.status !== 401) {
      problem = error;
    } else if (used === token()) {
      signIn('');
      refused = true;
    }
  }
  polling = false;
  timer = setTimeout(poll, again ? 0 : POLL_MS);
  draw();
}

events.addEventListener('redraw', draw);
events.addEventListener('refresh', poll);
document.addEventListener('visibilitychange', poll);
addEventListener('hashchange', navigate);
navigate();
