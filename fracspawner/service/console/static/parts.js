// The pieces that pages are made of.

import { pageUrl } from './api.js';
import { byId, fill, h, morphChildren } from './dom.js';

/**
 * @param {string} where
 * @param {...Child} content
 */
export const link = (where, ...content) => h('a', { href: pageUrl(where) }, content);

/** @param {...Child} content */
export const muted = (...content) => h('span.frac-muted', content);

/** @param {...Child} content */
export const note = (...content) => h('p.frac-muted', content);

/** @param {...Child} content */
export const empty = (...content) => h('p.frac-empty', content);

/** @param {...Child} content */
export const row = (...content) => h('div.frac-row', content);

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export const badge = (text, tone = 'secondary') =>
  h(`span.badge.bg-${tone}-subtle.text-${tone}-emphasis`, text);

/**
 * @param {Tone} tone
 * @param {...Child} content
 */
export const notice = (tone, ...content) => h(`div.alert.alert-${tone}`, content);

/**
 * By the second click of a double click, the button may have become its own opposite.
 * @param {(event: MouseEvent) => unknown} onclick
 */
const firstClick = onclick => (/** @type {MouseEvent} */ event) => {
  if (event.detail < 2) void onclick(event);
};

/**
 * @param {string} text
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {string} [look]
 */
export const button = (text, onclick, look = 'outline-contrast') =>
  h(
    `button.btn.btn-${look}`,
    { type: 'button', onclick: firstClick(onclick), 'data-key': text },
    text
  );

/**
 * A button in a table's row. `about` tells it from its like, for those who cannot see the row.
 * @param {string} text
 * @param {string} about
 * @param {() => unknown} onclick
 */
export const action = (text, about, onclick) =>
  h(
    'button.btn.btn-sm.frac-action',
    {
      type: 'button',
      onclick: firstClick(onclick),
      'data-key': text,
      'aria-label': `${text}: ${about}`
    },
    text
  );

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {...Child} actions
 */
export function heading(title, subtitle, ...actions) {
  document.title = `${title} · GPUs and credits`;
  return h('div.frac-heading', h('div', h('h1', title), subtitle && note(subtitle)), row(actions));
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {...Child} actions
 */
export const section = (title, content, ...actions) =>
  h('section', { 'data-key': title }, h('div.frac-heading', h('h2', title), row(actions)), content);

/** @param {...([label: string, value: Child, lineBelow?: Child] | Absent)} items */
export const figures = (...items) =>
  h(
    'dl.frac-figures',
    items
      .filter(Boolean)
      .map(([label, value, more]) =>
        h('div', h('dt', label), h('dd.frac-figure', value), more && h('dd.frac-muted', more))
      )
  );

/**
 * A bar beside figures that already say the same.
 * @param {...[shareOfOne: number, tone?: Tone]} parts
 */
export const gauge = (...parts) =>
  h(
    'div.frac-gauge',
    { 'aria-hidden': 'true' },
    parts.map(([share, tone = 'primary']) =>
      h(`div.bg-${tone}`, { style: { width: `${Math.min(100, 100 * share || 0)}%` } })
    )
  );

/**
 * @param {string} look
 * @param {([where: string, text: string] | Absent)[]} items
 * @param {string} current
 */
export const tabs = (look, items, current) =>
  h(
    `ul.nav.nav-${look}`,
    items.filter(Boolean).map(([where, text]) => {
      const marks = where === current ? { class: 'active', 'aria-current': 'page' } : {};
      return h('li.nav-item', h('a.nav-link', { href: pageUrl(where), ...marks }, text));
    })
  );

/** @param {Error & {status?: number}} error */
export function problem(error) {
  const inNewTab = (text = '') =>
    h('a.alert-link', { href: location.href, target: '_blank' }, text);
  const help = [
    error.status === 401 && [' ', inNewTab('Log in again'), ' in a new tab, and then go on here.'],
    error.status === 412 && [' ', inNewTab('See it as it is now'), ', and make your change there.']
  ];
  return h('div.alert.alert-danger', { role: 'alert', tabindex: -1 }, error.message, help);
}

/** @type {number | undefined} */
let saying;

/**
 * Confirm what was done.
 * @param {string} text
 */
export function say(text) {
  const place = fill(byId('frac-said'), h('div.frac-toast', text));
  clearTimeout(saying);
  saying = setTimeout(() => fill(place), 8000);
}

/**
 * Go to another page, and confirm there.
 * @param {string} where
 * @param {string} text
 */
export function go(where, text) {
  sessionStorage.setItem('frac-said', text);
  location.assign(pageUrl(where));
}

/** @type {(() => Promise<void>)[]} */
const regions = [];

/** Load every live part of the page again. */
export const refresh = () => Promise.all(regions.map(update => update()));

/**
 * A part of the page that `render` keeps up to date while the tab is seen.
 * @param {() => Promise<Child>} render
 * @param {number} [everyS]
 */
export async function live(render, everyS) {
  const [warning, content] = [h('div'), h('div', await render())];
  let turn = 0;
  /** @type {number | undefined} */
  let timer;
  const updateIfSeen = () => {
    if (!document.hidden) void update();
  };
  const later = () => {
    if (everyS) timer = setTimeout(updateIfSeen, everyS * 1000);
  };
  async function update() {
    const mine = ++turn;
    clearTimeout(timer);
    let fresh, trouble;
    try {
      fresh = h('div', await render());
    } catch (error) {
      trouble = problem(/** @type {Error} */ (error));
      trouble.prepend('This page is out of date. ');
    }
    if (mine !== turn) return;
    morphChildren(warning, h('div', trouble));
    if (fresh) morphChildren(content, fresh);
    later();
  }
  regions.push(update);
  if (everyS) document.addEventListener('visibilitychange', updateIfSeen);
  later();
  return h('div', warning, content);
}
