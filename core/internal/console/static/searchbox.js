// @ts-check
// The search box in the header of every page.

import { h } from './dom.js';
import { link } from './state.js';
import { icon } from './widgets.js';

/** @returns {HTMLInputElement|null} */
const field = () => document.querySelector('#search');

/** @param {Event} event */
function submit(event) {
  event.preventDefault();
  const text = field()?.value.trim();
  if (text) location.hash = link('search', text);
}

/** @param {string} text what the page that has just opened searches for, or nothing */
export function setSearchText(text) {
  const input = field();
  if (input) input.value = text;
}

/** @returns {import('./dom.js').View} */
export function searchBox() {
  return h('form.search-box', { role: 'search', onsubmit: submit },
    icon('search'),
    h('input', {
      id: 'search',
      type: 'search',
      placeholder: 'Find a message by ID, key or text',
      'aria-label': 'Find a message',
      'aria-keyshortcuts': '/',
      autocomplete: 'off',
      spellcheck: 'false',
    }),
    h('kbd', { 'aria-hidden': 'true' }, '/'));
}

addEventListener('keydown', event => {
  const isTyping = event.target instanceof Element && event.target.matches('textarea, select, input:not([type="checkbox"])');
  const isShortcut = event.key === '/' && !event.ctrlKey && !event.metaKey;
  if (!isShortcut || isTyping || document.querySelector('dialog[open]')) return;
  event.preventDefault();
  field()?.focus();
  field()?.select();
});
