// Calls the service's REST API as the person who is logged in.

import { byId } from './dom.js';

const page = /** @type {{hub: string, prefix: string}} */ (byId('frac-page').dataset);
const MOST_IN_A_PAGE = 1000;

export const hubUrl = page.hub;
export const sharedOrigin = 'sharedOrigin' in page;

/**
 * A value as one part of an address. Its type lets tsc match `users/${escaped(name)}` to a route.
 * @param {string | number} value
 */
export const escaped = value => /** @type {'{}'} */ (encodeURIComponent(value));

export const pageUrl = (where = '') => page.prefix + where;

/**
 * @param {string} route
 * @param {Query} [query]
 */
export function apiUrl(route, query = {}) {
  const given = Object.entries(query)
    .map(([key, value]) => [key, String(value ?? '')])
    .filter(([, text]) => text !== '');
  return `${page.prefix}api/${route}${given.length ? `?${new URLSearchParams(given)}` : ''}`;
}

export class Refusal extends Error {
  /** @param {string} message */
  constructor(message, status = 400, details = {}) {
    super(message);
    this.status = status;
    this.details = details;
  }
}

/**
 * @template {Method} M
 * @template {Route<M>} R
 * @param {M} method
 * @param {R} route
 * @param {object} [body]
 * @param {Query} [query]
 * @returns {Promise<Answer<M, R>>}
 */
export async function send(method, route, body, query) {
  // The cookie is the newer of the two once another tab has logged in again.
  const xsrf = document.cookie.match(/(?:^|; )_xsrf=([^;]+)/)?.[1] ?? window.jhdata.xsrf_token;
  let response, answer;
  try {
    response = await fetch(apiUrl(route, query), {
      method,
      headers: { 'Content-Type': 'application/json', 'X-XSRFToken': xsrf },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(120_000)
    });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal('The service did not answer. Running servers go on; try again soon.', 503);
  }
  if (response.status === 401) throw new Refusal('You are no longer logged in.', 401);
  if (!response.ok) throw new Refusal(answer.message, response.status, answer);
  return answer;
}

/**
 * @template {Route<'GET'>} R
 * @param {R} route
 * @param {Query} [query]
 */
export const get = (route, query) => send('GET', route, undefined, query);

/**
 * Every page of a list.
 * @template {Route<'GET'>} R
 * @param {R} route
 * @param {Query} [query]
 */
export async function getAll(route, query) {
  const items = [];
  for (let offset = 0; offset === items.length; offset += MOST_IN_A_PAGE) {
    /** @type {unknown} */
    const some = await get(route, { ...query, limit: MOST_IN_A_PAGE, offset });
    items.push(.../** @type {Item<Got<R>>[]} */ (some));
  }
  return items;
}
