// The frame of a course's pages.

import { escaped, get, Refusal } from '../api.js';
import { h } from '../dom.js';
import { heading, notice, tabs } from '../parts.js';
import { missingGroupsNotice } from './hub-groups.js';

/** @typedef {(me: Me, course: Course, rest: string[]) => Promise<Child> | Child} View */

/** @param {string[]} rest */
function labsView([id, editing]) {
  if (id === 'new' || editing) return import('./lab-form.js');
  return id ? import('./lab.js') : import('./labs.js');
}

/**
 * @type {[address: string, title: string, load: (rest: string[]) => Promise<{default: View}>,
 *   forEditors?: true][]}
 */
const TABS = [
  ['', 'Overview', () => import('./overview.js')],
  ['students', 'Students', () => import('./students.js')],
  ['class-list', 'Class list', () => import('./class-list.js'), true],
  ['teams', 'Teams', () => import('./teams.js')],
  ['labs', 'Labs', labsView],
  ['quota', 'Quota', () => import('./quota.js')],
  ['usage', 'Usage', async () => ({ default: (await import('./usage.js')).inCourse })],
  ['ledger', 'Ledger', () => import('./ledger.js')],
  ['audit', 'Changes', async () => ({ default: (await import('./audit.js')).inCourse })],
  ['alerts', 'Alerts', async () => ({ default: (await import('./alerts.js')).inCourse })],
  ['environment', 'Environment', () => import('./environment.js')],
  ['settings', 'Settings', () => import('./settings.js'), true],
  ['end-of-term', 'End of term', () => import('./end-of-term.js'), true]
];
const ONLY_FORMS = ['class-list', 'settings'];

/**
 * @param {Me} me
 * @param {string} id
 * @returns {Promise<Course>}
 */
async function load(me, id) {
  const route = /** @type {const} */ (`courses/${escaped(id)}`);
  const course = await get(route);
  return {
    ...course,
    route,
    zone: course.settings.time_zone,
    hasQuota: course.settings.credits && course.settings.quota.length > 0,
    editable: !course.archived && (me.admin || course.role === 'instructor'),
    reload: () => load(me, id)
  };
}

/**
 * @param {Me} me
 * @param {string[]} parts
 */
export default async function frame(me, [id, address = '', ...rest]) {
  const course = await load(me, id);
  const open = TABS.filter(
    ([, , , editors]) => me.admin || course.role === 'instructor' || !editors
  );
  const tab = open.find(([each]) => each === address);
  if (!tab && TABS.some(([each]) => each === address)) {
    throw new Refusal("Only the course's instructors may change it.", 403);
  }
  if (!tab) throw new Refusal('There is no such page.', 404);
  /** @param {string} each */
  const where = each => [course.route, each].filter(Boolean).join('/');
  const about = [course.id, course.settings.department, `Times are in ${course.zone}`];
  const top = heading(course.name, about.filter(Boolean).join(' · '));
  document.title = `${tab[1]} · ${course.name}`;
  const content = await (await tab[2](rest)).default(me, course, rest);
  /** @type {[string, string][]} */
  const items = open.map(([each, title]) => [where(each), title]);
  return [
    top,
    course.archived &&
      notice('secondary', 'This course is archived. It can be read, but not changed.'),
    h('nav', { 'aria-label': 'Course' }, tabs('tabs', items, where(address))),
    missingGroupsNotice(course),
    course.archived && ONLY_FORMS.includes(address)
      ? h('fieldset', { disabled: true }, content)
      : content
  ];
}
