// What a lab would cost and need, as its form shows it.

import { h } from '../dom.js';
import { figures, note, notice } from '../parts.js';
import { table } from '../table.js';
import { clock, count, credits, duration, number, ownZone, price, span, when } from '../words.js';
import { deviceName, more } from './leases.js';

/**
 * How the seats' cost comes about.
 * @param {LabPreview} preview
 * @param {number} amount
 */
function formula({ dates, seats, price: hourly }, amount) {
  const lengths = dates.map(date => (Date.parse(date.end) - Date.parse(date.start)) / 1000);
  const times = dates.length > 1 ? ` × ${dates.length} dates` : '';
  const sum = `${count(seats, 'seat')} × ${duration(lengths[0])} × ${price(hourly)} an hour${times}`;
  const rest = amount - ((seats * lengths[0] * hourly) / 3600) * dates.length;
  if (Math.abs(rest) < 0.005) return sum;
  return `${sum}, ${rest > 0 ? 'plus' : 'less'} ${credits(Math.abs(rest))} for seats that differ`;
}

/** @param {LabPreview} preview */
function costs(preview) {
  /** @type {(text: string, amount: number, detail?: string) => Child} */
  const line = (text, amount, detail) =>
    h(
      'tr',
      h('th.fw-normal.text-wrap', { scope: 'row' }, text, more(detail)),
      h('td.frac-number', credits(amount))
    );
  const seats = preview.seats_cost + preview.seats_charged - preview.returned;
  const charged = preview.seats_charged + preview.warm_up_charged;
  const toCome = preview.cost > 0 || !charged;
  return h(
    'table.table.table-sm',
    { 'aria-label': 'Cost' },
    h(
      'tbody',
      line('Seats', seats, formula(preview, seats)),
      line(
        'Warm-up',
        preview.warm_up_cost + preview.warm_up_charged,
        preview.warm_up_cost ? 'At most' : ''
      ),
      charged > 0 && line('Charged so far', charged),
      preview.returned > 0 && line('To be given back', preview.returned),
      charged > 0 && toCome && line('Still to be charged', preview.cost),
      toCome && [
        line("Of these, from students' quotas", preview.quotas_pay),
        line('Of these, from the course alone', preview.course_pays)
      ]
    )
  );
}

/**
 * A line for each pool that has some of a lab's seats.
 * @param {Lab['split']} split
 */
export const splitLines = split =>
  split.map(({ pool, device, seats, cards }) =>
    h(
      'div',
      `${count(seats, 'seat')} in ${pool}`,
      more([deviceName(device), cards && count(cards, 'card')].filter(Boolean).join(' · '))
    )
  );

/**
 * @param {Course} course
 * @param {LabPreview} preview
 */
export function estimate(course, preview) {
  const { zone } = course;
  const { dates, shortages, clashes, refusal } = preview;
  const [first] = dates;
  const elsewhere = first && clock(first.start, zone) !== clock(first.start);
  const { available, limited_by: limit } = preview;
  const left =
    available === null
      ? 'No budget limits it'
      : `The ${limit} has ${credits(available)} left for it`;
  const names = clashes.slice(0, 20).join(', ') + (clashes.length > 20 ? ' and others' : '');
  return [
    refusal && notice('danger', refusal.message),
    figures(
      ['Credits', credits(preview.total), left],
      ['Seats', number(preview.seats), count(preview.students, 'student')],
      preview.cards !== null && ['Cards needed', number(preview.cards)]
    ),
    costs(preview),
    elsewhere && note(`It starts on ${when(first.start)} in your own time zone, ${ownZone()}.`),
    clashes.length > 0 && notice('warning', `In another lab at the time: ${names}.`),
    preview.needs_fresh_login &&
      note(
        'This hub cannot start a server for a student whose login has expired. ' +
          'Their seat is kept, and starts when they log in.'
      ),
    table(
      'Dates',
      [
        { title: 'When', cell: date => span(date.start, date.end, zone) },
        { title: 'Warm-up from', cell: date => clock(date.warm_up, zone) },
        dates.some(date => date.split.length > 0) && {
          title: 'Where',
          cell: date => splitLines(date.split)
        },
        { title: 'Room for', numeric: true, cell: date => date.places ?? 'Any number' }
      ],
      dates,
      { step: 5 }
    ),
    shortages.length > 0 && [
      h(
        'h3.mt-3',
        `The course pays for ${count(shortages.length, 'student')} whose quota is short`
      ),
      table(
        'Short quotas',
        [
          { title: 'Student', cell: each => each.user },
          { title: 'The course pays', numeric: true, cell: each => credits(each.course_pays) }
        ],
        shortages,
        { step: 5 }
      )
    ]
  ];
}
