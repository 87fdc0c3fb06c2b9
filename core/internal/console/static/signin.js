// The page for a visitor who has no token that works.

import { h } from './dom.js';
import { tokenIn } from './session.js';
import { code, icon } from './widgets.js';

/** @param {boolean} refused @param {(token: string) => void} signIn @returns {import('./dom.js').View} */
export function signInView(refused, signIn) {
  const onsubmit = event => {
    event.preventDefault();
    signIn(tokenIn(event.target.elements.token.value));
  };
  return h('main.sign-in', { tabindex: -1 }, h('form.card', { onsubmit },
    h('img', { src: 'icon.svg', alt: '', width: 40, height: 40 }),
    h('h1', null, 'Sign in to esb'),
    h('p.muted', null, 'Run ', code('esb console'), ' on the server and open the link that it prints, or paste the link or the admin token here.'),
    refused && h('p.callout.bad', { role: 'alert' }, icon('alert'), 'The token was refused. A link stops working after 12 hours, and when esb restarts.'),
    h('label', null, 'Token or link', h('input', { name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'off' })),
    h('button.button.primary', null, 'Sign in')));
}
