// The plugins that the server can use, with their parameters.

import { get } from './api.js';
import { h } from './dom.js';
import { count, plural } from './format.js';
import { Loaded } from './fresh.js';
import { badge, card, code, empty, facts, pageHead, pending, stackingTable } from './widgets.js';

const KINDS = [['store', 'Stores'], ['processor', 'Processors'], ['mediator', 'Mediators']];
/** What each kind's usage counts. */
const CALLS = { store: 'write', processor: 'decision', mediator: 'call' };

/** @param {string} title @param {any[]} [params] @returns {any} */
function parameters(title, params) {
  return params?.length > 0 && stackingTable([title, 'Type', 'Default', 'Meaning'], params.map(p => h('tr', null,
    h('td', null, code(p.name), p.aliases?.map(alias => h('div.small.muted', null, `or ${alias}`))),
    h('td.muted', null, [p.type ?? 'string', p.required && 'required', p.secret && 'secret', p.ignored && 'ignored'].filter(Boolean).join(', ')),
    h('td.default', null, p.default && code(p.default)),
    h('td.prose', null, p.help))));
}

/** @param {number} seconds @returns {string} */
function elapsed(seconds) {
  return seconds < 1 ? `${Number((seconds * 1000).toPrecision(2))} ms` : `${count(Number(seconds.toFixed(1)))} s`;
}

/** @param {any} p @param {string} look @returns {any} its calls for messages, if they are counted */
function usage(p, look) {
  if (!p.usage || !(p.inUse || p.usage.calls)) return null;
  const { calls, errors, seconds } = p.usage;
  const call = CALLS[p.kind];
  const time = calls > 0 ? ` · ${elapsed(seconds)} in all, ${elapsed(seconds / calls)} a ${call}` : '';
  return h('span.usage', { class: look }, `${plural(calls, call)} · ${plural(errors, 'error')} · ${plural(p.restarts, 'restart')}${time}`);
}

/** @param {any} p @param {string} look @returns {import('./dom.js').View} */
function pluginView(p, look) {
  return h('details.plugin', { key: p.name },
    h('summary', null, h('strong', null, p.name), h('span.about', null, p.summary, usage(p, look)),
      p.usage?.errors > 0 && badge({ level: 'warn', icon: 'alert', label: plural(p.usage.errors, 'error') }, look),
      p.restarts > 0 && badge({ level: 'warn', icon: 'retry', label: plural(p.restarts, 'restart') }, look),
      p.inUse && badge({ level: 'idle', icon: 'plugin', label: 'In use' }, look),
      h('span.small.muted', null, plural(p.parameters?.length ?? 0, 'parameter'))),
    facts([['Version', p.version], ['Found', p.origin], ['Runs as', p.wasm ? 'Wasm, inside esb' : 'A process of its own'],
      ['Capabilities', p.capabilities?.join(', ')], ['Also answers to', p.classes?.map(name => h('div', null, code(name)))]]),
    parameters('Parameter', p.parameters),
    parameters('Inbound parameter', p.inbound?.parameters),
    parameters('Outbound parameter', p.outbound?.parameters));
}

/** @returns {import('./state.js').Page} */
export function pluginsPage() {
  const plugins = new Loaded('Plugins', signal => get('/plugins', signal));
  return {
    title: 'Plugins',
    load: () => plugins.keepUp(),
    view: () => [
      pageHead({ title: 'Plugins', below: 'The classes that a configuration can name. Open one for its parameters. Counts start when esb starts.' }),
      !plugins.value ? pending(plugins) : KINDS.map(([kind, title]) => {
        const own = plugins.value.filter(p => p.kind === kind);
        const note = kind === 'processor' && h('span.small.muted', null, 'A message that goes through at once may need no decision.');
        return card(title, note, own.length ? own.map(p => pluginView(p, plugins.look())) : empty('plugin', `No ${kind} plugins`,
          'Start one with ', code(`esb new ${kind} NAME`), ', and add it with ', code('esb plugin install'), '.'));
      }),
    ],
  };
}
