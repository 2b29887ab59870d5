// Usage over any dates and, for admins, the tabs of the other reports.

import { escaped, get, Refusal } from '../api.js';
import { h } from '../dom.js';
import { beside, select } from '../forms.js';
import { empty, figures, gauge, heading, link, muted, note, section, tabs } from '../parts.js';
import { timePlot } from '../plot.js';
import { allTime, dayFields, daysText, fromAddress, lastDays, reportForm } from '../report-form.js';
import { numberColumn, table } from '../table.js';
import { capital, credits, DAY_MS, hours, ownZone, percent } from '../words.js';
import { studentLink } from './leases.js';

const ACROSS_COURSES = ['course', 'department'];
const OVER_TIME = ['hour', 'day', 'month'];
const IN_A_COURSE = ['user', 'pool', 'profile', ...OVER_TIME];

/** @type {Record<string, string>} */
const NAMELESS = {
  course: 'No course',
  department: 'No department',
  user: 'Warm-up for labs',
  pool: 'No slice',
  profile: 'No profile'
};
const SAVINGS =
  'Card-hours are the time that cards had slices on them, split evenly among the slices of each ' +
  'moment. What is saved is against a card for each slice.';

/** @type {[address: string, title: string, load: () => Promise<{default: () => Child}>][]} */
const FOR_ADMINS = [
  ['chargeback', 'Chargeback', () => import('./chargeback.js')],
  ['planning', 'Planning', () => import('./planning.js')]
];

/**
 * @param {Me} me
 * @param {string[]} rest
 */
export default async function usage(me, rest) {
  const address = rest.join('/');
  const other = FOR_ADMINS.find(([each]) => each === address);
  if (address && !other) throw new Refusal('There is no such page.', 404);
  if (other && !me.admin) throw new Refusal('Only an admin may see this report.', 403);
  if (!me.staff) throw new Refusal("Only a course's staff may see its usage.", 403);
  /** @type {[string, string][]} */
  const items = FOR_ADMINS.map(([each, title]) => [`usage/${each}`, title]);
  const current = ['usage', ...rest].join('/');
  return [
    heading(other?.[1] ?? 'Usage', !me.admin && 'Of the courses that you teach.'),
    me.admin &&
      h('nav', { 'aria-label': 'Reports' }, tabs('tabs', [['usage', 'Usage'], ...items], current)),
    other ? (await other[2]()).default() : inCourse(me)
  ];
}

/**
 * @param {Me} me
 * @param {Course} [course]
 */
export function inCourse(me, course) {
  const zone = course?.zone ?? ownZone();
  const groupings = course ? IN_A_COURSE : [...ACROSS_COURSES, ...IN_A_COURSE];
  const [, start, end] = lastDays(zone, 30);
  const chosen = fromAddress({ by: groupings[0], start, end });
  const options = groupings.map(by => [by, capital(by)]);
  return reportForm({
    fields: beside(select('By', 'by', options, { value: chosen.by }), dayFields(chosen)),
    periods: [lastDays(zone, 7), lastDays(zone, 30), allTime(zone)],
    scope: { course: course?.id, time_zone: zone },
    render: (query, download) => report(me, course, query, download)
  });
}

/**
 * The step of the plots: the table's, unless that would be too many bars.
 * @param {FormValues} query
 */
function plotStep({ by, start, end }) {
  const days = ((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / DAY_MS;
  if (by === 'month' || days > 366) return 'month';
  return by === 'hour' && days < 14 ? 'hour' : 'day';
}

/**
 * @param {Me} me
 * @param {Course | undefined} course
 * @param {FormValues} query
 * @param {import('../report-form.js').Download} download
 */
async function report(me, course, query, download) {
  const by = plotStep(query);
  const overTime = get('usage', { ...query, by });
  const [steps, rows] = await Promise.all([
    overTime,
    query.by === by ? overTime : get('usage', query)
  ]);
  /** @param {FieldOf<Usage, number>} key */
  const sum = key => rows.reduce((total, each) => total + each[key], 0);
  if (!rows.some(each => each.credits || each.slice_hours)) {
    return section(daysText(query), empty('Nothing was used on these days.'));
  }
  const per = by === 'hour' ? 'an hour' : `a ${by}`;
  /**
   * @type {(title: string, series: [string, FieldOf<Usage, number>][],
   *   write: typeof hours) => Child}
   */
  const titled = (title, series, write) => section(title, timePlot(steps, series, write, { by }));
  return [
    section(
      daysText(query),
      figures(
        ['Credits', credits(sum('credits'))],
        ['Slice-hours', hours(sum('slice_hours'))],
        [
          'VRAM used, GiB-hours',
          hours(sum('vram_used_gib_hours')),
          `of ${hours(sum('vram_leased_gib_hours'))} leased`
        ],
        ['Card-hours saved', hours(sum('card_hours_saved')), `${hours(sum('card_hours'))} used`]
      )
    ),
    h(
      'div.frac-columns.frac-three',
      titled(`Credits ${per}`, [['Credits', 'credits']], credits),
      titled(
        by === 'hour' ? 'Slices and cards in use' : `Hours ${per}`,
        [
          ['Slice-hours', 'slice_hours'],
          ['Card-hours', 'card_hours']
        ],
        hours
      ),
      titled(
        `VRAM ${per}, in GiB-hours`,
        [
          ['Leased', 'vram_leased_gib_hours'],
          ['Used', 'vram_used_gib_hours']
        ],
        hours
      )
    ),
    section(
      `By ${query.by}`,
      [breakdown(me, course, query, rows), note(SAVINGS)],
      download('usage')
    )
  ];
}

/**
 * @param {Me} me
 * @param {Course | undefined} course
 * @param {FormValues} query
 * @param {Usage[]} rows
 */
function breakdown(me, course, { by, start, end }, rows) {
  const sameDays = new URLSearchParams({ start, end });
  const most = rows.reduce((found, each) => Math.max(found, each.credits), 0);
  /** @param {Usage} row */
  const name = ({ name }) => {
    if (!name) return muted(NAMELESS[by]);
    if (by === 'course') return link(`courses/${escaped(name)}/usage?${sameDays}`, name);
    if (by === 'profile') return me.profileName(name);
    if (by === 'hour') return name.replace('T', ' ').replace(/[+-][\d:]+$/, ' $&');
    return by === 'user' && course ? studentLink(course.id, name) : name;
  };
  /** @param {number} value */
  const withGauge = value => [credits(value), gauge([value / most])];
  /** @type {Columns<Usage>} */
  const columns = [
    { title: capital(by), sort: each => each.name, cell: name },
    numberColumn('Credits', 'credits', withGauge),
    numberColumn('Slice-hours', 'slice_hours', hours),
    numberColumn('GiB-hours leased', 'vram_leased_gib_hours', hours),
    numberColumn('Of it used', 'vram_used_percent', percent),
    numberColumn('Card-hours', 'card_hours', hours),
    numberColumn('Card-hours saved', 'card_hours_saved', hours)
  ];
  const order = OVER_TIME.includes(by) ? capital(by) : 'Credits';
  /** @param {Usage} each */
  const key = each => each.name;
  return table(`Usage by ${by}`, columns, rows, {
    key,
    search: each => `${each.name} ${me.profileName(each.name)}`,
    order
  });
}
