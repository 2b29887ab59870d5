// A course's labs.

import { escaped, getAll, pageUrl } from '../api.js';
import { h } from '../dom.js';
import { badge, link, live, section } from '../parts.js';
import { table } from '../table.js';
import { count, credits, number, span } from '../words.js';
import { more } from './leases.js';

/** @type {Record<string, [string, Tone]>} */
const STATES = {
  scheduled: ['Scheduled', 'secondary'],
  warming: ['Warming up', 'warning'],
  running: ['On now', 'primary'],
  ended: ['Ended', 'secondary'],
  cancelled: ['Cancelled', 'secondary']
};

/** @param {Lab} lab */
export const labRoute = lab =>
  /** @type {const} */ (`courses/${escaped(lab.course)}/labs/${escaped(lab.id)}`);

/** @param {Lab} lab */
export const labTitle = lab => lab.title || 'Lab';

/** @param {Lab} lab */
const labLink = lab => link(labRoute(lab), labTitle(lab));

/** @param {Lab} lab */
export const labState = lab => badge(...STATES[lab.state]);

/** @param {Lab} lab */
export const labTraits = lab =>
  [
    lab.hub_wide && 'The whole hub',
    lab.section && `Section ${lab.section}`,
    lab.exam && 'Exam',
    lab.series !== null && 'Weekly',
    lab.course_pays && 'Paid by the course'
  ].filter(Boolean);

/**
 * Students' own windows that are under way or to come.
 * @param {Lab} lab
 * @param {string | number} now
 */
export const windowsLeft = (lab, now) =>
  lab.windows.filter(each => Date.parse(each.end) > new Date(now).getTime());

/** @param {Course} course */
export const scheduleButton = course =>
  !course.archived &&
  h('a.btn.btn-primary', { href: pageUrl(`${course.route}/labs/new`) }, 'Schedule a lab');

/**
 * @param {string} label
 * @param {Me} me
 * @param {Lab[]} labs
 * @param {(id: string) => string} [courseName] Adds the course that pays, and each time's zone.
 */
export function labTable(label, me, labs, courseName) {
  /** @param {Lab} lab */
  const state = lab => {
    const left = lab.state === 'ended' ? windowsLeft(lab, Date.now()).length : 0;
    return [
      labState(lab),
      ' ',
      lab.shortfall && badge('Has a shortfall', 'danger'),
      left > 0 && more(`Except for ${count(left, 'student')}`)
    ];
  };
  /** @type {Columns<Lab>} */
  const columns = [
    { title: 'Lab', cell: lab => [labLink(lab), more(labTraits(lab).join(' · '))] },
    courseName && { title: 'Course', sort: lab => courseName(lab.course) },
    {
      title: 'When',
      sort: lab => lab.start,
      cell: lab => [span(lab.start, lab.end, lab.time_zone), courseName && more(lab.time_zone)]
    },
    { title: 'State', cell: state },
    { title: 'Profile', cell: lab => me.profileName(lab.profile) },
    { title: 'Seats', numeric: true, cell: lab => number(lab.seats) },
    { title: 'Credits', numeric: true, cell: lab => credits(lab.cost) }
  ];
  return table(label, columns, labs, {
    key: lab => lab.id,
    search: labTitle,
    none: 'None is scheduled.',
    step: 20
  });
}

/**
 * @param {Me} me
 * @param {Course} course
 */
export default function labs(me, course) {
  return live(async () => {
    const route = /** @type {const} */ (`${course.route}/labs`);
    const [coming, past] = await Promise.all([getAll(route), getAll(route, { when: 'past' })]);
    return [
      section('Coming labs', labTable('Coming labs', me, coming), scheduleButton(course)),
      past.length > 0 && section('Past and cancelled labs', labTable('Past labs', me, past))
    ];
  }, 15);
}
