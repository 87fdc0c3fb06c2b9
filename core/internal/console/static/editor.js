// @ts-check
// The form that corrects a message's headers and body, and replays it.

import { get, path } from './api.js';
import { download } from './body.js';
import { Dialog, confirmed } from './dialog.js';
import { h } from './dom.js';
import { Draft } from './draft.js';
import { moment, size } from './format.js';
import { redraw } from './state.js';
import { button, card } from './widgets.js';
import { perform, problem, report, statusOf, warning } from './work.js';

/** @typedef {import('./shapes.js').Message} Message */
/** @typedef {import('./dom.js').View} View */
/** @typedef {{target: HTMLInputElement}} Input */

/** In base64 this fits the largest request that the server takes. */
const LARGEST_FILE = 45 * 2 ** 20;

export class Editor {
  #store;
  #message;
  #body;
  #draft;
  #close;
  #problem = '';
  /** Gives each header's row a key that stays when an earlier row is removed. @type {object[]} */
  #rows;

  /**
   * @param {string} store @param {Message} message @param {import('./body.js').Body} body
   * @param {(wasSent: boolean) => void} close
   */
  constructor(store, message, body, close) {
    this.#store = store;
    this.#message = message;
    this.#body = body;
    this.#draft = new Draft(body, message.headers);
    this.#rows = [...this.#draft.headers];
    this.#close = close;
  }

  /** @returns {boolean} whether closing it would lose something */
  isChanged() {
    return this.#draft.isChanged();
  }

