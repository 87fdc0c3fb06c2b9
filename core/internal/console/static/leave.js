// @ts-check
// The question before a page with unsent work is left.

import { h, render } from './dom.js';
import { button } from './widgets.js';

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById('leave'));

/** @returns {Promise<boolean>} whether the user wants to leave */
export function askToLeave() {
  return new Promise(resolve => {
    /** @param {boolean} leaves */
    const answer = leaves => {
      dialog.close();
      resolve(leaves);
    };
    dialog.oncancel = () => answer(false);
    render(dialog, h('form', null,
      h('h2', { id: 'leave-title' }, 'Leave this page?'),
      h('p', null, 'What you have typed here has not been sent, and will be lost.'),
      h('div.actions', null,
        button('Stay', () => answer(false)),
        button('Leave and discard', () => answer(true), { class: 'destroy' }))));
    if (!dialog.open) dialog.showModal();
  });
}
