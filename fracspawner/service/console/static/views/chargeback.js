// What the cards cost the institution, shared among departments and courses.

import { escaped, get } from '../api.js';
import { beside, select } from '../forms.js';
import { empty, figures, link, muted, note, notice, section } from '../parts.js';
import { allTime, dayFields, daysText, fromAddress, reportForm } from '../report-form.js';
import { numberColumn, table } from '../table.js';
import { addDays, hours, number, ownZone, today } from '../words.js';

const SHARING =
  "A pool's cost is shared by the VRAM-hours that each course leased in it, so all pay a part of " +
  'the time that cards stood empty.';

export default function chargeback() {
  const zone = ownZone();
  const thisMonth = `${today(zone).slice(0, 8)}01`;
  const lastMonthsEnd = addDays(thisMonth, -1);
  const chosen = fromAddress({ start: thisMonth, end: today(zone), prices: 'then' });
  const prices = [
    ['then', 'As they were'],
    ['today', "Today's, throughout"]
  ];
  return reportForm({
    fields: beside(dayFields(chosen), select('Costs', 'prices', prices, { value: chosen.prices })),
    periods: [
      ['This month', thisMonth, today(zone)],
      ['Last month', `${lastMonthsEnd.slice(0, 8)}01`, lastMonthsEnd],
      allTime(zone)
    ],
    scope: { time_zone: zone },
    render
  });
}

/**
 * @param {FormValues} query
 * @param {import('../report-form.js').Download} download
 */
async function render(query, download) {
  const bill = await get('chargeback', query);
  if (!bill.pools.length) return section(daysText(query), empty('No card was held on these days.'));
  /** @param {number} cost */
  const money = cost => number(cost, 2, 2);
  const costTitle = bill.currency ? `Cost in ${bill.currency}` : 'Cost';
  const shared = [
    numberColumn(costTitle, 'cost', money),
    numberColumn('Card-hours', 'card_hours', hours)
  ];
  /** @param {{department: string | null}} row */
  const department = ({ department }) =>
    department || muted(department === null ? 'Pools that nobody used' : 'No department');
  /** @type {Columns<Item<typeof bill.departments>>} */
  const departments = [
    { title: 'Department', sort: x => x.department, cell: department },
    ...shared
  ];
  /** @type {Columns<Item<typeof bill.courses>>} */
  const courses = [
    {
      title: 'Course',
      sort: x => x.course,
      cell: x => (x.course ? link(`courses/${escaped(x.course)}`, x.course) : '–')
    },
    ...shared,
    { title: 'Department', sort: x => x.department, cell: department }
  ];
  /** @type {Columns<Item<typeof bill.pools>>} */
  const pools = [
    { title: 'Pool', sort: x => x.pool },
    ...shared,
    numberColumn('Of them empty', 'empty_card_hours', hours)
  ];
  const emptyHours = bill.pools.reduce((sum, each) => sum + each.empty_card_hours, 0);
  /** @type {(by: string, content: Child) => Child} */
  const part = (by, content) => section(`By ${by}`, content, download('chargeback', { by }));
  const order = costTitle;
  return [
    bill.pools
      .filter(each => each.unpriced_card_hours)
      .map(({ pool, unpriced_card_hours }) =>
        notice(
          'warning',
          `The pool ${pool} had no cost for ${hours(unpriced_card_hours)} card-hours, so the ` +
            `bill leaves them out. Set pools.${pool}.cost_hour and currency in the hub's settings.`
        )
      ),
    section(daysText(query), [
      figures(
        ['The bill', [money(bill.cost), bill.currency && ` ${bill.currency}`]],
        ['Card-hours held', hours(bill.card_hours), `${hours(emptyHours)} of them empty`]
      ),
      note(SHARING)
    ]),
    part('department', table('Cost by department', departments, bill.departments, { order })),
    part(
      'course',
      table('Cost by course', courses, bill.courses, {
        order,
        search: x => `${x.course ?? ''} ${x.department ?? ''}`
      })
    ),
    part('pool', table('Cost by pool', pools, bill.pools, { order }))
  ];
}