  /** @param {() => void} change to the draft */
  #change(change) {
    change();
    this.#problem = '';
    redraw();
  }

  /** @param {unknown} error */
  #refuse(error) {
    this.#problem = /** @type {Error} */ (error).message;
    redraw();
  }

  async #cancel() {
    const help = h('p', null, 'What you have changed has not been sent, and will be lost.');
    if (!this.isChanged() || await confirmed('Discard the correction?', help, 'Discard', 'destroy')) this.#close(false);
  }

  /** @param {HTMLInputElement} input */
  async #upload(input) {
    const file = input.files?.[0];
    if (!file) return;
    try {
      if (file.size > LARGEST_FILE) throw new Error(`The file ${file.name} is over ${size(LARGEST_FILE)}, which is the most that can be sent.`);
      const bytes = new Uint8Array(await file.arrayBuffer());
      this.#change(() => { this.#draft.file = { name: file.name, bytes }; });
    } catch (error) {
      this.#refuse(error);
    }
    // Choosing the same file again must count as a change.
    input.value = '';
  }

  #save() {
    try {
      download(this.#draft.bytes(), this.#body.fileName(`${this.#message.id}-corrected`));
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** Asks if someone else has corrected the message meanwhile. @param {Dialog} dialog @returns {Promise<boolean>} */
  async #mayReplace(dialog) {
    const cancel = () => dialog.close();
    dialog.show('Replaying 1 message', h('progress', { 'aria-label': 'Checking' }), [button('Cancel', cancel)], cancel);
    /** @type {Message} */
    let now;
    try {
      now = await get(path('stores', this.#store, 'messages', this.#message.id));
    } catch (error) {
      const why = statusOf(error) === 404 ? `The message is no longer in ${this.#store}` : /** @type {Error} */ (error).message;
      dialog.tell('The correction was not sent', [problem(why), h('p', null, 'What you have changed is still in the editor.')]);
      return false;
    }
    if (now.correctedAt === this.#message.correctedAt) return dialog.isOpen;
    const help = h('p', null, `This message was corrected at ${moment(now.correctedAt)}, after you began. What you send replaces that correction.`);
    return Boolean(await dialog.ask('Replace the other correction?', help, 'Replace it', 'destroy'));
  }

  async #send() {
    let correction;
    try {
      correction = this.#draft.correction();
    } catch (error) {
      this.#refuse(error);
      return;
    }
    const dialog = new Dialog();
    if (!await this.#mayReplace(dialog)) return;
    const isEmpty = correction.bodyBase64 === '';
    if (isEmpty && !await dialog.ask('Send an empty body?', h('p', null, 'The backend will get this message with no body.'), 'Send it empty', 'destroy')) return;

    const ids = [this.#message.id];
    /** @type {import('./work.js').Order} */
    const order = { store: this.#store, verb: 'replay', selection: { ids, ...correction, force: isEmpty }, total: 1, sample: ids };
    let outcome = await perform(dialog, order);
    if (outcome.status === 422) {
      // The server's own advice is about the API and the command.
      const help = [warning(outcome.error.replace(/; [^;]*\bforce\b[^;]*$/, '')), h('p', null, 'The backend is likely to refuse it. Nothing has been sent yet.')];
      if (!await dialog.ask('Send a body that does not parse?', help, 'Send it as it is', 'destroy')) return;
      order.selection.force = true;
      outcome = await perform(dialog, order);
    }
    // The message was there just now. A browser sends a request again after a cut, and the first may have taken it.
    if (outcome.status === 404) outcome = { ...outcome, isExact: false, status: 0 };
    report(dialog, order, outcome);
    if (outcome.progress.done > 0) this.#close(true);
  }

  /** @returns {View} */
  #headersView() {
    const { headers } = this.#draft;
    /** @param {import('./shapes.js').Header} header @param {'name'|'value'} part @param {string} label */
    const field = (header, part, label) => h('input', {
      'aria-label': label, placeholder: part === 'name' ? 'Name' : 'Value', spellcheck: 'false', autocomplete: 'off', defaultValue: header[part],
      oninput: (/** @type {Input} */ event) => this.#change(() => { header[part] = event.target.value; }),
    });
    const add = () => {
      const header = { name: '', value: '' };
      this.#rows.push(header);
      this.#change(() => headers.push(header));
      /** @type {HTMLElement} */ (document.querySelector('.header-row:last-of-type input')).focus();
    };
    return h('div.headers', { role: 'group', 'aria-label': 'Headers' },
      h('h3', null, 'Headers'),
      headers.map((header, i) => h('div.header-row', { key: this.#rows.indexOf(header) },
        field(header, 'name', `Name of header ${i + 1}`),
        field(header, 'value', `Value of ${header.name || `header ${i + 1}`}`),
        button('Remove', () => this.#change(() => headers.splice(i, 1)), { class: 'quiet', 'aria-label': `Remove ${header.name || `header ${i + 1}`}` }))),
      button('Add a header', add));
  }

  /** @returns {any[]} */
  #bodyView() {
    const draft = this.#draft;
    const { file, lines } = draft;
    const { uneditable } = this.#body;
    /** @param {{target: HTMLTextAreaElement}} event */
    const oninput = ({ target }) => this.#change(() => lines.edit(target.value, target.selectionEnd));
    const choose = () => /** @type {HTMLElement} */ (document.getElementById('upload')).click();
    return [
      h('div.body-tools', null,
        h('h3', null, 'Body', !file && !uneditable && h('span.note', null, draft.charset())),
        h('div.actions', null,
          draft.changesBody() && !file && button('Download', () => this.#save()),
          file && button('Do not use the file', () => this.#change(() => { draft.file = null; })),
          button('Upload a file…', choose),
          h('input', { id: 'upload', type: 'file', hidden: true, onchange: (/** @type {Input} */ event) => this.#upload(event.target) }))),
      file && h('p.none', null, 'The body will be ', h('strong', null, file.name), `, byte for byte (${size(file.bytes.length)}).`),
      !file && uneditable && h('p.none', null, `This body cannot be edited as text: ${uneditable}. Upload a file to replace it.`),
      // It is only hidden behind a file, so that typed text comes back.
      !uneditable && h('textarea.body', { 'aria-label': 'Body', spellcheck: 'false', rows: 14, hidden: Boolean(file), defaultValue: lines.initial, oninput }),
    ];
  }

  /** @param {Message|null} now the message as it was last read, or null if it has gone @returns {View} */
  view(now) {
    const goesTo = this.#message.failure ? 'where it failed' : `the end of ${this.#store}`;
    return card('Correct the message', null,
      !now && warning(`The message has left ${this.#store}, so this correction cannot be sent`),
      now && now.correctedAt !== this.#message.correctedAt && warning(`Someone corrected this message at ${moment(now.correctedAt)}, after you began`),
      this.#bodyView(),
      this.#headersView(),
      this.#problem && problem(this.#problem),
      h('footer.card-foot', null,
        h('span.muted', null, `It replaces this message, and goes to ${goesTo}.`,
          this.#draft.changesBody() && ' Content-Encoding, and digests such as Content-MD5, are left out unless you change them.'),
        h('div.actions', null,
          button('Cancel', () => this.#cancel()),
          button('Replay with these changes', () => this.#send(), { class: 'primary', disabled: !now }))));
  }
}
