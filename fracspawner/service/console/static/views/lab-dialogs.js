// What staff are asked before a lab, or one student's time in it, is changed.

import { escaped, send } from '../api.js';
import { h } from '../dom.js';
import { ask, beside, check, field, group } from '../forms.js';
import { clock, count, span, wallTime, when } from '../words.js';
import { labRoute, labTitle, windowsLeft } from './labs.js';

const MOST_NAMED = 5;

/** @param {Lab} lab */
export function askToExtend(lab) {
  const help = `It now ends at ${clock(lab.end, lab.time_zone)}. The extra time is charged.`;
  const input = { type: 'number', min: 1, value: 15, required: true, help };
  ask('Extend the lab', field('More minutes', 'minutes', input), 'Extend', async values => {
    const body = { minutes: Number(values.minutes) };
    const { end } = await send('POST', `${labRoute(lab)}/extend`, body, undefined, lab.version);
    return `The lab now ends at ${clock(end, lab.time_zone)}.`;
  });
}

/**
 * @param {Lab} lab
 * @param {Lab['windows']} windows
 */
function whose(lab, windows) {
  const named = windows.slice(0, MOST_NAMED);
  const texts = named.map(({ user, start, end }) => `${user} (${span(start, end, lab.time_zone)})`);
  return texts.join(', ') + (windows.length > MOST_NAMED ? ' and others' : '');
}

/**
 * @param {Lab} lab
 * @param {string} now
 */
export function askToEnd(lab, now) {
  const left = windowsLeft(lab, now);
  const later = left.filter(each => Date.parse(each.start) > Date.parse(now));
  const underWay = left.filter(each => !later.includes(each));
  const classIsOn = lab.state === 'running';
  const onlyLater = !classIsOn && !underWay.length;
  const charge = 'Seats are charged only for the time so far.';
  let text = `The class's servers stop now. ${charge}`;
  if (!classIsOn) {
    const rest = onlyLater
      ? `This takes away the time that is still to come for ${whose(lab, later)}.`
      : `This stops ${whose(lab, underWay)}. ${charge}`;
    text = `The class's time is over. ${rest}`;
  }
  /** @type {(label: string, name: string, windows: Lab['windows']) => Child} */
  const spare = (label, name, windows) =>
    windows.length > 0 && check(label, name, { checked: true, help: whose(lab, windows) });
  const content = [
    h('p', text),
    classIsOn && spare('Let students with a window of their own go on', 'keep_windows', underWay),
    !onlyLater && spare('Keep the windows that have not begun', 'keep_later', later)
  ];
  /** @param {FormValues} values */
  const end = async ({ keep_windows = false, keep_later = false }) => {
    const body = { keep_windows, cancel_later_windows: !keep_later };
    await send('POST', `${labRoute(lab)}/end`, body, undefined, lab.version);
    const kept = (keep_windows ? underWay.length : 0) + (keep_later ? later.length : 0);
    return `The lab has ended${kept ? `, except for ${count(kept, 'student')} with a window of their own` : ''}.`;
  };
  ask('End the lab now', content, 'End the lab', end, 'danger');
}

/** @param {Lab} lab */
export function askToCancel(lab) {
  const content = [
    h('p', `${count(lab.seats, 'seat')} and the credits booked for them are given back.`),
    lab.series !== null && check('Cancel the later dates of this weekly lab too', 'following')
  ];
  /** @param {FormValues} values */
  const cancel = async values => {
    await send('DELETE', labRoute(lab), undefined, values, lab.version);
    return values.following ? 'The labs were cancelled.' : 'The lab was cancelled.';
  };
  ask(`Cancel ${labTitle(lab)}`, content, 'Cancel the lab', cancel, 'danger');
}

/**
 * @param {Lab} lab
 * @param {Pick<Seat, 'user' | 'start' | 'end' | 'own_window' | 'extra_minutes' | 'version'>} seat
 */
export function askForWindow(lab, seat) {
  const { user, version } = seat;
  const zone = lab.time_zone;
  const route = /** @type {const} */ (`${labRoute(lab)}/windows/${escaped(user)}`);
  const isOther = seat.own_window || lab.state === 'ended';
  const chosen = isOther && !seat.extra_minutes ? 'other' : 'extra';
  const length = { type: 'number', required: true };
  /** @type {Record<string, HTMLFieldSetElement>} */
  const parts = {
    extra: h(
      'fieldset',
      field('Extra minutes', 'extra_minutes', {
        ...length,
        min: 1,
        value: seat.extra_minutes ?? 30,
        help: `After the class's end, which is at ${clock(lab.end, zone)}. They stay extra if the lab is moved, or made longer or shorter.`
      })
    ),
    other: h(
      'fieldset',
      beside(
        field(`Start, in ${zone}`, 'start', {
          type: 'datetime-local',
          required: true,
          value: wallTime(seat.start, zone)
        }),
        field('Minutes in all', 'minutes', {
          ...length,
          min: 30,
          value: Math.max(30, Math.round((Date.parse(seat.end) - Date.parse(seat.start)) / 60_000)),
          help: 'From that start. Count any extra time in.'
        })
      )
    )
  };
  /** @param {string} kind */
  const show = kind => {
    for (const [each, part] of Object.entries(parts)) part.hidden = part.disabled = each !== kind;
  };
  /** @type {(label: string, value: string) => Child} */
  const option = (label, value) =>
    check(label, 'kind', {
      type: 'radio',
      value,
      checked: value === chosen,
      onchange: () => show(value)
    });
  show(chosen);
  const content = [
    h('p', `The class has ${span(lab.start, lab.end, zone)}.`),
    group(
      'They get',
      option('Extra time', 'extra'),
      option('Another time', 'other'),
      seat.own_window && option("The class's time again", 'back')
    ),
    Object.values(parts)
  ];
  ask(`A window for ${user}`, content, 'Save', async ({ kind, start, minutes, extra_minutes }) => {
    if (kind === 'back') {
      await send('DELETE', route, undefined, undefined, version);
      return `${user} has the class's time again.`;
    }
    const body =
      kind === 'extra'
        ? { extra_minutes: Number(extra_minutes) }
        : { start, minutes: Number(minutes) };
    const { windows } = await send('PUT', route, body, undefined, version);
    const own = windows.find(each => each.user === user);
    return `${user} has a window of their own${own ? `, until ${when(own.end, zone)}` : ''}.`;
  });
}
