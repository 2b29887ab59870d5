// Builds elements and updates them in place. Strings only ever become text, never markup.

const SVG = new Set(['svg', 'g', 'rect', 'line', 'text', 'title']);

/**
 * One of the elements that the page's template has.
 * @param {string} id
 */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * `h('a.btn', {href}, 'Open')`. Attributes are optional; false and null are left out.
 * @template {string} Name
 * @param {Name} name
 * @param {...(Attributes | Child)} rest
 */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const node = SVG.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  const attributes = /** @type {Attributes} */ (
    rest[0]?.constructor === Object ? rest.shift() : {}
  );
  node.handlers = {};
  for (const [key, value] of Object.entries(attributes)) {
    if (!present(value)) continue;
    if (key.startsWith('on')) node.handlers[key] = value;
    else if (key === 'class') classes.push(/** @type {string} */ (value));
    else if (key === 'style') Object.assign(node.style, value);
    else node.setAttribute(key, value === true ? '' : /** @type {string} */ (value));
  }
  Object.assign(node, node.handlers);
  if (classes.length) node.setAttribute('class', classes.join(' '));
  return /** @type {ElementFor<Name>} */ (fill(node, /** @type {Child[]} */ (rest)));
}

/** @param {unknown} value */
const present = value => value !== null && value !== undefined && value !== false;

/**
 * Replace an element's children.
 * @template {Element} E
 * @param {E} node
 * @param {...Child} children
 */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of /** @type {unknown[]} */ (children).flat(Infinity).filter(present)) {
    fragment.append(child instanceof Node ? child : String(child));
  }
  node.replaceChildren(fragment);
  return node;
}

/**
 * Make `old` look like `fresh`, keeping focus, selection and what was typed.
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (isElement(old) && isElement(fresh)) morphElement(old, fresh);
  else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
}

/** @param {Node | null} node */
const isElement = node => node instanceof HTMLElement || node instanceof SVGElement;

/**
 * @param {HTMLElement | SVGElement} old
 * @param {HTMLElement | SVGElement} fresh
 */
function morphElement(old, fresh) {
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === 'style') old.style.cssText = fresh.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const key in { ...old.handlers, ...fresh.handlers }) {
    Reflect.set(old, key, fresh.handlers?.[key] ?? null);
  }
  old.handlers = fresh.handlers;
  morphChildren(old, fresh);
}

/**
 * Children are matched by `data-key`, so a focused button never becomes another row's.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morphChildren(old, fresh) {
  /** @param {Node} node */
  const kind = node => `${node.nodeName} ${(isElement(node) && node.dataset.key) || ''}`;
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of old.childNodes) {
    spare.set(kind(node), [...(spare.get(kind(node)) ?? []), node]);
  }
  const wanted = [...fresh.childNodes].map(node => {
    const match = spare.get(kind(node))?.shift();
    if (match) morph(match, node);
    return match ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
  if (focused !== document.activeElement && isElement(focused)) {
    focused.focus({ preventScroll: true });
  }
}
