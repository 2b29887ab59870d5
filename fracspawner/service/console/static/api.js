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

/** The cookie is the newer of the two once another tab has logged in again. */
export const xsrfToken = () =>
  document.cookie.match(/(?:^|; )_xsrf=([^;]+)/)?.[1] ?? window.jhdata.xsrf_token;

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {{reason?: string}} [details] The whole answer.
   */
  constructor(message, status = 400, details = {}) {
    super(message);
    this.status = status;
    this.details = details;
    this.reason = details.reason;
  }
}

/**
 * The key of each write whose outcome is not known. Sent again, it has the same key, by which the
 * service knows it for a repeat.
 * @type {Map<string, string>}
 */
const unanswered = new Map();

/**
 * @param {string | null | undefined} version
 * @returns {Record<string, string>}
 */
function expecting(version) {
  if (version === undefined) return {};
  return version === null ? { 'If-None-Match': '*' } : { 'If-Match': `"${version}"` };
}

/**
 * @template {Method} M
 * @template {Route<M>} R
 * @param {M} method
 * @param {R} route
 * @param {object} [body]
 * @param {Query} [query]
 * @param {string | null} [version] Of what is edited, as it was shown. null for a new thing.
 * @returns {Promise<Answer<M, R>>}
 */
export async function send(method, route, body, query, version) {
  const [url, json] = [apiUrl(route, query), body === undefined ? undefined : JSON.stringify(body)];
  const [writes, request] = [method !== 'GET', `${method} ${url} ${json}`];
  const key = unanswered.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join('-');
  if (writes) unanswered.set(request, key);
  let response, answer;
  try {
    response = await fetch(url, {
      method,
      headers: {
        'Content-Type': 'application/json',
        'X-XSRFToken': xsrfToken(),
        ...(writes && { 'Idempotency-Key': key }),
        ...expecting(version)
      },
      body: json,
      signal: AbortSignal.timeout(120_000)
    });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    const message = writes
      ? 'The service did not answer, so this may or may not have been done. It is safe to try again.'
      : 'The service did not answer. Running servers go on; try again soon.';
    throw new Refusal(message, 503, { reason: 'no_answer' });
  }
  if (response.status === 401) throw new Refusal('You are no longer logged in.', 401);
  if (response.status < 500 && response.status !== 429) unanswered.delete(request);
  if (!response.ok) throw new Refusal(answer.message, response.status, answer);
  // Its sender has moved on from what was unanswered beside it: Cordon, Uncordon, Cordon is no repeat.
  const beside = ` ${apiUrl(route.replace(/\/[^/]*$/, ''))}`;
  for (const each of unanswered.keys()) {
    if (writes && each.includes(beside)) unanswered.delete(each);
  }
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
