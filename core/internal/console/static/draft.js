// @ts-check
// A correction that is being written: what has changed, and exactly which bytes that makes.

import { base64, charsetOf, encode } from './charset.js';

/** @typedef {import('./shapes.js').Header} Header */

/** What the server shows in place of a secret. */
const MASK = '********';
const LINE_END = /\r\n?|\n/g;

/** @param {string} text @returns {number} */
const lineFeedsIn = text => text.split('\n').length - 1;

/** A text area turns every line end into a line feed. This follows its edits, so that each line keeps its own. */
class Lines {
  #original;
  /** @type {string[]} */
  #ends;

  /** @param {string} text */
  constructor(text) {
    this.#original = text;
    this.#ends = text.match(LINE_END) ?? [];
    this.initial = text.replace(LINE_END, '\n');
    this.typed = this.initial;
  }

  /** @param {string} typed the text area's new value @param {number} caret which is at the end of what was put in */
  edit(typed, caret) {
    const old = this.typed;
    const shorter = Math.min(old.length, typed.length);
    let tail = 0;
    while (tail < Math.min(shorter, typed.length - caret) && old[old.length - 1 - tail] === typed[typed.length - 1 - tail]) tail++;
    let head = 0;
    while (head < shorter - tail && old[head] === typed[head]) head++;
    while (tail < shorter - head && old[old.length - 1 - tail] === typed[typed.length - 1 - tail]) tail++;

    const first = lineFeedsIn(old.slice(0, head));
    const removed = lineFeedsIn(old.slice(head, old.length - tail));
    const added = lineFeedsIn(typed.slice(head, typed.length - tail));
    // A new line ends as the line does that it was split from.
    const usual = this.#ends[first + removed] ?? this.#ends.at(-1) ?? this.#original.match(LINE_END)?.[0] ?? '\n';
    const ends = Array.from({ length: added }, (_, i) => (i < removed ? this.#ends[first + i] : usual));
    this.#ends = [...this.#ends.slice(0, first), ...ends, ...this.#ends.slice(first + removed)];
    if (typed === this.initial) this.#ends = this.#original.match(LINE_END) ?? [];
    this.typed = typed;
  }

  /** @returns {string} */
  text() {
    let line = 0;
    return this.typed.replace(/\n/g, () => this.#ends[line++]);
  }
}

/** @param {Header[]} headers @param {string} name @returns {string} all its values, as one header would have them */
function valueOf(headers, name) {
  return headers.filter(header => header.name.trim().toLowerCase() === name.toLowerCase()).map(header => header.value).join(', ');
}

export class Draft {
  /** A file that takes the place of the text. @type {{name: string, bytes: Uint8Array}|null} */
  file = null;
  #body;
  #stored;

  /** @param {import('./body.js').Body} body @param {Header[]} headers */
  constructor(body, headers) {
    this.#body = body;
    this.#stored = headers;
    this.headers = headers.map(header => ({ ...header }));
    this.lines = new Lines(body.uneditable ? '' : body.text ?? '');
  }

  /** @returns {string[]} the names of the headers that were changed, added or removed */
  #changedHeaders() {
    const names = new Map([...this.headers, ...this.#stored].map(({ name }) => [name.trim().toLowerCase(), name.trim()]));
    return [...names.values()].filter(name => valueOf(this.headers, name) !== valueOf(this.#stored, name));
  }

  /** @returns {boolean} */
  changesBody() {
    return this.file !== null || this.lines.typed !== this.lines.initial;
  }

  /** @returns {boolean} */
  isChanged() {
    return this.changesBody() || this.#changedHeaders().length > 0;
  }

  /** @returns {string} what the typed text will be written in, which the edit itself may have changed */
  charset() {
    const hasUTF16Mark = this.lines.typed.startsWith('\ufeff') && /^utf-16/i.test(this.#body.charset);
    if (hasUTF16Mark) return this.#body.charset;
    return charsetOf(this.lines.typed.slice(0, 200), valueOf(this.headers, 'Content-Type'));
  }

  /** @returns {Uint8Array} @throws {Error} for a character that the charset lacks */
  bytes() {
    if (this.file) return this.file.bytes;
    return this.changesBody() ? encode(this.lines.text(), this.charset()) : this.#body.bytes;
  }

  /** @returns {import('./shapes.js').Correction} @throws {Error} for what cannot be sent */
  correction() {
    const changed = this.#changedHeaders();
    for (const name of changed) {
      if (!name) throw new Error('A header has a value but no name.');
      if (valueOf(this.headers, name).includes(MASK)) throw new Error(`The header ${name} has a part that is hidden here. To change it, type all of its value.`);
    }
    const headers = Object.fromEntries(changed.map(name => [name, valueOf(this.headers, name)]));
    // A body that is left out stays as it is, and so do its digests.
    if (changed.length > 0 && !this.changesBody()) return { headers };
    if (this.#body.uneditable && !this.file) throw new Error('Nothing has been changed. Change a header, or upload a file.');
    return { bodyBase64: base64(this.bytes()), headers: changed.length > 0 ? headers : undefined };
  }
}
