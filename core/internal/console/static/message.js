// The page of one message: why it failed, what it holds, what can be done with it, and what became of it.

import { call, get, path } from './api.js';
import { Body, download } from './body.js';
import { listLink, untick } from './browser.js';
import { failStoreOf, move, park, remove, replay } from './bulk.js';
import { control } from './controls.js';
import { h } from './dom.js';
import { Editor } from './editor.js';
import { moment, size, timeOf } from './format.js';
import { Loaded, ONCE } from './fresh.js';
import { attemptCount, blockedBy, failureText, nextAttempt, senderOf } from './rows.js';
import { isOnBroker, versionOf } from './scan.js';
import { link, lists, notify, processorNamed, processorsOf, redraw, state, storeNamed } from './state.js';
import { coverage, failureAfterReplay, isOff, stateBadge, storeName, timeline, trackingOf, whyNoTracking } from './timeline.js';
import { badge, button, card, choice, code, facts, icon, pageHead, pending } from './widgets.js';

/** @typedef {import('./shapes.js').Message} Message */
/** What a store holds under an ID. Both are null if that is nothing. @typedef {{message: Message|null, body: Body|null}} Held */

/** While a store keeps changing, its message is looked for this often. A broker may read all that it holds to find one. */
const LOOK_MS = 4000;
const LOOK_ON_BROKER_MS = 20_000;

/** @param {string} route @param {AbortSignal} signal @param {Held|null} [before] @returns {Promise<Held>} */
async function read(route, signal, before) {
  try {
    const message = await get(route, signal);
    const isSame = before?.message && ['correctedAt', 'bodySize'].every(field => before.message[field] === message[field]);
    if (isSame) return { message, body: before.body };
    const bytes = await (await call(`${route}/body`, { signal })).arrayBuffer();
    return { message, body: new Body(new Uint8Array(bytes), message.headers) };
  } catch (error) {
    if (error.status === 404) return { message: null, body: null };
    throw error;
  }
}

/** @param {string} text @returns {any} */
const replyView = text => text && h('pre.reply', null, text);

/** @param {any} f a failure @returns {import('./dom.js').View} */
function failureCard(f) {
  return card('Why it failed', null, facts([
    ['Status', f.status > 0 && h('span.status', null, f.status)],
    ['Error', f.error && h('strong', null, f.error)],
    ['Start of the reply', replyView(f.reply)],
    ['Attempts', f.attempts],
    ['From', [storeName(f.store), f.processor && [f.store && ', by ', processorNamed(f.processor) ? h('a', { href: link('processors', f.processor) }, f.processor) : f.processor]]],
    ['When', f.at && moment(f.at)],
  ]));
}

/** @param {string} store @param {Message} m one that has failed and is not parked @returns {import('./dom.js').View} */
function retryCard(store, m) {
  const last = m.attempts.at(-1);
  return card('Why it is being retried', null, facts([
    ['Status', last.status > 0 && h('span.status', null, last.status)],
    ['Error', h('strong', null, last.error)],
    ['Start of the reply', replyView(m.lastReply)],
    ['Attempts', attemptCount(store, m)],
    ['Last attempt', moment(last.at)],
    ['Next attempt', nextAttempt(store, m)],
  ]));
}

/** @param {string} title @param {[string, any][]} pairs @returns {import('./dom.js').View} */
function listCard(title, pairs) {
  return card(title, null, pairs.length ? facts(pairs) : h('p.none', null, 'None.'));
}

/** @param {Message} m @returns {[string, any][]} */
const headersOf = m => m.headers.map(({ name, value }) => [name, code(value)]);

/** @param {string} store @param {import('./shapes.js').Tracked} [tracked] @returns {any[]} what became of a message that the store does not hold */
function fate(store, tracked) {
  const last = tracked?.events.at(-1);
  if (tracked?.state === 'delivered') return [`It was delivered at ${moment(tracked.events.findLast(e => e.kind === 'delivered')?.at)}.`];
  if (tracked?.state === 'dropped') return [`It was dropped at ${moment(last.at)}.`];
  if (tracked?.store && tracked.store !== store) {
    return ['It went to ', storeName(tracked.store), '. ', h('a', { href: link('stores', tracked.store, 'messages', tracked.id) }, 'Open it there')];
  }
  return [`It may have been delivered, moved or removed${isOnBroker(storeNamed(store)) ? ', perhaps by another node' : ''}.`];
}

