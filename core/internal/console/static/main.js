// The frame around the pages: signing in, routing and polling.

import { access, finishSigningOut, signIn, signOut } from './access.js';
import { banners } from './banner.js';
import { closeDialog } from './bulk.js';
import { h, render, visible } from './dom.js';
import { cancelLoadsExcept, forgetDrawn, isSilent, staleOnScreen } from './fresh.js';
import { askToLeave } from './leave.js';
import { messagePage } from './message.js';
import { overviewPage } from './overview.js';
import { pluginsPage } from './plugins.js';
import { processorPage, processorsPage } from './processors.js';
import { searchPage } from './search.js';
import { searchBox, setSearchText } from './searchbox.js';
import { takeTokenFromLink, token } from './session.js';
import { signInView } from './signin.js';
import { events, lists, notify, state } from './state.js';
import { storePage, storesPage } from './stores.js';
import { themeButton } from './theme.js';
import { button, empty, icon, pending } from './widgets.js';

const BEAT_MS = 100;
const SECTIONS = [['', 'Overview'], ['stores', 'Stores'], ['processors', 'Processors'], ['plugins', 'Plugins']];
const LISTS = Object.values(lists);

/** @type {import('./state.js').Page} */
let page;
let section = '';
let visit = 0;
let signedIn = Boolean(token());
/** What ages() was at the last drawing. */
let drawnAges = '';

/** @returns {{parts: string[], query: URLSearchParams}} the address */
function route() {
  const [, path, query] = location.hash.slice(2).match(/^([^?]*)\??(.*)$/);
  try {
    return { parts: path.split('/').map(decodeURIComponent), query: new URLSearchParams(query) };
  } catch {
    return { parts: ['?'], query: new URLSearchParams() };
  }
}

/** @param {string[]} parts @param {URLSearchParams} query @returns {import('./state.js').Page} */
function pageAt([first, name, , id], query) {
  if (first === '') return overviewPage();
  if (first === 'search') return searchPage(name ?? '');
  if (first === 'stores' && id) return messagePage(name, id, query);
  if (first === 'stores') return name ? storePage(name, query) : storesPage();
  if (first === 'processors') return name ? processorPage(name) : processorsPage();
  if (first === 'plugins') return pluginsPage();
  return { title: 'No such page', view: () => empty('alert', 'No such page', h('a', { href: '#/' }, 'Go to the overview')) };
}

/** @returns {boolean} whether leaving the page would lose something */
const hasUnsentWork = () => page.mayLeave?.() === false;

/** Opens the page that the address names. */
function navigate() {
  closeDialog();
  cancelLoadsExcept(LISTS);
  const { parts, query } = route();
  [section] = parts;
  page = pageAt(parts, query);
  visit++;
  draw();
  setSearchText(section === 'search' ? parts[1] ?? '' : '');
  scrollTo(0, 0);
  if (visit > 1) focusMain();
  beat();
}

/** The address of the page that is shown, while the user is asked whether to leave it. */
let staysAt = '';

/** Follows a link, Back or Forward. @param {HashChangeEvent} event */
async function addressChanged(event) {
  const from = staysAt || new URL(event.oldURL).hash || '#/';
  const given = takeTokenFromLink(from);
  if (given !== null) {
    signIn(given);
    return;
  }
  if (hasUnsentWork()) {
    staysAt = from;
    const leaves = await askToLeave();
    staysAt = '';
    if (!leaves) {
      // The browser has moved on already, and only lets a page add to its history.
      history.pushState(null, '', from);
      return;
    }
  }
  navigate();
}

/** Puts the keyboard at the start of the page's content. */
function focusMain() {
  (document.querySelector('.sign-in [autofocus]') ?? document.querySelector('[autofocus]') ?? document.querySelector('main'))?.focus({ preventScroll: true });
}

/** Signs out, and leaves nothing of the page behind. */
async function leave() {
  if (hasUnsentWork() && !await askToLeave()) return;
  signOut();
  notify('');
  for (const list of LISTS) list.value = null;
  navigate();
}

/** Follows a sign-in or a sign-out, in this tab or another. */
function accessChanged() {
  const was = signedIn;
  signedIn = Boolean(token());
  if (was && !signedIn) closeDialog();
  if (was !== signedIn) cancelLoadsExcept([]);
  draw();
  if (was === signedIn) return;
  if (!signedIn) focusMain();
  refreshLists();
}

/** @returns {boolean} whether a page has what it needs to be drawn */
const hasLists = () => LISTS.every(list => list.value);

/** @returns {string} a value that changes when the passing of time alone calls for a new drawing */
function ages() {
  return JSON.stringify([isSilent(), LISTS.map(list => list.overdue), staleOnScreen().map(loaded => loaded.what)]);
}

/** Draws everything. */
function draw() {
  document.title = `${token() ? visible(page.title) : 'Sign in'} · esb`;
  forgetDrawn();
  const isJudging = access.offered && !access.problem && !document.querySelector('.sign-in');
  // A session that ends only hides the page, so that typed text is there after the next sign-in.
  render(document.getElementById('app'),
    (token() || hasLists()) && h('div.frame', { hidden: !token() }, frame()),
    !token() && (isJudging ? h('p.loading', null, 'Signing in…') : signInView()));
  drawnAges = ages();
}

/** @returns {any[]} */
function frame() {
  const { notice } = state;
  const content = hasLists() ? page.view() : pending(LISTS.find(list => !list.value));
  const isAway = hasLists() && (isSilent() || LISTS.every(list => list.error?.status === 0));
  return [
    h('a.skip', { href: '#/', onclick: event => { event.preventDefault(); focusMain(); } }, 'Skip to the content'),
    h('header.top', null, h('div.top-row', null,
      h('a.brand', { href: '#/' }, h('img', { src: 'icon.svg', alt: '', width: 24, height: 24 }), 'esb'),
      h('nav', { 'aria-label': 'Sections' }, SECTIONS.map(([name, text]) =>
        h('a', { href: `#/${name}`, 'aria-current': name === section && 'page' }, text))),
      searchBox(),
      h('div.actions', null, themeButton(), button('Sign out', leave, { class: 'quiet' }))),
    h('div.alerts', { role: 'alert' }, hasLists() && banners(LISTS))),
    h('main', { key: visit, tabindex: -1, class: isAway && 'stale' }, content),
    h('div.notices', { role: 'status' }, notice && h('div.notice', { class: notice.bad ? 'bad' : 'ok' },
      icon(notice.bad ? 'alert' : 'check'), h('span', null, notice.text), button('Dismiss', () => notify(''), { class: 'quiet' }))),
  ];
}

/** Loads what is due, and greys what has grown old. A hidden tab loads nothing. */
function beat() {
  if (!token()) return;
  if (!document.hidden) {
    for (const list of LISTS) list.keepUp();
    if (hasLists()) page.load?.();
  }
  if (ages() !== drawnAges) draw();
}

/** Reads the stores and processors now. */
async function refreshLists() {
  if (!token()) return;
  await Promise.all(LISTS.map(list => list.reload()));
  beat();
}

events.addEventListener('redraw', draw);
events.addEventListener('refresh', refreshLists);
events.addEventListener('access', accessChanged);
document.addEventListener('visibilitychange', beat);
addEventListener('hashchange', addressChanged);
addEventListener('beforeunload', event => { if (hasUnsentWork()) event.preventDefault(); });
setInterval(beat, BEAT_MS);

const given = takeTokenFromLink('#/');
if (given !== null) signIn(given);
navigate();
finishSigningOut();
