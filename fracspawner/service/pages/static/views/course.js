// The frame of a course's pages.

import { get, path, Refusal } from '../api.js';
import { h } from '../dom.js';
import { heading, tabs } from '../parts.js';

// Address, title, module, and whether only those who can edit the course have it.
const TABS = [
  ['', 'Overview', './overview.js'],
  ['students', 'Students', './students.js'],
  ['class-list', 'Class list', './class-list.js', true],
  ['labs', 'Labs', './labs.js'],
  ['quota', 'Quota', './quota.js'],
  ['usage', 'Usage', './usage.js'],
  ['ledger', 'Ledger', './ledger.js'],
  ['settings', 'Settings', './settings.js', true]
];

async function load(me, id) {
  const route = path`courses/${id}`;
  const course = await get(route);
  return {
    ...course,
    route,
    zone: course.settings.time_zone,
    hasQuota: course.settings.credits && course.settings.quota.length > 0,
    editable: me.admin || course.role === 'instructor',
    reload: () => load(me, id)
  };
}

export default async function frame(me, [id, address = '', ...rest]) {
  const course = await load(me, id);
  const open = TABS.filter(([, , , editors]) => course.editable || !editors);
  const tab = open.find(([each]) => each === address);
  if (!tab && TABS.some(([each]) => each === address)) {
    throw new Refusal("Only the course's instructors may change it.", 403);
  }
  if (!tab) throw new Refusal('There is no such page.', 404);
  const where = each => [course.route, each].filter(Boolean).join('/');
  const about = [course.id, course.settings.department, `Times are in ${course.zone}`];
  const top = heading(course.name, about.filter(Boolean).join(' · '));
  document.title = `${tab[1]} · ${course.name}`;
  const view = await import(tab[2]);
  const items = open.map(([each, title]) => [where(each), title]);
  return [
    top,
    h('nav', { 'aria-label': 'Course' }, tabs('tabs', items, where(address))),
    await (view.inCourse ?? view.default)(me, course, rest)
  ];
}
