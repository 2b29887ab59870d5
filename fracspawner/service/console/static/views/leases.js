// Lists of servers, and what staff can do about one.

import { escaped, send } from '../api.js';
import { h } from '../dom.js';
import { ask, atOnce, check, field } from '../forms.js';
import { action, badge, link } from '../parts.js';
import { table } from '../table.js';
import { capital, count, credits, duration, size, when } from '../words.js';

/** @type {Record<string, string>} */
const ENDINGS = {
  user: 'Stopped',
  idle: 'Stopped when idle',
  credits: 'Out of credits',
  budget: 'Budget or fund ran out',
  max_runtime: 'Ran too long',
  quota_reset: 'Quota was reset',
  lab_start: 'A lab began',
  lab_end: 'The seat ended',
  overrun: 'Over its VRAM',
  card_lost: 'Card was lost',
  start_failed: 'Did not start',
  expired: 'Wait expired',
  staff: 'Stopped by staff'
};
const QUEUED = ['waiting', 'held'];
const EXPLAINED = ['start_failed', 'staff', 'card_lost', 'budget', 'lab_end'];

/**
 * @param {string} course
 * @param {string} name
 */
export const studentLink = (course, name) =>
  link(`courses/${escaped(course)}/students/${escaped(name)}`, name);

/** @param {Child} text */
export const more = text => text && h('span.frac-more', text);

/** @param {Lease['device']} device */
export const deviceName = device =>
  device && (device.count > 1 ? `${device.count} × ${device.name}` : device.name);

/**
 * By the state of an on-demand server's attachment.
 * @type {Record<string, string>}
 */
const WITH_GPU = {
  waiting: 'Waiting for the GPU',
  held: 'Waiting for the GPU',
  running: 'Has the GPU',
  stopping: 'Giving the GPU back'
};

/** @param {Lease} lease */
const waits = lease => lease.state === 'waiting' || lease.attachments?.state === 'waiting';

/** @param {Lease} lease */
function state(lease) {
  if (lease.state !== 'ended') {
    const running = lease.state === 'running';
    const notes = [
      running && lease.attachments && (WITH_GPU[lease.attachments.state ?? ''] ?? 'Holds no slice'),
      lease.absent && 'Away',
      lease.moved_up && 'Moved up'
    ];
    return [
      badge(capital(lease.state), running ? 'primary' : 'secondary'),
      more(notes.filter(Boolean).join(' · '))
    ];
  }
  const reason = lease.end_reason ?? '';
  return [ENDINGS[reason] ?? 'Ended', EXPLAINED.includes(reason) && more(lease.end_message)];
}

/** @param {Lease} lease */
const seconds = ({ ready, stopped }) =>
  ready ? ((stopped ? Date.parse(stopped) : Date.now()) - Date.parse(ready)) / 1000 : null;

/** @param {Lease} lease */
const cost = lease => lease.charged + (lease.seat_charged ?? 0) + (lease.attachments?.charged ?? 0);

/** @param {Lease} lease */
function aboutSeat({ seat_charged: charged, seat_from_course: fromCourse }) {
  if (charged === null) return null;
  if (!charged) return 'On a lab seat';
  if (!fromCourse) return 'For the lab seat';
  return `For the lab seat. The course paid ${fromCourse < charged ? credits(fromCourse) : 'it'}`;
}

/** @param {Lease} lease */
function ranFor(lease) {
  if (!lease.ready) return '–';
  const uses = lease.attachments;
  const onGpu = uses?.count
    ? `GPU for ${duration(uses.seconds)} in ${count(uses.count, 'use')}`
    : 'GPU not used';
  return [duration(seconds(lease) ?? 0), uses && more(onGpu)];
}

/** @param {Lease} lease */
function memory({ vram_mib: leased, vram_peak_mib: peak, refusals, device }) {
  if (!leased) return device ? 'Not measured' : '–';
  const text = `${peak === null ? '–' : size(peak)} of ${size(leased)}`;
  return [text, refusals > 0 && more(count(refusals, 'out-of-memory error'))];
}

/**
 * @param {string} label
 * @param {Lease[]} leases
 * @param {object} options
 * @param {Me} options.me
 * @param {string} [options.zone]
 * @param {boolean} [options.people] Adds whose each server is.
 * @param {(id: string) => string} [options.courseName] Adds its course.
 * @param {boolean} [options.staff] Adds what staff can do.
 * @param {string} [options.none]
 */
