// A link that downloads one of the API's files.

import { apiUrl, Refusal, xsrfToken } from './api.js';
import { h } from './dom.js';
import { say } from './parts.js';
import { capital } from './words.js';

/**
 * Saves a file. A plain link would show a refusal as a page of JSON, or save it as the report.
 * @param {string} url
 */
async function save(url) {
  const response = await fetch(url, { headers: { 'X-XSRFToken': xsrfToken() } }).catch(() => null);
  if (!response?.ok) {
    /** @type {{message?: string} | undefined} */
    const answer = await response?.json().catch(() => undefined);
    throw new Refusal(answer?.message ?? 'The service did not answer. Try again soon.');
  }
  const name = response.headers.get('Content-Disposition')?.match(/filename="(.+)"/)?.[1];
  const href = URL.createObjectURL(await response.blob());
  h('a', { href, download: name ?? 'report.csv' }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {string} route
 * @param {() => Query} [query] It is read at the click.
 * @param {(error: Error) => void} [explainRefusal] May reword the error.
 */
export function downloadLink(route, query = () => ({}), explainRefusal = () => {}) {
  const url = () => apiUrl(route, query());
  /** @param {MouseEvent} event */
  const onclick = async event => {
    event.preventDefault();
    if (event.detail > 1) return;
    try {
      await save(url());
    } catch (error) {
      explainRefusal(/** @type {Error} */ (error));
      say(`Not downloaded. ${capital(/** @type {Error} */ (error).message)}`);
    }
  };
  // For the browser's own "Save link as" and "Copy link".
  const refresh = () => (link.href = url());
  /** @type {HTMLAnchorElement} */
  const link = h(
    'a.btn.btn-outline-contrast',
    { href: url(), onclick, onpointerdown: refresh, onfocus: refresh },
    'Download as CSV'
  );
  return link;
}
