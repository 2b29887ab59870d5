// A course's labs.

import { get, getAll, pageUrl, path } from '../api.js';
import { h } from '../dom.js';
import { badge, link, live, section } from '../parts.js';
import { table } from '../table.js';
import { credits, number, span } from '../words.js';
import { more } from './leases.js';

const STATES = {
  scheduled: ['Scheduled', 'secondary'],
  warming: ['Warming up', 'warning'],
  running: ['On now', 'primary'],
  ended: ['Ended', 'secondary'],
  cancelled: ['Cancelled', 'secondary']
};

export const labRoute = lab => path`courses/${lab.course}/labs/${lab.id}`;
export const labTitle = lab => lab.title || 'Lab';
const labLink = lab => link(labRoute(lab), labTitle(lab));
export const labState = lab => badge(...STATES[lab.state]);

export const labTraits = lab =>
  [
    lab.hub_wide && 'The whole hub',
    lab.section && `Section ${lab.section}`,
    lab.exam && 'Exam',
    lab.series !== null && 'Weekly',
    lab.course_pays && 'Paid by the course'
  ].filter(Boolean);

export const scheduleButton = course =>
  h('a.btn.btn-primary', { href: pageUrl(`${course.route}/labs/new`) }, 'Schedule a lab');

export function labTable(label, me, labs) {
  const state = lab => [labState(lab), ' ', lab.shortfall && badge('Short of seats', 'danger')];
  const columns = [
    { title: 'Lab', cell: lab => [labLink(lab), more(labTraits(lab).join(' · '))] },
    { title: 'When', sort: lab => lab.start, cell: lab => span(lab.start, lab.end, lab.time_zone) },
    { title: 'State', cell: state },
    { title: 'Profile', cell: lab => me.profileName(lab.profile) },
    { title: 'Seats', numeric: true, cell: lab => number(lab.seats) },
    { title: 'Credits', numeric: true, cell: lab => credits(lab.cost) }
  ];
  const options = { key: lab => lab.id, search: labTitle, none: 'None is scheduled.', step: 20 };
  return table(label, columns, labs, options);
}

export default async function labs(me, course, [id, editing]) {
  if (id === 'new' || editing) {
    const lab = editing && (await get(course.route + path`/labs/${id}`));
    return (await import('./lab-form.js')).default(me, course, lab);
  }
  if (id) return (await import('./lab.js')).default(me, course, id);
  return live(async () => {
    const route = `${course.route}/labs`;
    const [coming, past] = await Promise.all([getAll(route), getAll(route, { when: 'past' })]);
    return [
      section('Coming labs', labTable('Coming labs', me, coming), scheduleButton(course)),
      past.length > 0 && section('Past and cancelled labs', labTable('Past labs', me, past))
    ];
  }, 15);
}
