// Shows the page that the address names.

import { get, pageUrl, Refusal } from './api.js';
import { fill, h } from './dom.js';
import { badge, heading, link, problem, say, tabs } from './parts.js';

// Each module's default export takes the caller and the rest of the address.
const VIEWS = new Map([
  ['', () => import('./views/home.js')],
  ['courses', rest => import(rest.length ? './views/course.js' : './views/courses.js')],
  ['cards', () => import('./views/cards.js')],
  ['usage', () => import('./views/usage.js')]
]);

function navigation(me, current) {
  const items = [
    ['', 'GPUs and credits'],
    me.staff && ['courses', me.admin ? 'Courses and funds' : 'Courses'],
    me.staff && ['usage', 'Usage'],
    me.admin && ['cards', 'Cards']
  ];
  return [
    me.staff && tabs('underline', items, current),
    me.simulated && badge('Simulated GPUs', 'warning')
  ];
}

async function render() {
  const address = location.pathname.slice(pageUrl().length).replace(/\/$/, '');
  const [first, ...rest] = address.split('/').map(decodeURIComponent);
  const me = await get('me');
  me.staff = me.admin || me.courses.some(course => course.role !== 'student');
  me.profileName = id => me.profiles.find(profile => profile.id === id)?.name ?? id;
  fill(document.getElementById('frac-nav'), navigation(me, first));
  if (!VIEWS.has(first)) throw new Refusal('There is no such page.', 404);
  return (await VIEWS.get(first)(rest)).default(me, rest);
}

const page = document.getElementById('frac-page');
try {
  fill(page, await render());
  const said = sessionStorage.getItem('frac-said');
  sessionStorage.removeItem('frac-said');
  if (said) say(said);
} catch (error) {
  const back = h('p', link('', 'Go to your own page'));
  fill(page, heading('This page cannot be shown'), problem(error), back);
  if (!(error instanceof Refusal)) throw error;
}