/** @param {string} store @param {string} id @returns {import('./state.js').Page} */
export function messagePage(store, id) {
  const route = path('stores', store, 'messages', id);
  const one = { ids: [id] };
  const held = new Loaded('The message', signal => read(route, signal, held.value), ONCE);
  const original = new Loaded('The original', signal => read(`${route}/original`, signal), ONCE);
  const tracking = trackingOf(id);
  /** The store's version and the number of the message's events, when the message was last read. */
  let seen = null;
  let editor = null;
  let mode = '';
  let showsOriginal = false;

  const tracked = () => tracking.value?.messages.find(m => m.id === id);
  const signs = () => ({ version: versionOf(store), event: tracking.value && JSON.stringify(tracked()?.events.at(-1) ?? '') });

  const readAgain = () => {
    seen = signs();
    held.reload();
  };

  /** @returns {boolean} whether there is a sign that the message has changed, gone or come back */
  const mayHaveChanged = () => {
    const now = signs();
    const s = storeNamed(store);
    const age = Date.now() - held.at;
    // The first answer of tracking is no news.
    seen.event ??= now.event;
    if (now.event !== seen.event) return !isOnBroker(s) || age > LOOK_MS || tracked()?.store !== store || !held.value.message;
    if (now.version === seen.version) return false;
    if (s?.depth === 0) return Boolean(held.value.message);
    return age > (isOnBroker(s) ? LOOK_ON_BROKER_MS : LOOK_MS);
  };

  /** Runs an action that takes the message away, and then goes to its store. */
  const leaveBy = action => async () => {
    const p = blockedBy(store, id);
    const result = await action();
    if (result === 'unclear') readAgain();
    if (result !== 'done') return;
    if (p) notify(`${state.notice.text} Activate ${p.name} to deliver the rest.`);
    untick(id);
    location.replace(listLink(store));
  };

  // The page stays after a replay, to show whether the backend takes the message this time.
  const replayHere = async () => {
    if (await replay(store, one) === 'done') untick(id);
    readAgain();
  };

  const closeEditor = wasSent => {
    editor = null;
    if (wasSent) readAgain();
    redraw();
    document.getElementById('edit')?.focus();
  };

  const edit = () => {
    editor = new Editor(store, held.value.message, held.value.body, closeEditor);
    redraw();
    (document.querySelector('textarea') ?? document.querySelector('.body-tools button')).focus();
  };

  const actions = message => {
    const blocked = blockedBy(store, id);
    const parked = Boolean(message.failure) && !blocked;
    // Nothing is parked beside a store that is no longer configured, and nothing goes back into it.
    const unconfigured = storeNamed(store)?.unconfigured;
    const to = blocked?.failStore || failStoreOf(store);
    return [
      message.failure && button('Replay', replayHere, { class: parked && 'primary' }),
      !unconfigured && (blocked || !storeNamed(store)?.parking) && button('Park', leaveBy(() => park(store, id, to)), { class: blocked && 'primary', title: `Move it to ${to}` }),
      (message.failure || !unconfigured) && button('Edit and replay', edit, { id: 'edit' }),
      button('Move…', leaveBy(() => move(store, one))),
      button('Remove…', leaveBy(() => remove(store, one)), { class: 'danger' }),
    ];
  };

  const stateOf = message => {
    const blocked = blockedBy(store, id);
    if (blocked) return badge({ level: 'bad', icon: 'stop', label: `Blocks ${blocked.name}` });
    if (senderOf(store, id)) return badge({ level: 'idle', icon: 'processor', label: 'Being sent' });
    if (message.attempts.length > 0 && !message.failure) return stateBadge('retrying');
    return stateBadge(message.failure ? 'parked' : 'waiting');
  };

  const timelineCard = () => {
    if (!tracking.value) return card('Timeline', null, whyNoTracking(tracking));
    return card('Timeline', null,
      h('div', { class: tracking.look() }, tracked() ? timeline(tracked()) : h('p.none', null, 'This node has no events of this message.')),
      (!tracked() || tracking.value.partial) && h('p.card-foot.muted', null, coverage(tracking.value)));
  };

  const bodyCard = (title, body, name) => {
    const shownAs = body.modes().includes(mode) ? mode : body.modes()[0];
    return card(title, [
      h('span.muted', null, [body.format, size(body.bytes.length)].filter(Boolean).join(' · ')),
      choice('Show as', body.modes().map(other => [other, other]), shownAs, other => { mode = other; }),
      button('Download', () => download(body.bytes, body.fileName(name))),
    ], body.view(shownAs), body === held.value.body && body.uneditable && h('p.card-foot.muted', null, `This body cannot be edited as text: ${body.uneditable}.`));
  };

  const originalCards = () => {
    if (!original.value) return card('Original body', null, pending(original));
    const { message, body } = original.value;
    if (!message) return card('Original body', null, h('p.none', null, 'This node does not have the original.'));
    return [bodyCard('Original body', body, `${id}-original`), listCard('Original headers', headersOf(message))];
  };

  const correctedNote = message => h('p.callout.held', null, icon('retry'),
    h('span', null, `An operator corrected this message at ${moment(message.correctedAt)}.`),
    button(showsOriginal ? 'Hide the original' : 'Show the original', () => { showsOriginal = !showsOriginal; redraw(); }, { key: 'original' }));

  /** @returns {any[]} what stands above the body of a message that is in the store */
  const story = message => {
    const failure = blockedBy(store, id)?.failure ?? message.failure;
    const sender = senderOf(store, id);
    const isAgain = tracked() && failureAfterReplay(tracked());
    return [
      sender && h('p.callout.idle', null, icon('processor'), `${sender.name} has been sending it since ${moment(sender.sending.since)}. The backend may have it already.`),
      isAgain && h('p.callout.bad', null, icon('alert'), 'It was replayed, and has failed again.'),
      failure ? failureCard(failure) : message.attempts.length > 0 && retryCard(store, message),
      timelineCard(),
      // The timeline has the same attempts, unless they were made on another node or long ago.
      message.attempts.length > 0 && (isOff(tracking) || (tracking.value && !tracked()?.events.some(e => e.kind === 'failed')))
        && listCard('Failed attempts', message.attempts.map(a => [moment(a.at), failureText(a)])),
      message.correctedAt && [correctedNote(message), showsOriginal && originalCards()],
    ];
  };

  const details = (message, body) => [
    bodyCard('Body', body, id),
    h('div.pair', null,
      listCard('Headers', headersOf(message)),
      h('div.stack', null,
        card('Request', null, facts([['Business key', message.key], ['Stored', moment(message.storedAt)], ['Method', message.method], ['To', message.to && code(message.to)]])),
        listCard('Properties', message.properties.map(q => [q.name, [code(q.value), h('span.note', null, `${q.scope}, ${q.type}`)]])))),
  ];

  const goneNote = () => h('p.callout', { class: tracked()?.state === 'delivered' ? 'ok' : 'idle' }, icon(tracked()?.state === 'delivered' ? 'check' : 'unknown'),
    h('span', null, h('strong', null, `The message is not in ${store}. `), fate(store, tracked())));

  /** @returns {any} a note if nothing delivers from the store, as after its blocking message was corrected */
  const stoppedNote = () => {
    const processors = processorsOf(store);
    if (!processors.length || blockedBy(store, id) || processors.some(p => p.state === 'active')) return null;
    const [p] = processors;
    return h('p.callout.warn', { class: lists.processors.look() }, icon('pause'),
      h('span', null, `The processor ${p.name} is ${p.state}, so the messages of ${store} wait.`), control(p, 'activate'));
  };

  return {
    title: `Message in ${store}`,
    mayLeave: () => !editor?.isChanged(),
    load() {
      seen ??= signs();
      if (held.value && !held.loading && mayHaveChanged()) readAgain();
      held.keepUp();
      if (!isOff(tracking)) tracking.keepUp();
      if (showsOriginal) original.keepUp();
    },
    view() {
      const { message, body } = held.value ?? {};
      const key = message?.key ?? tracked()?.key;
      const head = { title: key ? `Message ${key}` : 'Message', above: [['Stores', link('stores')], [store, listLink(store)]], below: code(id) };
      if (!held.value) return [pageHead(head), pending(held), tracked() && timelineCard()];
      const look = held.look();
      if (message) head.beside = h('span', { class: look }, stateOf(message));
      else if (tracked() && tracked().store !== store) head.beside = h('span', { class: tracking.look() }, stateBadge(tracked().state));
      const isDated = message && seen && seen.version !== versionOf(store) && isOnBroker(storeNamed(store));
      return [
        pageHead(head, message && !editor && actions(message)),
        stoppedNote(),
        isDated && h('p.muted', null, `Read at ${timeOf(held.at)}. The store may have changed since. `, button('Refresh', readAgain)),
        h('div.stack', { key: 'story', class: look }, message ? story(message) : [goneNote(), timelineCard()]),
        editor ? editor.view(message) : message && h('div.stack', { key: 'details', class: look }, details(message, body)),
      ];
    },
  };
}
