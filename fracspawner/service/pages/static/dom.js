// Builds elements and updates them in place. Strings only ever become text, never markup.

const SVG = new Set(['svg', 'g', 'rect', 'line', 'text', 'title']);

/** `h('a.btn', {href}, 'Open')`. Attributes are optional; false and null are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const node = SVG.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  node.handlers = {};
  for (const [key, value] of Object.entries(attributes)) {
    if (!present(value)) continue;
    if (key.startsWith('on')) node[key] = node.handlers[key] = value;
    else if (key === 'class') classes.push(value);
    else if (key === 'style') Object.assign(node.style, value);
    else node.setAttribute(key, value === true ? '' : value);
  }
  if (classes.length) node.setAttribute('class', classes.join(' '));
  return fill(node, rest);
}

const present = value => value !== null && value !== undefined && value !== false;

/** Replace an element's children. */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity).filter(present)) fragment.append(child);
  node.replaceChildren(fragment);
  return node;
}

/** Make `old` look like `fresh`, keeping focus, selection and what was typed. */
export function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === 'style') old.style.cssText = fresh.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const key in { ...old.handlers, ...fresh.handlers }) old[key] = fresh.handlers[key] ?? null;
  old.handlers = fresh.handlers;
  morphChildren(old, fresh);
}

/** Children are matched by `data-key`, so a focused button never becomes another row's. */
export function morphChildren(old, fresh) {
  const kind = node => `${node.nodeName} ${node.dataset?.key ?? ''}`;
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
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
