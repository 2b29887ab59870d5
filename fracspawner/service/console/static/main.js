// Shows the page that the address names.

import { get, pageUrl, Refusal } from './api.js';
import { byId, fill, h } from './dom.js';
import { badge, heading, link, problem, say, tabs } from './parts.js';

/** @typedef {{default: (me: Me, rest: string[]) => Promise<Child>}} View */

/** By the first part of the address. A view is given the rest of it. */
const VIEWS = new Map(
  /** @type {[string, (rest: string[]) => Promise<View>][]} */ ([
    ['', () => import('./views/home.js')],
    ['courses', rest => (rest.length ? import('./views/course.js') : import('./views/courses.js'))],
    ['audit', () => import('./views/audit.js')],
    ['alerts', () => import('./views/alerts.js')],
    ['labs', () => import('./views/hub-labs.js')],
    ['people', () => import('./views/people.js')],
    ['cards', () => import('./views/cards.js')],
    ['usage', () => import('./views/usage.js')]
  ])
);

/**
 * @param {Me} me
 * @param {string} current
 */
function navigation(me, current) {
  /** @type {([string, string] | false)[]} */
  const items = [
    ['', 'GPUs and credits'],
    me.staff && ['courses', me.admin ? 'Courses and funds' : 'Courses'],
    me.staff && ['usage', 'Usage'],
    me.staff && ['alerts', 'Alerts'],
    me.admin && ['labs', 'Labs'],
    me.admin && ['people', 'People'],
    me.admin && ['cards', 'Cards'],
    me.admin && ['audit', 'Changes']
  ];
  return [
    me.staff && tabs('underline', items, current),
    me.simulated && badge('Simulated GPUs', 'warning')
  ];
}

async function render() {
  const address = location.pathname.slice(pageUrl().length).replace(/\/$/, '');
  const [first, ...rest] = address.split('/').map(decodeURIComponent);
  const user = await get('me');
  /** @type {Me} */
  const me = {
    ...user,
    staff:
      user.admin || [...user.courses, ...user.archived_courses].some(x => x.role !== 'student'),
    courseName: id =>
      [...user.courses, ...user.archived_courses].find(course => course.id === id)?.name ?? id,
    profileName: id => user.profiles.find(profile => profile.id === id)?.name ?? id
  };
  fill(byId('frac-nav'), navigation(me, first));
  const load = VIEWS.get(first);
  if (!load) throw new Refusal('There is no such page.', 404);
  return (await load(rest)).default(me, rest);
}

const page = byId('frac-page');
try {
  fill(page, await render());
  const said = sessionStorage.getItem('frac-said');
  sessionStorage.removeItem('frac-said');
  if (said) say(said);
} catch (error) {
  const back = h('p', link('', 'Go to your own page'));
  fill(page, heading('This page cannot be shown'), problem(/** @type {Error} */ (error)), back);
  if (!(error instanceof Refusal)) throw error;
}
