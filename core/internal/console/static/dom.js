// Builds the page from descriptions and changes only what differs, so that a refresh keeps focus,
// scroll, selection and typed text. A string only ever becomes a text node.

/** @typedef {{tag: string, props: Object<string, any>, children: View[], text?: string}} View */

const SVG = 'http://www.w3.org/2000/svg';
// Controls but for tab and line feed, and what is invisible or reorders its neighbours.
const UNSEEN = /[^\P{Cc}\t\n]|[\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;
const PROPERTIES = new Set(['checked', 'indeterminate', 'defaultValue']);
/** @type {WeakMap<Node, View>} */
const shown = new WeakMap();

/** @param {string} text @returns {string} the text, with hidden characters spelled out */
export function visible(text) {
  return text.replaceAll('\r\n', '\n')
    .replace(UNSEEN, c => `‹U+${c.charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')}›`);
}

/** @param {any[]} children @returns {View[]} */
function views(children) {
  return children.flat(Infinity).filter(c => c || c === 0)
    .map(c => (c.tag ? c : { tag: '#text', props: {}, children: [], text: visible(String(c)) }));
}

/**
 * Describes an element. The prop `key` identifies it among its siblings.
 * @param {string} selector a tag and its classes, as in "a.button.primary"
 * @param {Object<string, any>|null} [props]
 * @param {...any} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  const names = [...classes, props?.class].filter(Boolean).join(' ');
  return { tag, props: { ...props, class: names || null }, children: views(children) };
}

/** @param {Element} parent @param {...any} children what the parent is to hold */
export function render(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, views(children));
  // An element that changes places loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

/** @param {View} view @returns {string} */
function identity(view) {
  return `${view.tag} ${view.props.key ?? view.props.class?.split(' ')[0]}`;
}

/** @param {Element} parent @param {View[]} wanted */
function reconcile(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), node => shown.has(node) && identity(shown.get(node)));
  const nodes = wanted.map(view => spare.get(identity(view))?.pop() ?? create(parent, view));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, i) => {
    update(node, wanted[i]);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/** @param {Element} parent @param {View} view @returns {Node} */
function create(parent, { tag }) {
  if (tag === '#text') return document.createTextNode('');
  return tag === 'svg' || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/** @param {any} node @param {View} view */
function update(node, view) {
  const old = shown.get(node);
  if (old === view) return;
  shown.set(node, view);
  if (view.tag === '#text') {
    if (old?.text !== view.text) node.textContent = view.text;
    return;
  }
  for (const name in { ...old?.props, ...view.props }) {
    const value = view.props[name];
    if (name === 'key' || value === old?.props[name]) continue;
    if (name.startsWith('on') || PROPERTIES.has(name)) node[name] = value;
    else if (value === null || value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : visible(String(value)));
  }
  if (view.tag !== 'textarea') reconcile(node, view.children);
}
