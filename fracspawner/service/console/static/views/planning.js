// A pool's demand and waits over a term, and how many cards would have been enough.

import { get, Refusal } from '../api.js';
import { fill, h } from '../dom.js';
import { beside, field, select } from '../forms.js';
import { badge, empty, figures, note, problem, section } from '../parts.js';
import { timePlot } from '../plot.js';
import { allTime, dayFields, daysText, fromAddress, lastDays, reportForm } from '../report-form.js';
import { numberColumn, table } from '../table.js';
import { count, duration, number, ownZone } from '../words.js';

const LIMITS =
  'The replay knows only those who asked. Students who saw that nothing was free and went away ' +
  'are not in it, so allow more if the line was often long. Its cards are always ready, and it ' +
  "uses today's settings.";

export default function planning() {
  const zone = ownZone();
  const [, start, end] = lastDays(zone, 120);
  const chosen = fromAddress({ pool: '', start, end, percent: '95', within: '60' });
  const numeric = { inputmode: 'decimal', required: true };
  // The first answer names the pools.
  const pool = select('Pool', 'pool', [[chosen.pool, chosen.pool]]);
  return reportForm({
    fields: [
      beside(pool, dayFields(chosen)),
      beside(
        field('Percent of waits', 'percent', { ...numeric, value: chosen.percent }),
        field('Under, in seconds', 'within', { ...numeric, value: chosen.within })
      )
    ],
    periods: [lastDays(zone, 7), lastDays(zone, 120), allTime(zone)],
    scope: { time_zone: zone },
    render: async ({ percent, ...query }, download) => {
      const found = await get('planning', query);
      const options = found.pools.map(id => h('option', { selected: id === found.pool }, id));
      fill(/** @type {Element} */ (pool.querySelector('select')), options);
      const title = daysText({ start: found.start, end: found.end });
      if (!found.steps.some(each => each.demand || each.requests)) {
        return section(title, empty('Nobody asked for a slice of this pool on these days.'));
      }
      const unit = found.counts_places ? 'place' : 'card';
      return [
        section(title, summary(found, query.within), download('planning', { percent: null })),
        plots(found, unit, query.within),
        section(
          `How many ${unit}s would have been enough?`,
          answer({ ...query, percent }, unit),
          download('planning/replay')
        )
      ];
    }
  });
}

/** @typedef {Got<'planning'>} Planning */

/**
 * @param {Planning} found
 * @param {string} within
 */
function summary({ steps }, within) {
  /** @param {FieldOf<Item<Planning['steps']>, number>} key */
  const sum = key => number(steps.reduce((total, each) => total + each[key], 0));
  return figures(
    ['Starts and attaches', sum('requests'), `${sum('waited')} had to wait`],
    ['Long waits', sum('long_waits'), `${duration(Number(within))} or more, or given up`],
    ['Given up', sum('gave_up'), 'or still waiting'],
    ['Lapsed turns', sum('lapsed_turns')],
    steps.some(each => each.spilled) && ['Sent on', sum('spilled'), 'to another of their pools']
  );
}

/**
 * @param {Planning} found
 * @param {string} unit
 * @param {string} within
 */
function plots({ steps, by }, unit, within) {
  const rows = steps.map(each => ({ ...each, longest_wait: each.longest_wait_s / 60 }));
  /** @param {number} value */
  const write = value => number(value, 2);
  return h(
    'div.frac-columns',
    section(
      `Demand against ${unit}s`,
      timePlot(
        rows,
        [[`${unit === 'card' ? 'Cards' : 'Places'} wanted at the peak`, 'demand']],
        write,
        {
          by,
          peaks: true,
          line: ['Held', 'cards']
        }
      )
    ),
    section(
      'Waits',
      timePlot(
        rows,
        [
          ['All', 'waited'],
          [`${duration(Number(within))} or more, or given up`, 'long_waits']
        ],
        write,
        { by, whole: true }
      )
    ),
    section(
      'The longest wait',
      timePlot(rows, [['Minutes', 'longest_wait']], write, { by, peaks: true })
    ),
    section('Lapsed turns', timePlot(rows, [['Turns', 'lapsed_turns']], write, { by, whole: true }))
  );
}

/**
 * It is filled in when the replay ends, which stops being asked about once it is off the page.
 * @param {FormValues} query
 * @param {string} unit
 */
function answer(query, unit) {
  const place = h(
    'div',
    { role: 'status' },
    empty('Replaying these days. A large term takes minutes.')
  );
  const ask = async () => {
    try {
      const { result } = await get('planning/replay', query);
      if (result) fill(place, verdict(result, query, unit));
      else if (place.isConnected) void ask();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      error.message = error.message.replace(/^percent: /, 'Percent of waits: ');
      fill(place, problem(error));
    }
  };
  void ask();
  return place;
}

/**
 * @param {NonNullable<Got<'planning/replay'>['result']>} result
 * @param {FormValues} query
 * @param {string} unit
 */
function verdict(result, { percent, within }, unit) {
  if (!result.cards) return empty('There is no request on these days to replay.');
  /** @param {number} value */
  const share = value => `${number(value, 1)}%`;
  const limit = duration(Number(within));
  /** @type {Columns<Item<typeof result.trials>>} */
  const columns = [
    {
      title: unit === 'card' ? 'Cards' : 'Places',
      cell: each => [number(each.cards), ' ', each.enough && badge('Enough', 'primary')]
    },
    numberColumn(`Under ${limit}`, 'short_percent', share),
    numberColumn('Longest wait', 'longest_wait_s', seconds => (seconds ? duration(seconds) : '–')),
    numberColumn('Lab seats with no place', 'seats_short', number),
    numberColumn('Slices cut short', 'stopped', number)
  ];
  return [
    h(
      'p',
      h('strong', count(result.cards, unit)),
      ` would have kept ${percent}% of waits under ${limit}`,
      result.seats ? ', and given every lab its seats. ' : '. ',
      `With up to ${count(result.cards_held, unit)}, ${share(result.short_percent)} really were.`
    ),
    table('Replays', columns, result.trials),
    result.too_large > 0 &&
      note(`Left out as too large for today's ${unit}s: ${count(result.too_large, 'request')}.`),
    result.spilled > 0 &&
      note(
        `The replay also asks this pool for the ${count(result.spilled, 'request')} that another pool served.`
      ),
    note(LIMITS)
  ];
}
