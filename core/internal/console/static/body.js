// A message's body: what it is, how it is shown, and whether it can be edited without harm.

import { canEncode, charsetOf, decode } from './charset.js';
import { h } from './dom.js';
import { count, size } from './format.js';
import { hexDump, isJSON, prettyJSON, prettyXML } from './pretty.js';

const SHOWN_CHARACTERS = 100_000;
const SHOWN_BYTES = 16_384;
const EDITABLE_BYTES = 2 * 2 ** 20;

/** @param {Uint8Array} bytes @param {string} name saves them as a file */
export function download(bytes, name) {
  const a = document.createElement('a');
  a.href = URL.createObjectURL(new Blob([bytes], { type: 'application/octet-stream' }));
  a.download = name.replace(/[^\w.-]/g, '_');
  a.click();
  URL.revokeObjectURL(a.href);
}

/** The bytes of a message, read as its headers say. */
export class Body {
  #views = new Map();

  /** @param {Uint8Array} bytes @param {{name: string, value: string}[]} headers */
  constructor(bytes, headers) {
    const header = name => headers.find(other => other.name.toLowerCase() === name)?.value.trim() ?? '';
    const compression = header('content-encoding').replace(/^identity$/i, '');
    const charset = charsetOf(String.fromCharCode(...bytes.subarray(0, 200)), header('content-type'));
    this.charset = charset;
    this.bytes = bytes;
    this.text = compression ? null : decode(bytes, charset);
    this.format = '';
    if (/^\s*[{[]/.test(this.text ?? '') && isJSON(this.text)) this.format = 'JSON';
    else if (/^\s*</.test(this.text ?? '')) this.format = 'XML';

    /** Why the body cannot be edited, or nothing. */
    this.uneditable = '';
    if (compression) this.uneditable = `it is compressed (${compression})`;
    else if (!canEncode(charset)) this.uneditable = `it is in ${charset}`;
    else if (this.text === null) this.uneditable = `it is not ${charset} text`;
    else if (bytes.length > EDITABLE_BYTES) this.uneditable = `it is over ${size(EDITABLE_BYTES)}`;
  }

  /** @returns {string[]} the ways to show it, the best first */
  modes() {
    return [this.format && 'Formatted', this.text !== null && 'Raw', 'Hex'].filter(Boolean);
  }

  /** @param {string} mode @returns {any[]} made once, since the page is drawn on every poll */
  view(mode) {
    if (!this.#views.has(mode)) this.#views.set(mode, this.#draw(mode));
    return this.#views.get(mode);
  }

  /** @param {string} mode @returns {any[]} */
  #draw(mode) {
    if (!this.bytes.length) return [h('p.none', null, 'The body is empty.')];
    let content;
    let cut;
    if (mode === 'Hex') {
      content = hexDump(this.bytes.subarray(0, SHOWN_BYTES));
      cut = this.bytes.length > SHOWN_BYTES && size(SHOWN_BYTES);
    } else {
      content = this.text.slice(0, SHOWN_CHARACTERS);
      cut = this.text.length > SHOWN_CHARACTERS && `${count(SHOWN_CHARACTERS)} characters`;
    }
    if (mode === 'Formatted') {
      content = this.#tokens(content.replace(/^\ufeff/, '')).map(([kind, text]) => (kind ? h('span', { class: `token-${kind}` }, text) : text));
    }
    return [
      h('pre.body', { key: mode, tabindex: 0, role: 'region', 'aria-label': 'Body' }, content),
      cut && h('p.card-foot.muted', null, `Cut after ${cut}. Download the body to read all ${size(this.bytes.length)}.`),
    ];
  }

  /** @param {string} text @returns {import('./pretty.js').Token[]} */
  #tokens(text) {
    if (this.format === 'XML') return prettyXML(text);
    // A cut may fall inside a string, whose rest must not be taken for structure.
    const whole = text.match(/^(?:[^"]|"(?:[^"\\]|\\.)*")*/)[0];
    return [...prettyJSON(whole), ['string', text.slice(whole.length)]];
  }

  /** @param {string} id @returns {string} a name for its file */
  fileName(id) {
    return `${id}.${this.format.toLowerCase() || (this.text === null ? 'bin' : 'txt')}`;
  }
}
