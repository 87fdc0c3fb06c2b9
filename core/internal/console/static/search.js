// @ts-check
// The page that the search box leads to.

import { h } from './dom.js';
import { link, state } from './state.js';
import { card, facts, pageHead } from './widgets.js';

/** @param {string} text @returns {import('./state.js').Page} */
export function searchPage(text) {
  const query = new URLSearchParams({ text });
  return {
    title: `Search for ${text}`,
    view: () => [
      pageHead({ title: `Search for “${text}”` }),
      card('Stores', null, facts(state.stores.map(s => [s.name, h('a', { href: `${link('stores', s.name)}?${query}` }, 'Search this store')]))),
    ],
  };
}
