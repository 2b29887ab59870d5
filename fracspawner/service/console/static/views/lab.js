// The live page of one lab.

import { escaped, get, pageUrl, send } from '../api.js';
import { h } from '../dom.js';
import { ask, atOnce, beside, check, field } from '../forms.js';
import { action, badge, button, figures, gauge, live, note, notice, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { capital, clock, count, credits, duration, number, percent, size } from '../words.js';
import { span, wallTime } from '../words.js';
import { labRoute, labState, labTitle, labTraits } from './labs.js';
import { askToRefund, askToStop, more, studentLink } from './leases.js';

/**
 * Those that need attention come first.
 * @type {Record<string, [string, Tone]>}
 */
const SEATS = {
  failed: ['Failed', 'danger'],
  waiting: ['Waiting', 'warning'],
  restarting: ['Restarting', 'warning'],
  starting: ['Starting', 'warning'],
  stopped: ['Stopped', 'secondary'],
  absent: ['Not logged in yet', 'secondary'],
  other_lab: ['In another lab', 'secondary'],
  own_slice: ['In their own slice', 'primary'],
  ready: ['Ready', 'primary'],
  booked: ['Booked', 'secondary'],
  ended: ['Ended', 'secondary']
};

/** @type {Record<string, Tone>} */
const LEVELS = { steady: 'secondary', noticeable: 'warning', noisy: 'danger' };

/**
 * @param {Me} me
 * @param {Course} course
 * @param {string[]} address
 */
export default function labPage(me, course, [id]) {
  return live(async () => {
    const now = await get(`${course.route}/labs/${escaped(id)}/seats`);
    const { lab, counts } = now;
    const about = [span(lab.start, lab.end, lab.time_zone), me.profileName(lab.profile)];
    const retryAll = counts.failed > 0 && button('Retry all that failed', retry(lab, null));
    return [
      section(
        labTitle(lab),
        [
          note(
            labState(lab),
            ' ',
            [...about, ...labTraits(lab), lab.notebook].filter(Boolean).join(' · ')
          ),
          h('div', lab.shortfall && notice('danger', lab.shortfall)),
          totals(now)
        ],
        controls(lab)
      ),
      section(now.simulated ? 'Seats, on simulated cards' : 'Seats', seats(now), retryAll)
    ];
  }, 3);
}

/** @param {Lab} lab */
const isOver = lab => ['ended', 'cancelled'].includes(lab.state);

/** @param {LiveLab} live */
function totals({ now, lab, counts }) {
  /** @param {...string} states */
  const of = (...states) => states.reduce((sum, state) => sum + (counts[state] ?? 0), 0);
  /** @param {string} time */
  const until = time => duration((Date.parse(time) - Date.parse(now)) / 1000);
  const all = of(...Object.keys(SEATS));
  const [ready, starting] = [of('ready', 'own_slice'), of('waiting', 'restarting', 'starting')];
  const bar = gauge([ready / all], [starting / all, 'warning'], [of('failed') / all, 'danger']);
  const warm = `Warm-up begins at ${clock(lab.warm_up, lab.time_zone)}`;
  const isOn = ['warming', 'running'].includes(lab.state);
  return figures(
    lab.state === 'scheduled' && ['Starts in', until(lab.start), warm],
    lab.state === 'warming' && ['Starts in', until(lab.start)],
    lab.state === 'running' && ['Ends in', until(lab.end), `at ${clock(lab.end, lab.time_zone)}`],
    isOn ? ['Ready', `${number(ready)} of ${number(all)}`, bar] : ['Seats', number(lab.seats)],
    isOn && ['Starting', number(starting)],
    isOn && ['Failed', number(of('failed'))],
    ['Credits', credits(lab.cost), lab.booked > 0 && `${credits(lab.charged)} charged so far`]
  );
}

/** @param {Lab} lab */
function controls(lab) {
  const edit = h('a.btn.btn-outline-contrast', { href: pageUrl(`${labRoute(lab)}/edit`) }, 'Edit');
  const begun = lab.state === 'running';
  const lingers = lab.state === 'ended' && lab.windows.some(x => Date.parse(x.end) > Date.now());
  return [
    !isOver(lab) && [edit, button('Extend', () => askToExtend(lab))],
    (begun || lingers) && button('End now', () => askToEnd(lab), 'danger'),
    !begun && !isOver(lab) && button('Cancel the lab', () => askToCancel(lab), 'danger')
  ];
}

/** @param {Lab} lab */
function askToExtend(lab) {
  const help = `It now ends at ${clock(lab.end, lab.time_zone)}. The extra time is charged.`;
  const input = { type: 'number', min: 1, value: 15, required: true, help };
  ask('Extend the lab', field('More minutes', 'minutes', input), 'Extend', async values => {
    const body = { minutes: Number(values.minutes) };
    const { end } = await send('POST', `${labRoute(lab)}/extend`, body);
    return `The lab now ends at ${clock(end, lab.time_zone)}.`;
  });
}

/** @param {Lab} lab */
function askToEnd(lab) {
  const content = [
    h(
      'p',
      'Every server that the lab started stops now. Seats are charged only for the time so far.'
    ),
    lab.windows.length > 0 &&
      check('Let students with a window of their own go on', 'keep_windows', { checked: true })
  ];
  /** @param {FormValues} values */
  const end = async values => {
    await send('POST', `${labRoute(lab)}/end`, values);
    return 'The lab has ended.';
  };
  ask('End the lab now', content, 'End the lab', end, 'danger');
}

/** @param {Lab} lab */
function askToCancel(lab) {
  const content = [
    h('p', `${count(lab.seats, 'seat')} and the credits booked for them are given back.`),
    lab.series !== null && check('Cancel the later dates of this weekly lab too', 'following')
  ];
  /** @param {FormValues} values */
  const cancel = async values => {
    await send('DELETE', labRoute(lab), undefined, values);
    return values.following ? 'The labs were cancelled.' : 'The lab was cancelled.';
  };
  ask(`Cancel ${labTitle(lab)}`, content, 'Cancel the lab', cancel, 'danger');
}

/**
 * @param {Lab} lab
 * @param {Seat} seat
 */
function askForWindow(lab, seat) {
  const route = /** @type {const} */ (`${labRoute(lab)}/windows/${escaped(seat.user)}`);
  const minutes = Math.round((Date.parse(seat.end) - Date.parse(seat.start)) / 60_000);
  const moved = Date.parse(seat.start) !== Date.parse(lab.start);
  const content = [
    beside(
      field(`Start, in ${lab.time_zone}`, 'start', {
        type: 'datetime-local',
        value: moved && wallTime(seat.start, lab.time_zone),
        help: "Leave it empty for the lab's."
      }),
      field('Minutes', 'minutes', { type: 'number', min: 30, value: minutes, required: true })
    ),
    seat.own_window && check("Put them back on the class's time", 'back')
  ];
  ask(`A window for ${seat.user}`, content, 'Save', async ({ start, minutes, back }) => {
    if (back) await send('DELETE', route);
    else await send('PUT', route, { start: start || null, minutes: Number(minutes) });
    return `${seat.user} has ${back ? "the class's time again" : 'a window of their own'}.`;
  });
}

/**
 * @param {Lab} lab
 * @param {string[] | null} users
 */
const retry = (lab, users) =>
  atOnce(async () => {
    await send('POST', `${labRoute(lab)}/retry`, { users });
    return `Starting ${users ? `${users[0]}'s server` : 'them'} again.`;
  });

/** @param {Seat} seat */
function memory({ vram_used_mib: used, vram_mib: whole }) {
  if (!whole) return '–';
  if (used === null) return `– of ${size(whole)}`;
  return [
    `${size(used)} of ${size(whole)}`,
    gauge([used / whole, used > 0.9 * whole ? 'warning' : 'primary'])
  ];
}

/** @param {Seat} seat */
function meter({ meter }) {
  if (!meter || !(meter.level in LEVELS)) return '–';
  const slowed = (meter.slowdown_percent ?? 0) >= 1 && `${percent(meter.slowdown_percent)} slower`;
  return [badge(capital(meter.level), LEVELS[meter.level]), more(slowed)];
}

/** @param {LiveLab} live */
function seats({ lab, seats }) {
  const order = Object.keys(SEATS);
  /** @param {Seat} seat */
  const own = seat => seat.own_window && span(seat.start, seat.end, lab.time_zone);
  /** @param {Seat} seat */
  const errors = ({ refusals }) => (refusals ? badge(number(refusals), 'danger') : '0');
  /** @param {Seat} seat */
  const actions = ({ user, lease, ...seat }) => [
    seat.can_retry && action('Retry', user, retry(lab, [user])),
    lease &&
      ['ready', 'own_slice'].includes(seat.state) &&
      action('Stop', user, () => askToStop(lab.course, lease, user)),
    lease &&
      seat.state === 'ended' &&
      seat.charged > 0 &&
      action('Refund', user, () => askToRefund(lab.course, lease, `${user}'s seat`)),
    lab.state !== 'cancelled' &&
      action('Window', user, () => askForWindow(lab, { user, lease, ...seat }))
  ];
  const measured = seats.some(seat => seat.lease && seat.state !== 'ended');
  /** @type {Columns<Seat>} */
  const measures = [
    { title: 'VRAM', numeric: true, sort: seat => seat.vram_used_mib, cell: memory },
    numberColumn('GPU use', 'gpu_percent', percent),
    { title: 'Out of memory', numeric: true, sort: seat => seat.refusals, cell: errors },
    {
      title: 'Meter',
      sort: seat => Object.keys(LEVELS).indexOf(seat.meter?.level ?? 'unknown'),
      cell: meter
    }
  ];
  /** @type {Columns<Seat>} */
  const columns = [
    {
      title: 'Student',
      sort: seat => seat.user,
      cell: seat => [lab.hub_wide ? seat.user : studentLink(lab.course, seat.user), more(own(seat))]
    },
    {
      title: 'Seat',
      sort: seat => `${order.indexOf(seat.state)} ${seat.user}`,
      cell: seat => [badge(...SEATS[seat.state]), more(seat.reason)]
    },
    ...(measured ? measures : []),
    numberColumn('Credits', 'charged', credits),
    { title: '', cell: actions }
  ];
  /** @param {Seat} seat */
  const key = seat => seat.user;
  return table('Seats', columns, seats, { key, search: key, order: 'Seat', none: 'It has none.' });
}
