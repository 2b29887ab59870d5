// What needs an instructor's attention today.

import { alertNotices } from '../alerts.js';
import { get, getAll } from '../api.js';
import { h } from '../dom.js';
import { action, badge, empty, figures, gauge, link, live, notice, section } from '../parts.js';
import { timePlot } from '../plot.js';
import { numberColumn, table } from '../table.js';
import { addDays, count, credits, day, lastDay, limit, number, today } from '../words.js';
import { labRoute, labTable, scheduleButton } from './labs.js';
import { leaseTable, studentLink } from './leases.js';
import { askToGrant } from './ledger.js';

/**
 * @param {Me} me
 * @param {Course} course
 */
export default async function overview(me, course) {
  return Promise.all([live(() => now(me, course), 10), live(() => spending(course), 120)]);
}

/**
 * @param {Me} me
 * @param {Course} given
 */
async function now(me, given) {
  const [course, outlook, leases, labs, alerts] = await Promise.all([
    given.reload(),
    get(`${given.route}/outlook`),
    getAll(`${given.route}/leases`, { live: true, attachments: false }),
    get(`${given.route}/labs`, { limit: 3 }),
    get('alerts', { standing: true, course: given.id })
  ]);
  const { zone } = course;
  const short = labs.filter(lab => lab.shortfall);
  /** @param {Alert} alert */
  const isShown = alert => alert.kind === 'lab_shortfall' && short.length > 0;
  const own = alerts.filter(alert => !isShown(alert));
  const none = 'No server is running through this course.';
  return [
    h(
      'div',
      short.map(lab => notice('danger', lab.shortfall, ' ', link(labRoute(lab), 'Open the lab'))),
      alertNotices(me, own),
      course.editable && !course.students && firstStep(course)
    ),
    totals(course, outlook, leases),
    section('Next labs', labTable('Next labs', me, labs), scheduleButton(course)),
    course.hasQuota && section('Who will run out', runningOut(course, outlook)),
    section(
      'Servers now',
      leaseTable('Servers now', leases, { me, zone, people: true, staff: true, none })
    )
  ];
}

/** @param {Course} course */
const firstStep = course =>
  notice('info', 'It has no students yet. ', link(`${course.route}/class-list`, 'Add them'), '.');

/**
 * @param {Course} course
 * @param {Outlook} outlook
 * @param {Lease[]} leases
 */
function totals(course, outlook, leases) {
  const { spent, booked, remaining } = course;
  const running = leases.filter(lease => lease.state === 'running').length;
  const ends = outlook.budget_runs_out;
  return figures(
    ['Students', number(course.students), `${count(running, 'server')} running`],
    ['Spent', credits(spent), `${credits(outlook.daily)} a day this past week`],
    ['Booked for labs', credits(booked)],
    [
      outlook.fund ? `Left in the fund ${outlook.fund}` : 'Budget left',
      course.settings.credits ? limit(remaining) : 'Credits are off',
      remaining !== null && [
        gauge([remaining / (spent + booked + remaining)]),
        ends && remaining > 0 && `Lasts until ${day(ends, course.zone)} at this pace`
      ]
    ],
    course.hasQuota && ['Exposure', credits(course.exposure ?? 0), 'If every quota is used up']
  );
}

/**
 * @param {Course} course
 * @param {Outlook} outlook
 */
function runningOut(course, { students, until, opens, fund }) {
  if (course.remaining !== null && course.remaining <= 0) {
    const which = fund ? `The fund ${fund}` : "The course's budget";
    return empty(`${which} has nothing left, so no paid server starts until an admin adds to it.`);
  }
  if (opens) return empty(`The quota gives no credits until ${day(opens, course.zone)}.`);
  if (!until) {
    return empty('The quota has ended, so students can spend only what they are granted.');
  }
  /** @param {Item<Outlook['students']>} student */
  const ends = ({ remaining, runs_out: at }) =>
    remaining ? day(at, course.zone) : badge('Has run out', 'danger');
  /** @type {Columns<Item<Outlook['students']>>} */
  const columns = [
    { title: 'Student', sort: x => x.name, cell: x => studentLink(course.id, x.name) },
    { title: 'Runs out', sort: x => x.runs_out, cell: ends },
    numberColumn('Spends a day', 'daily', credits),
    numberColumn('Left', 'remaining', credits),
    { title: '', cell: x => action('Grant', x.name, () => askToGrant(course, x.name)) }
  ];
  return table('Who will run out', columns, students, {
    key: each => each.name,
    search: each => each.name,
    none: `At their present pace, everyone's credits last through ${lastDay(until, course.zone)}.`,
    step: 10
  });
}

/** @param {Course} course */
async function spending(course) {
  const start = addDays(today(course.zone), -29);
  const days = await get('usage', { by: 'day', course: course.id, start });
  const spent = days.some(each => each.credits);
  return spent && section('The last 30 days', timePlot(days, [['Credits', 'credits']], credits));
}
