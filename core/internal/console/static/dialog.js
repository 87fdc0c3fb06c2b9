// @ts-check
// The dialog in which an action asks, shows its progress and tells how it ended.

import { h, render } from './dom.js';
import { button } from './widgets.js';

const element = /** @type {HTMLDialogElement} */ (document.getElementById('dialog'));

/** The action that has the dialog. @type {Dialog|null} */
let owner = null;

/** Closes the dialog, which stops its work. */
export function closeDialog() {
  owner?.close();
}

/** One action's use of the dialog. Once that is closed it shows nothing more, so a late answer cannot cover the next action. */
export class Dialog {
  #cancel = () => {};

  constructor() {
    closeDialog();
    owner = this;
  }

  /** @returns {boolean} */
  get isOpen() {
    return owner === this;
  }

  close() {
    if (!this.isOpen) return;
    owner = null;
    this.#cancel();
    element.close();
  }

  /**
   * @param {string} title @param {any} content
   * @param {any[]} buttons the first takes the focus, unless a field does
   * @param {() => void} cancel what Escape does. It is also called when the dialog closes.
   * @param {(fields: FormData) => void} [submit]
   */
  show(title, content, buttons, cancel, submit) {
    if (!this.isOpen) return;
    this.#cancel = cancel;
    element.oncancel = event => {
      event.preventDefault();
      cancel();
    };
    /** @param {SubmitEvent} event */
    const onsubmit = event => {
      event.preventDefault();
      submit?.(new FormData(/** @type {HTMLFormElement} */ (event.target)));
    };
    render(element, h('form', { key: title, onsubmit }, h('h2', { id: 'dialog-title' }, title), content, h('div.actions', null, buttons)));
    if (!element.open) element.showModal();
    const first = /** @type {HTMLElement|null} */ (element.querySelector('select, button'));
    if (!element.querySelector('form')?.contains(document.activeElement)) first?.focus();
  }

  /** @param {string} title @param {any} content @param {string} label @param {string} [look] @returns {Promise<FormData|null>} null if cancelled */
  ask(title, content, label, look = 'primary') {
    if (!this.isOpen) return Promise.resolve(null);
    return new Promise(resolve => {
      const cancel = () => {
        resolve(null);
        this.close();
      };
      this.show(title, content, [button('Cancel', cancel), h('button.button', { class: look }, label)], cancel, resolve);
    });
  }

  /** Shows how the action ended. @param {string} title @param {any} content */
  tell(title, content) {
    const close = () => this.close();
    this.show(title, content, [button('Close', close)], close);
  }
}

/** Asks one question. @param {string} title @param {any} content @param {string} label @param {string} [look] @returns {Promise<boolean>} */
export async function confirmed(title, content, label, look) {
  const dialog = new Dialog();
  const answer = await dialog.ask(title, content, label, look);
  dialog.close();
  return answer !== null;
}

// The second half of a double click, or a key that is held, would press whatever button has taken the first one's place.
element.addEventListener('click', event => {
  if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });
element.addEventListener('keydown', event => {
  if (event.repeat && ['Enter', ' ', 'Escape'].includes(event.key)) event.preventDefault();
});
