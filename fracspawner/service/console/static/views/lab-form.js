// Schedules or edits a lab. What it would cost and need follows what is typed.

import { escaped, get, getAll, pageUrl, Refusal, send } from '../api.js';
import { fill, h } from '../dom.js';
import { beside, check, explain, field, form, group, inputOf, select } from '../forms.js';
import { guard, valuesOf } from '../forms.js';
import { empty, go, notice, section } from '../parts.js';
import { addDays, day, today, wallTime } from '../words.js';
import { estimate } from './lab-estimate.js';
import { labRoute, labTitle } from './labs.js';

/** @type {Record<string, string>} */
const SIZES = { vram: 'VRAM', compute: 'Share of the card, %', cpu: 'Cores', ram: 'RAM' };
const MOST_WEEKS = 53;
const PAUSE_MS = 250;

/** @typedef {{sizes: HTMLElement, skips: HTMLElement}} ChangingParts */

/**
 * @param {Me} me
 * @param {Course} course
 * @param {string[]} address
 */
export default async function labForm(me, course, [id, editing]) {
  const lab = editing ? await get(`${course.route}/labs/${escaped(id)}`) : null;
  const members = (await getAll(`${course.route}/members`)).filter(member => !member.dropped);
  const parts = { sizes: h('div'), skips: h('div') };
  const picture = h('div', { 'aria-live': 'polite' });
  const route = lab ? labRoute(lab) : /** @type {const} */ (`${course.route}/labs`);
  const body = () => {
    const now = request(valuesOf(element));
    if (!lab) return now;
    /** @param {string} key */
    const changed = key => JSON.stringify(now[key]) !== JSON.stringify(before[key]);
    return Object.fromEntries(Object.entries(now).filter(([key]) => changed(key)));
  };

  let saved = false;
  async function save() {
    const answer = lab
      ? await send('PATCH', labRoute(lab), body(), undefined, lab.version)
      : await send('POST', `${course.route}/labs`, body());
    saved = true;
    const made =
      'ids' in answer && answer.ids.length > 1 ? `${answer.ids.length} labs were` : 'The lab was';
    go(`${course.route}/labs/${answer.id}`, `${made} ${lab ? 'changed' : 'scheduled'}.`);
  }

  let turn = 0;
  /** @type {number | undefined} */
  let timer;
  async function preview() {
    const mine = ++turn;
    /** @type {Child} */
    let shown = empty('Fill in the form to see what the lab would cost.');
    try {
      if (element.checkValidity()) {
        shown = estimate(course, await send('POST', `${route}/preview`, body()));
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      shown = notice(
        'warning',
        explain(error, /** @type {Element} */ (element.cloneNode(true))).textContent
      );
    }
    if (mine === turn) fill(picture, shown).classList.remove('frac-stale');
  }

  const back = h('a.btn.btn-outline-contrast', { href: pageUrl(route) }, 'Back');
  const content = fields(me, course, lab, members, parts);
  const element = form(content, lab ? 'Save the changes' : 'Schedule', save, { others: back });
  element.oninput = ({ target }) => {
    adapt(me, element, parts, /** @type {HTMLInputElement} */ (target).name);
    element.querySelector('[role=alert]')?.remove();
    picture.classList.add('frac-stale');
    turn++;
    clearTimeout(timer);
    timer = setTimeout(() => void preview(), PAUSE_MS);
  };
  adapt(me, element, parts, 'profile', lab?.sizes);
  const before = request(valuesOf(element));
  guard(() => !saved && JSON.stringify(request(valuesOf(element))) !== JSON.stringify(before));
  await preview();
  return h(
    'div.frac-columns',
    section(lab ? `Edit ${labTitle(lab)}` : 'Schedule a lab', element),
    h('div.frac-sticky', section('What it takes', picture))
  );
}

/**
 * @param {Me} me
 * @param {Course} course
 * @param {Lab | null} lab
 * @param {Member[]} members
 * @param {ChangingParts} parts
 */
function fields(me, course, lab, members, parts) {
  const allowed = course.settings.profiles;
  const profiles = me.profiles.filter(({ id, restricted, included }) => {
    const offered = allowed ? allowed.includes(id) : !restricted;
    return offered || (included && !restricted) || id === lab?.profile;
  });
  const profile = lab?.profile ?? profiles.find(each => each.has_slice)?.id;
  const sections = new Set([
    ...members.flatMap(x => x.sections),
    ...(lab?.section ? [lab.section] : [])
  ]);
  const audiences = [
    ['', lab?.hub_wide ? 'Every user of the hub' : 'The whole course'],
    ...(lab?.hub_wide ? [] : [...sections].sort().map(name => [`section:${name}`, name]))
  ];
  if (!lab && (me.admin || course.settings.hub_wide_labs)) {
    audiences.push(['hub', 'Every user of the hub, paid by this course']);
  }
  const asked = lab
    ? lab.section && `section:${lab.section}`
    : new URLSearchParams(location.search).get('for');
  const teaching = members.filter(member => member.role !== 'student').map(member => member.name);
  const staff = [...new Set([...teaching, ...(lab?.staff ?? [])])].map(name =>
    check(name === me.name ? 'A seat for me too' : `A seat for ${name}`, 'staff', {
      value: name,
      checked: lab ? lab.staff.includes(name) : name === me.name
    })
  );
  const { zone } = course;
  const start = lab ? wallTime(lab.start, zone) : `${addDays(today(zone), 1)}T10:00`;
  const repeats = [
    ['once', 'Once'],
    ['weekly', 'Every week'],
    ['now', 'Now']
  ];
  const length = { type: 'number', min: 30, max: 360, required: true, value: lab?.minutes ?? 90 };
  return [
    field('Title', 'title', { value: lab?.title, maxlength: 500, placeholder: 'Lab' }),
    beside(
      select('For', 'audience', audiences, { value: asked }),
      select(
        'Profile',
        'profile',
        profiles.map(each => [each.id, each.name]),
        { value: profile }
      )
    ),
    parts.sizes,
    !lab &&
      h(
        'fieldset.frac-beside.mb-0',
        h('legend.visually-hidden', 'When'),
        repeats.map(([value, text]) =>
          check(text, 'repeat', { type: 'radio', value, checked: value === 'once' })
        )
      ),
    beside(
      field(`Start, in ${zone}`, 'start', { type: 'datetime-local', required: true, value: start }),
      field('Minutes', 'minutes', {
        ...length,
        help: `From 30 to 360.${lab?.windows.length ? ' Extra time that students have is added to it.' : ''}`
      })
    ),
    !lab && field('Until', 'weekly_until', { type: 'date', required: true }),
    parts.skips,
    field('Notebook to open', 'notebook', {
      value: lab?.notebook,
      help: 'A path in the starter materials, such as week1/intro.ipynb.'
    }),
    staff,
    check('The course pays', 'course_pays', {
      checked: lab?.course_pays,
      help: "Seats do not count against students' quotas."
    }),
    check('Exam', 'exam', {
      checked: lab?.exam,
      help: 'Everyone is moved onto the same seat, even from a slice of their own. All have one model, and none bursts.'
    }),
    lab?.series && check('Change the later dates of this weekly lab too', 'following')
  ];
}

/**
 * Show the fields that apply, after the one of this name has changed.
 * @param {Me} me
 * @param {HTMLFormElement} element
 * @param {ChangingParts} parts
 * @param {string} changed
 * @param {Record<string, unknown>} [sizes]
 */
function adapt(me, element, parts, changed, sizes = {}) {
  const until = element.elements.namedItem('weekly_until') && inputOf(element, 'weekly_until');
  const values = valuesOf(element);
  /** @type {(input: HTMLInputElement, wanted: boolean) => void} */
  const offer = (input, wanted) => {
    input.disabled = !wanted;
    input.parentElement?.toggleAttribute('hidden', !wanted);
  };
  offer(inputOf(element, 'start'), values.repeat !== 'now');
  if (until) offer(until, values.repeat === 'weekly');
  const first = values.start.slice(0, 10);
  if (until && changed === 'repeat' && first && !until.value) until.value = addDays(first, 7 * 11);
  if (changed === 'profile') {
    const { ranges = {} } = me.profiles.find(each => each.id === values.profile) ?? {};
    const inputs = Object.entries(ranges).map(([key, range]) =>
      field(SIZES[key], key, {
        value: sizes[key],
        placeholder: range.default,
        help: `From ${range.min} to ${range.max}.`
      })
    );
    fill(parts.sizes, beside(inputs));
  }
  if (until && ['repeat', 'start', 'weekly_until'].includes(changed)) {
    const weeks = values.repeat === 'weekly' && Date.parse(first) ? MOST_WEEKS : 0;
    const dates = Array.from({ length: weeks }, (_, week) => addDays(first, 7 * week));
    const boxes = dates
      .filter(date => date <= until.value)
      .map(date =>
        check(day(date, 'UTC'), 'skip', { value: date, checked: values.skip?.includes(date) })
      );
    fill(parts.skips, boxes.length > 0 && group('Dates to skip', h('div.frac-dates', boxes)));
  }
}

/**
 * @param {FormValues} values
 * @returns {Record<string, unknown>}
 */
function request(values) {
  const { audience, repeat, weekly_until, skip, staff = [], ...rest } = values;
  const given = Object.entries(rest).filter(([key, value]) => !(key in SIZES) || value);
  return {
    ...Object.fromEntries(given),
    start: repeat === 'now' ? 'now' : values.start,
    minutes: Number(values.minutes),
    section: audience.startsWith('section:') ? audience.slice('section:'.length) : '',
    staff,
    ...(audience === 'hub' && { hub_wide: true }),
    ...(repeat === 'weekly' && { weekly_until, skip })
  };
}
