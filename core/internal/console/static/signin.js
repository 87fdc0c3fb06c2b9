// The page for a visitor who has no token that works.

import { access, signIn } from './access.js';
import { h } from './dom.js';
import { ending, tokenIn } from './session.js';
import { code, icon } from './widgets.js';

/** @returns {import('./dom.js').View} */
export function signInView() {
  const onsubmit = event => {
    event.preventDefault();
    signIn(tokenIn(event.target.elements.token.value));
    event.target.reset();
  };
  return h('main.sign-in', { tabindex: -1 }, h('form.card', { onsubmit },
    h('img', { src: 'icon.svg', alt: '', width: 40, height: 40 }),
    h('h1', null, 'Sign in to esb'),
    h('p.muted', null, 'Run ', code('esb console'), ' on the server and open the link that it prints, or paste the link or the admin token here.'),
    access.problem && h('p.callout.bad', { role: 'alert' }, icon('alert'), access.problem),
    ending().length > 0 && h('p.callout.warn', { role: 'status' }, icon('alert'),
      'You are signed out here, but the server has not been told yet, so your link still works elsewhere. This page keeps trying, also the next time you open it.'),
    h('label', null, 'Token or link', h('input', { name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'off' })),
    h('button.button.primary', null, 'Sign in')));
}
