// Calls the service's REST API as the person who is logged in.

const page = document.getElementById('frac-page').dataset;
const MOST_IN_A_PAGE = 1000;

export const hubUrl = page.hub;
export const sharedOrigin = 'sharedOrigin' in page;

/** A template tag that escapes its values: path`users/${name}`. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));
export const pageUrl = (where = '') => page.prefix + where;

export function apiUrl(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? '') !== '');
  return `${page.prefix}api/${route}${given.length ? `?${new URLSearchParams(given)}` : ''}`;
}

export class Refusal extends Error {
  constructor(message, status = 400, details = {}) {
    super(message);
    this.status = status;
    this.details = details;
  }
}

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

export const get = (route, query) => send('GET', route, undefined, query);

/** Every page of a list. */
export async function getAll(route, query) {
  const items = [];
  for (let offset = 0; offset === items.length; offset += MOST_IN_A_PAGE) {
    items.push(...(await get(route, { ...query, limit: MOST_IN_A_PAGE, offset })));
  }
  return items;
}