export function leaseTable(label, leases, { me, zone, people, courseName, staff, none }) {
  /** @param {Lease} lease */
  const who = ({ course, user }) => (course ? studentLink(course, user) : user);
  /** @type {Columns<Lease>} */
  const columns = [
    people && { title: 'User', sort: lease => lease.user, cell: who },
    { title: 'Started', sort: lease => lease.created, cell: lease => when(lease.created, zone) },
    courseName && {
      title: 'Course',
      minor: true,
      sort: lease => (lease.course ? courseName(lease.course) : '–')
    },
    {
      title: 'Profile',
      sort: lease => me.profileName(lease.profile),
      cell: lease => [me.profileName(lease.profile), more(deviceName(lease.device))]
    },
    { title: 'State', cell: state },
    { title: 'Peak VRAM', numeric: true, minor: true, cell: memory },
    { title: 'Ran for', numeric: true, minor: true, sort: seconds, cell: ranFor },
    {
      title: 'Credits',
      numeric: true,
      sort: cost,
      cell: lease => [
        credits(cost(lease)),
        more(lease.team ? `Team ${lease.team}` : aboutSeat(lease))
      ]
    },
    staff && { title: '', cell: lease => lease.course && actions(me, lease.course, lease, zone) }
  ];
  return table(label, columns, leases, {
    key: lease => lease.id,
    search: people && (lease => lease.user),
    none: none ?? 'No server has run yet.',
    step: 10
  });
}

/**
 * @param {Me} me
 * @param {string} course
 * @param {Lease} lease
 * @param {string} [zone]
 */
function actions(me, course, lease, zone) {
  const about = `${lease.user}, ${when(lease.created, zone)}`;
  const over = ['stopping', 'ended'].includes(lease.state);
  // A lab keeps a seat's place by itself, at the front of the line, and would take it again.
  const keptForSeat = lease.seat_charged !== null && QUEUED.includes(lease.state);
  const moveUp = atOnce(async () => {
    await send('POST', `courses/${escaped(course)}/leases/${escaped(lease.id)}/move-up`);
    return `${lease.user} was moved to the front of the line.`;
  });
  const what = lease.seat_charged === null ? about : `${lease.user}'s lab seat`;
  return [
    waits(lease) && !lease.moved_up && !keptForSeat && action('Move up', about, moveUp),
    !over &&
      !keptForSeat &&
      action('Stop', about, () => askToStop(course, lease.id, lease.user, lease.state)),
    cost(lease) > 0 &&
      !me.archived_courses.some(each => each.id === course) &&
      action('Refund', about, () => askToRefund(course, lease.id, what, cost(lease)))
  ];
}

/**
 * @param {string} course
 * @param {string} leaseId
 * @param {string} user
 */
export function askToStop(course, leaseId, user, state = 'running') {
  const inLine = QUEUED.includes(state);
  const content = [
    field('Reason', 'why', { help: `${user} is shown it. Their files are kept.`, maxlength: 500 }),
    state === 'running' &&
      check('Warn them first, so that they can save their work', 'notice', { checked: true })
  ];
  /** @param {FormValues} values */
  const stop = async values => {
    const body = { ...values, expect: inLine ? 'in_line' : 'server' };
    await send('POST', `courses/${escaped(course)}/leases/${escaped(leaseId)}/stop`, body);
    if (inLine) return `${user} was taken out of the line.`;
    return values.notice ? `${user} is being warned of the stop.` : `${user}'s server is stopping.`;
  };
  if (inLine) ask(`Take ${user} out of the line`, content, 'Take them out', stop, 'danger');
  else ask(`Stop ${user}'s server`, content, 'Stop the server', stop, 'danger');
}

export const reasonField = () =>
  field('Reason', 'why', { required: true, maxlength: 500, help: 'It shows on the statement.' });

/**
 * @param {string} course
 * @param {object} body
 */
export async function refund(course, body) {
  const { total, entries } = await send('POST', `courses/${escaped(course)}/refunds`, body);
  if (!total) return 'There was nothing left to refund.';
  const toCourse = entries.reduce((sum, x) => sum - (x.payer === 'course' ? x.amount : 0), 0);
  const split = toCourse
    ? ` The course had paid ${credits(toCourse)} of them, and has those back.`
    : '';
  return `Refunded ${credits(-total)} credits.${split}`;
}

/**
 * @param {string} course
 * @param {string} lease
 * @param {string} about
 * @param {number} amount
 */
export function askToRefund(course, lease, about, amount) {
  const text = `Give back all that this has cost, ${credits(amount)} credits so far: ${about}.`;
  const content = [h('p', text), reasonField()];
  ask('Refund', content, 'Refund', ({ why }) => refund(course, { lease, why }));
}
