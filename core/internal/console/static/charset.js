// @ts-check
// Turns bytes into text and back. A browser itself writes only UTF-8.

// Browsers read all of these as windows-1252, which has characters that they lack.
const ASCII = /^(us-ascii|ascii|ansi_x3\.4-1968)$/i;
const ISO_8859 = /^(iso[-_]?8859|latin|l\d$|iso-ir-|csisolatin|cp819|ibm819)/i;
const MULTI_BYTE = new Set(['big5', 'euc-jp', 'euc-kr', 'gb18030', 'gbk', 'iso-2022-jp', 'shift_jis']);

/** @param {string} charset @returns {string} the browser's name for it, or nothing if it knows none */
function encodingOf(charset) {
  try {
    return new TextDecoder(charset).encoding;
  } catch {
    return '';
  }
}

/** @param {string} charset one with a byte for each character @returns {string[]} by byte, and empty where it has none */
function characters(charset) {
  const decoder = new TextDecoder(charset);
  return Array.from({ length: 256 }, (_, byte) => {
    if (ISO_8859.test(charset) && byte < 0xa0) return String.fromCharCode(byte);
    return decoder.decode(Uint8Array.of(byte)).replace('\ufffd', '');
  });
}

/** @param {string} charset @returns {boolean} whether encode() knows it */
export function canEncode(charset) {
  const encoding = encodingOf(charset);
  return encoding !== '' && !MULTI_BYTE.has(encoding);
}

/** @param {Uint8Array} bytes @param {string} charset @returns {string|null} null for what is no such text */
export function decode(bytes, charset) {
  let text;
  try {
    text = new TextDecoder(charset, { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return null;
  }
  if (ISO_8859.test(charset)) {
    // Such text has a character for each byte, so the positions agree.
    text = text.replace(/\P{ASCII}/gu, (character, at) => (bytes[at] < 0xa0 ? String.fromCharCode(bytes[at]) : character));
  }
  return text.includes('\0') ? null : text;
}

/** @param {string} text @param {number} at @param {string} charset @returns {Error} */
function lacking(text, at, charset) {
  const point = text.codePointAt(at) ?? 0;
  const number = point.toString(16).toUpperCase().padStart(4, '0');
  const line = text.slice(0, at).split(/\r\n?|\n/).length;
  return new Error(`The charset ${charset} has no “${String.fromCodePoint(point)}” (U+${number}), which is on line ${line}. Write it another way, or declare another.`);
}

/** @param {string} text @param {boolean} littleEndian @returns {Uint8Array} */
function encodeUTF16(text, littleEndian) {
  const view = new DataView(new ArrayBuffer(2 * text.length));
  for (let at = 0; at < text.length; at++) view.setUint16(2 * at, text.charCodeAt(at), littleEndian);
  return new Uint8Array(view.buffer);
}

/** @param {string} text @param {string} charset @returns {Uint8Array} @throws {Error} rather than change a character */
export function encode(text, charset) {
  if (!canEncode(charset)) throw new Error(`Text cannot be written in ${charset} here. Upload a file instead.`);
  const halfOfPair = text.search(/\p{Surrogate}/u);
  if (halfOfPair >= 0) throw lacking(text, halfOfPair, charset);
  const encoding = encodingOf(charset);
  if (encoding === 'utf-8') return new TextEncoder().encode(text);
  if (encoding.startsWith('utf-16')) return encodeUTF16(text, encoding === 'utf-16le');

  const known = characters(charset).slice(0, ASCII.test(charset) ? 128 : 256);
  const byteOf = new Map(known.map((character, byte) => [character, byte]));
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) {
    const byte = byteOf.get(text[at]);
    if (byte === undefined) throw lacking(text, at, charset);
    bytes[at] = byte;
  }
  return bytes;
}

/** @param {string} start of the body, with a character for each byte if it is not decoded @param {string} contentType @returns {string} */
export function charsetOf(start, contentType) {
  if (start.startsWith('\xff\xfe')) return 'utf-16le';
  if (start.startsWith('\xfe\xff')) return 'utf-16be';
  const declared = contentType.match(/charset\s*=\s*"?([\w:.-]+)/i) ?? start.match(/^<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)/);
  return declared?.[1] ?? 'UTF-8';
}

/** @param {Uint8Array} bytes @returns {string} */
export function base64(bytes) {
  // A call takes only so many arguments.
  const CHUNK = 8192;
  const parts = [];
  for (let at = 0; at < bytes.length; at += CHUNK) parts.push(String.fromCharCode(...bytes.subarray(at, at + CHUNK)));
  return btoa(parts.join(''));
}
