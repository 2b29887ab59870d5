// Usage over any dates. The choice is kept in the address, so that a report can be linked to.

import { apiUrl, escaped, get, Refusal } from '../api.js';
import { fill, h } from '../dom.js';
import { beside, field, form, inputOf, select } from '../forms.js';
import { button, empty, figures, gauge, heading, link, muted, note, section } from '../parts.js';
import { dayPlot } from '../plot.js';
import { numberColumn, table } from '../table.js';
import { addDays, credits, hours, ownZone, percent, today } from '../words.js';
import { studentLink } from './leases.js';

/** @type {Record<string, string>} */
const GROUPINGS = { course: 'Course', department: 'Department', user: 'User', day: 'Day' };

/** @type {Record<string, string>} */
const NAMELESS = { course: 'No course', department: 'No department', user: 'Warm-up for labs' };
const SAVINGS =
  'Card-hours are the time that cards had slices on them, split evenly among the slices of each ' +
  'moment. What is saved is against a card for each slice.';

/** @param {Me} me */
export default async function usage(me) {
  return [heading('Usage', !me.admin && 'Of the courses that you teach.'), await inCourse(me)];
}

/**
 * @param {Me} me
 * @param {Course} [course]
 */
export async function inCourse(me, course) {
  const last = today(course?.zone);
  /** @type {Record<string, string>} */
  const query = { by: course ? 'user' : 'course', start: addDays(last, -29), end: last };
  for (const [key, value] of new URLSearchParams(location.search)) {
    if (key in query) query[key] = value;
  }
  // The days that the form offers are those of this zone.
  const scope = { course: course?.id, time_zone: course?.zone ?? ownZone() };
  const results = h('div');
  /** @param {FormValues} values */
  const show = async values => {
    fill(results, await report(course, { ...values, ...scope }));
    history.replaceState(null, '', `?${new URLSearchParams(values)}`);
  };
  const groupings = Object.entries(GROUPINGS).filter(([by]) => !course || /user|day/.test(by));
  const content = beside(
    select('By', 'by', groupings, { value: query.by }),
    field('First day', 'start', { type: 'date', value: query.start }),
    field('Last day', 'end', { type: 'date', value: query.end })
  );
  /** @type {(text: string, start: string) => Child} */
  const period = (text, start) =>
    button(text, () => {
      inputOf(element, 'start').value = start;
      inputOf(element, 'end').value = last;
      element.requestSubmit();
    });
  const others = [
    period('Last 7 days', addDays(last, -6)),
    period('Last 30 days', addDays(last, -29)),
    period('All time', ''),
    !course && muted(`Days are in ${scope.time_zone}.`)
  ];
  const element = form(content, 'Show', show, { others, queue: true });
  inputOf(element, 'by').onchange = () => element.requestSubmit();
  try {
    await show(query);
  } catch (error) {
    if (!(error instanceof Refusal) || error.status !== 400) throw error;
    fill(results, empty(error.message));
  }
  return [h('div.frac-narrow', element), results];
}

/**
 * @param {Course | undefined} course
 * @param {FormValues} query
 */
async function report(course, query) {
  const byDay = get('usage', { ...query, by: 'day' });
  const [days, rows] = await Promise.all([byDay, query.by === 'day' ? byDay : get('usage', query)]);
  /** @param {FieldOf<Usage, number>} key */
  const sum = key => rows.reduce((total, each) => total + each[key], 0);
  if (!rows.some(each => each.credits || each.slice_hours)) {
    return section('In all', empty('Nothing was used on these days.'));
  }
  const download = h(
    'a.btn.btn-outline-contrast',
    { href: apiUrl('usage', { ...query, format: 'csv' }) },
    'Download as CSV'
  );
  /**
   * @type {(title: string, series: Parameters<typeof dayPlot>[1], write: typeof hours) => Child}
   */
  const titled = (title, series, write) => section(title, dayPlot(days, series, write));
  return [
    section(
      'In all',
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
      titled('Credits a day', [['Credits', 'credits']], credits),
      titled(
        'Hours a day',
        [
          ['Slice-hours', 'slice_hours'],
          ['Card-hours', 'card_hours']
        ],
        hours
      ),
      titled(
        'VRAM a day, in GiB-hours',
        [
          ['Leased', 'vram_leased_gib_hours'],
          ['Used', 'vram_used_gib_hours']
        ],
        hours
      )
    ),
    section(`By ${query.by}`, [breakdown(course, query.by, rows), note(SAVINGS)], download)
  ];
}

/**
 * @param {Course | undefined} course
 * @param {string} by
 * @param {Usage[]} rows
 */
function breakdown(course, by, rows) {
  const most = rows.reduce((found, each) => Math.max(found, each.credits), 0);
  /** @param {Usage} row */
  const name = ({ name }) => {
    if (!name) return muted(NAMELESS[by]);
    if (by === 'course') return link(`courses/${escaped(name)}/usage`, name);
    return by === 'user' && course ? studentLink(course.id, name) : name;
  };
  /** @param {number} value */
  const withGauge = value => [credits(value), gauge([value / most])];
  /** @type {Columns<Usage>} */
  const columns = [
    { title: GROUPINGS[by], sort: each => each.name, cell: name },
    numberColumn('Credits', 'credits', withGauge),
    numberColumn('Slice-hours', 'slice_hours', hours),
    numberColumn('GiB-hours leased', 'vram_leased_gib_hours', hours),
    numberColumn('Of it used', 'vram_used_percent', percent),
    numberColumn('Card-hours', 'card_hours', hours),
    numberColumn('Card-hours saved', 'card_hours_saved', hours)
  ];
  const order = by === 'day' ? 'Day' : 'Credits';
  /** @param {Usage} each */
  const key = each => each.name;
  return table(`Usage by ${by}`, columns, rows, { key, search: key, order });
}
