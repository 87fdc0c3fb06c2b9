// The plugins that the server can use, with their parameters.

import { get } from './api.js';
import { h } from './dom.js';
import { plural } from './format.js';
import { atMostEvery } from './state.js';
import { badge, card, code, empty, facts, pageHead, table } from './widgets.js';

const KINDS = [['store', 'Stores'], ['processor', 'Processors'], ['mediator', 'Mediators']];

/** @param {string} title @param {any[]} [params] @returns {any} */
function parameters(title, params) {
  return params?.length > 0 && table([title, 'Type', 'Default', 'Meaning'], params.map(p => h('tr', null,
    h('td', null, code(p.name), p.aliases?.map(alias => h('div.small.muted', null, `or ${alias}`))),
    h('td.muted', null, [p.type ?? 'string', p.required && 'required', p.secret && 'secret', p.ignored && 'ignored'].filter(Boolean).join(', ')),
    h('td', null, p.default && code(p.default)),
    h('td.prose', null, p.help))));
}

/** @param {any} p @returns {import('./dom.js').View} */
function pluginView(p) {
  return h('details.plugin', { key: p.name },
    h('summary', null, h('strong', null, p.name), h('span.about', null, p.summary),
      p.restarts > 0 && badge({ level: 'warn', icon: 'retry', label: plural(p.restarts, 'restart') }),
      p.inUse && badge({ level: 'ok', icon: 'check', label: 'In use' }),
      h('span.small.muted', null, plural(p.parameters?.length ?? 0, 'parameter'))),
    facts([['Version', p.version], ['Found', p.origin], ['Runs as', p.wasm ? 'Wasm, inside esb' : 'A process of its own'],
      ['Capabilities', p.capabilities?.join(', ')], ['Also answers to', p.classes?.map(name => h('div', null, code(name)))]]),
    parameters('Parameter', p.parameters),
    parameters('Inbound parameter', p.inbound?.parameters),
    parameters('Outbound parameter', p.outbound?.parameters));
}

/** @returns {import('./state.js').Page} */
export function pluginsPage() {
  let plugins = null;
  return {
    title: 'Plugins',
    load: atMostEvery(15_000, async () => { plugins = await get('/plugins'); }),
    view: () => [
      pageHead({ title: 'Plugins', below: 'The classes that a configuration can name. Open one for its parameters.' }),
      plugins && KINDS.map(([kind, title]) => {
        const own = plugins.filter(p => p.kind === kind);
        return card(title, null, own.length ? own.map(pluginView) : empty('plugin', `No ${kind} plugins`,
          'Start one with ', code(`esb new ${kind} NAME`), ', and add it with ', code('esb plugin install'), '.'));
      }),
    ],
  };
}
