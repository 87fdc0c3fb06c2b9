// Lays out JSON, XML and bytes for reading. It works on tokens, so no digit, escape or repeated key changes.

/** @typedef {[kind: string, text: string]} Token */

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const XML_TOKEN = /<!--.*?(?:-->|$)|<!\[CDATA\[.*?(?:\]\]>|$)|<\?.*?(?:\?>|$)|<(?:[^<>"']|"[^"]*"|'[^']*')*>|[^<]+/gsy;

/** @param {number} depth @returns {Token} a new line; the indent has a limit, so that deep nesting stays cheap */
const newline = depth => ['', `\n${'  '.repeat(Math.min(depth, 40))}`];

/** @param {string} text @returns {boolean} */
export function isJSON(text) {
  try {
    JSON.parse(text.trim());
    return true;
  } catch {
    return false;
  }
}

/** @param {string} text valid JSON, or its start @returns {Token[]} */
export function prettyJSON(text) {
  const out = [];
  let depth = 0;
  const tokens = text.match(JSON_TOKEN) ?? [];
  tokens.forEach((token, i) => {
    if (token === '{' || token === '[') out.push(['', token], newline(++depth));
    else if (token === '}' || token === ']') out.push(newline(depth = Math.max(depth - 1, 0)), ['', token]);
    else if (token === ',') out.push(['', token], newline(depth));
    else if (token === ':') out.push(['', ': ']);
    else if (token[0] === '"') out.push([tokens[i + 1] === ':' ? 'name' : 'string', token]);
    else out.push(['{['.includes(token[0]) ? '' : 'literal', token]);
  });
  return out;
}

/** @param {string} text XML, or its start @returns {Token[]} what cannot be read as XML follows as it is */
export function prettyXML(text) {
  const out = [];
  let depth = 0;
  let inLeaf = false;
  const tokens = text.match(XML_TOKEN) ?? [];
  tokens.forEach((token, i) => {
    const content = token[0] !== '<' || token.startsWith('<![CDATA[');
    if (content && !token.trim() && !(inLeaf && tokens[i + 1]?.startsWith('</'))) return;
    const closes = token.startsWith('</');
    if (closes) depth = Math.max(depth - 1, 0);
    if (out.length && !(inLeaf && (content || closes))) out.push(newline(depth));
    if (content) {
      out.push(['', token]);
      return;
    }
    const element = !/^<[!?]/.test(token);
    if (element) token.split(/("[^"]*"|'[^']*')/).forEach((part, n) => out.push([n % 2 ? 'string' : 'name', part]));
    else out.push(['remark', token]);
    inLeaf = element && !closes && !token.endsWith('/>');
    if (inLeaf) depth++;
  });
  out.push(['', text.slice(tokens.join('').length)]);
  return out;
}

/** @param {Uint8Array} bytes @returns {string} */
export function hexDump(bytes) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const hex = row.map(b => b.toString(16).padStart(2, '0')).join(' ');
    const text = row.map(b => (b >= 32 && b < 127 ? String.fromCharCode(b) : '.')).join('');
    lines.push(`${at.toString(16).padStart(8, '0')}  ${hex.padEnd(47)}  ${text}`);
  }
  return lines.join('\n');
}
