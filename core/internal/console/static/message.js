// The page of one message: why it failed, what it holds, and what can be done with it.

import { call, get, path } from './api.js';
import { Body } from './body.js';
import { failStoreOf, move, remove, replay, run } from './bulk.js';
import { control, unblocked } from './controls.js';
import { h } from './dom.js';
import { moment, size } from './format.js';
import { isJSON } from './pretty.js';
import { storeLink } from './processors.js';
import { link, notify, processorNamed, processorsOf, redraw, state, storeNamed } from './state.js';
import { badge, button, card, choice, code, empty, facts, icon, pageHead } from './widgets.js';

/** @param {any} f a failure @returns {import('./dom.js').View} */
function failureCard(f) {
  return card('Why it failed', null, facts([
    ['Error', f.error && h('strong', null, f.error)],
    ['Status', f.status || (f.attempts > 0 && 'No backend answered')],
    ['Start of the reply', f.reply && h('pre.reply', null, f.reply)],
    ['Attempts', f.attempts],
    ['From', [storeLink(f.store), f.processor && [f.store && ', by ', processorNamed(f.processor) ? h('a', { href: link('processors', f.processor) }, f.processor) : f.processor]]],
    ['When', f.at && moment(f.at)],
  ]));
}

/** @param {string} title @param {[string, any][]} pairs @returns {import('./dom.js').View} */
function listCard(title, pairs) {
  return card(title, null, pairs.length ? facts(pairs) : h('p.none', null, 'None.'));
}

/** @param {string} store @param {string} id @returns {import('./state.js').Page} */
export function messagePage(store, id) {
  const route = path('stores', store, 'messages', id);
  const one = { ids: [id] };
  let message, body, failure, mode;
  let started = false;
  let editing = false;
  let broken = false;

  const blocked = () => processorsOf(store).find(p => p.blockedBy === id);

  const read = async () => {
    failure = null;
    try {
      const found = await get(route);
      body = new Body(new Uint8Array(await (await call(`${route}/body`)).arrayBuffer()), found.headers);
      [message, mode] = [found, body.modes()[0]];
    } catch (error) {
      failure = error;
      if (error.status === 404 && blocked()) unblocked(blocked());
    }
    redraw();
  };

  /** Runs an action that takes the message away, and then goes to its store. */
  const leaveBy = action => async () => {
    const p = blocked();
    if (!await action()) return;
    if (p) {
      unblocked(p);
      notify(`${state.notice.text} Activate ${p.name} to deliver the rest.`);
    }
    location.replace(link('stores', store));
  };

  const edit = on => {
    [editing, broken] = [on, false];
    redraw();
    document.querySelector(on ? 'textarea' : '#edit').focus();
  };

  const actions = () => {
    const parked = Boolean(message.failure) && !blocked();
    // Nothing is parked beside a store that is no longer configured, and nothing goes back into it.
    const unconfigured = storeNamed(store)?.unconfigured;
    const to = blocked()?.failStore || failStoreOf(store);
    return [
      message.failure && button('Replay', leaveBy(() => replay(store, one)), { class: parked && 'primary' }),
      !unconfigured && (blocked() || !storeNamed(store)?.parking) && button('Park', leaveBy(() => run(store, 'move', { ...one, to })), { class: !parked && 'primary', title: `Move it to ${to}` }),
      (message.failure || !unconfigured) && button('Edit and replay', () => edit(true), { id: 'edit', disabled: Boolean(body.uneditable) }),
      button('Move…', leaveBy(() => move(store, one))),
      button('Remove…', leaveBy(() => remove(store, one)), { class: 'danger' }),
    ];
  };

  const editor = () => card('Edit the body', null,
    h('textarea.body', {
      'aria-label': 'Body', spellcheck: 'false', rows: 14, defaultValue: body.text,
      oninput: event => { broken = body.format === 'JSON' && !isJSON(event.target.value); redraw(); },
    }),
    body.mixedLineEnds && h('p.callout.warn', null, icon('alert'), 'The body has line ends of several kinds. Replaying it from here makes them all line feeds.'),
    h('footer.card-foot', null,
      broken ? badge({ level: 'warn', icon: 'alert', label: 'Not valid JSON' })
        : h('span.muted', null, `The corrected message replaces this one, and goes to ${message.failure ? 'where it failed' : `the end of ${store}`}.`),
      h('div.actions', null, button('Cancel', () => edit(false)),
        button('Replay with this body', leaveBy(() => run(store, 'replay', { ...one, body: body.edited(document.querySelector('textarea').value) })), { class: 'primary' }))));

  const viewer = () => card('Body', [
    h('span.muted', null, [body.format, size(body.bytes.length)].filter(Boolean).join(' · ')),
    choice('Show as', body.modes().map(name => [name, name]), mode, name => { mode = name; }),
    button('Download', () => body.download(id)),
  ], body.view(mode), body.uneditable && h('p.card-foot.muted', null, `This body cannot be edited here: ${body.uneditable}.`));

  return {
    title: `Message in ${store}`,
    async load() {
      // Once, and beside the polls: finding a message can take a broker long.
      if (!started) read();
      started = true;
    },
    view() {
      const p = blocked();
      const head = { title: 'Message', above: [['Stores', link('stores')], [store, link('stores', store)]], below: code(id) };
      if (failure) {
        const gone = failure.status === 404;
        return [pageHead(head, gone ? p && control(p, 'activate') : button('Try again', read)),
          h('div.card', null, empty('alert', gone ? 'The message is not here' : 'The message could not be read', failure.message))];
      }
      if (!message) return [pageHead(head), h('p.loading', null, 'Loading…')];
      if (p) head.beside = badge({ level: 'bad', icon: 'stop', label: `Blocks ${p.name}` });
      else if (message.failure) head.beside = badge({ level: 'warn', icon: 'park', label: 'Parked' });
      const story = p?.failure ?? message.failure;
      return [
        pageHead(head, !editing && actions()),
        story && failureCard(story),
        message.attempts.length > 0 && listCard('Failed attempts', message.attempts.map(a => [moment(a.at), a.error])),
        editing ? editor() : viewer(),
        h('div.pair', null,
          listCard('Headers', message.headers.map(({ name, value }) => [name, code(value)])),
          h('div.stack', null,
            card('Request', null, facts([['Stored', moment(message.storedAt)], ['Next attempt', message.nextAttempt && moment(message.nextAttempt)], ['Method', message.method], ['To', message.to && code(message.to)]])),
            listCard('Properties', message.properties.map(q => [q.name, [code(q.value), h('span.note', null, `${q.scope}, ${q.type}`)]])))),
      ];
    },
  };
}
