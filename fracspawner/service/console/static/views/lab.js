// The live page of one lab.

import { escaped, get, pageUrl, send } from '../api.js';
import { h } from '../dom.js';
import { atOnce } from '../forms.js';
import { action, badge, button, figures, gauge, live, note, notice, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { capital, clock, credits, duration, number, percent, size, span } from '../words.js';
import { askForWindow, askToCancel, askToEnd, askToExtend } from './lab-dialogs.js';
import { splitLines } from './lab-estimate.js';
import { labRoute, labState, labTitle, labTraits, windowsLeft } from './labs.js';
import { askToRefund, askToStop, deviceName, more, studentLink } from './leases.js';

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
          totals(now),
          h('div.frac-row.gap-4', !isOver(lab) && splitLines(lab.split))
        ],
        controls(now)
      ),
      section(
        now.simulated ? 'Seats, on simulated cards' : 'Seats',
        seats(now, !course.archived),
        retryAll
      )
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

/** @param {LiveLab} live */
function controls({ lab, now }) {
  const edit = h('a.btn.btn-outline-contrast', { href: pageUrl(`${labRoute(lab)}/edit`) }, 'Edit');
  const begun = lab.state === 'running';
  const lingers = lab.state === 'ended' && windowsLeft(lab, now).length > 0;
  return [
    !isOver(lab) && [edit, button('Extend', () => askToExtend(lab))],
    (begun || lingers) && button('End now', () => askToEnd(lab, now), 'danger'),
    !begun && !isOver(lab) && button('Cancel the lab', () => askToCancel(lab), 'danger')
  ];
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
function memory({ vram_used_mib: used, vram_mib: whole, device }) {
  if (!whole) return device ? 'Not measured' : '–';
  if (used === null) return `– of ${size(whole)}`;
  return [
    `${size(used)} of ${size(whole)}`,
    gauge([used / whole, used > 0.9 * whole ? 'warning' : 'primary'])
  ];
}

/** @param {Seat} seat */
function meter({ meter, device }) {
  if (device && !device.has_meter) return 'Unknown';
  if (!meter || !(meter.level in LEVELS)) return '–';
  const slowed = (meter.slowdown_percent ?? 0) >= 1 && `${percent(meter.slowdown_percent)} slower`;
  return [badge(capital(meter.level), LEVELS[meter.level]), more(slowed)];
}

/**
 * @param {LiveLab} live
 * @param {boolean} changeable
 */
function seats({ lab, seats }, changeable) {
  const order = Object.keys(SEATS);
  /** @param {Seat} seat */
  const own = ({ own_window, start, end, extra_minutes: extra }) =>
    own_window && span(start, end, lab.time_zone) + (extra ? `, with ${extra} min extra` : '');
  /** @param {Seat} seat */
  const errors = ({ refusals }) => (refusals ? badge(number(refusals), 'danger') : '0');
  /** @param {Seat} seat */
  const actions = ({ user, lease, charged_lease: paid, ...seat }) => [
    seat.can_retry && action('Retry', user, retry(lab, [user])),
    lease &&
      ['ready', 'own_slice'].includes(seat.state) &&
      action('Stop', user, () => askToStop(lab.course, lease, user)),
    paid &&
      seat.charged > 0 &&
      action('Refund', user, () => askToRefund(lab.course, paid, `${user}'s seat`, seat.charged)),
    lab.state !== 'cancelled' && action('Window', user, () => askForWindow(lab, { user, ...seat }))
  ];
  const placed = seats.filter(seat => seat.lease && seat.state !== 'ended');
  const measured = placed.some(seat => seat.device?.measured ?? true);
  const namesDevices =
    placed.length > 0 &&
    (lab.split.length > 0 || placed.some(seat => seat.device?.measured === false));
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
    namesDevices && {
      title: 'Device',
      sort: seat => seat.pool,
      cell: seat => [deviceName(seat.device) ?? '–', more(seat.pool)]
    },
    ...(measured ? measures : []),
    numberColumn('Credits', 'charged', credits),
    changeable && { title: '', cell: actions }
  ];
  /** @param {Seat} seat */
  const key = seat => seat.user;
  return table('Seats', columns, seats, { key, search: key, order: 'Seat', none: 'It has none.' });
}
