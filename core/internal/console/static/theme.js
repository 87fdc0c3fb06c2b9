// Light or dark: the system's choice, unless the user makes another.

import { h } from './dom.js';
import { icon } from './widgets.js';

const KEY = 'esb-theme';
const systemDark = matchMedia('(prefers-color-scheme: dark)');
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(KEY) ?? '';

/** Switches to the other theme. Back at the system's, the console follows the system again. */
function toggle() {
  const system = systemDark.matches ? 'dark' : 'light';
  const next = (root.dataset.theme || system) === 'dark' ? 'light' : 'dark';
  root.dataset.theme = next === system ? '' : next;
  localStorage.setItem(KEY, root.dataset.theme);
}

/** @returns {import('./dom.js').View} */
export function themeButton() {
  const label = 'Switch between light and dark';
  return h('button.button.quiet', { type: 'button', 'aria-label': label, title: label, onclick: toggle }, icon('theme'));
}
