// The end of a course's term: copying it to the next, archiving it, or deleting it if unused.

import { escaped, get, Refusal, send } from '../api.js';
import { fill, h } from '../dom.js';
import { ask, beside, check, explain, field, form, valuesOf } from '../forms.js';
import { button, empty, go, note, notice, section } from '../parts.js';
import { table } from '../table.js';
import { count, credits, day, span, when } from '../words.js';
import { more } from './leases.js';

/** @typedef {Got<'courses/{}/archive'>} Closing */
/** @typedef {Answer<'POST', 'courses/{}/copy'>} Copy */

const PAUSE_MS = 250;

/**
 * @param {Me} me
 * @param {Course} course
 */
export default async function endOfTerm(me, course) {
  const closing = await get(`${course.route}/archive`);
  const adminsOnly = note('An admin can do this.');
  return [
    section('Copy to next term', me.admin ? copying(course) : adminsOnly),
    section('Archive', h('div.frac-narrow', archiving(me, course, closing))),
    me.admin && section('Delete', h('div.frac-narrow', deleting(course, closing)))
  ];
}

/**
 * @param {Me} me
 * @param {Course} course
 * @param {Closing} closing
 */
function archiving(me, course, { archived }) {
  if (!archived) {
    return [
      h(
        'p',
        'An archived course starts nothing, cannot be changed, and is no longer shown to its ' +
          'students. Its ledger, usage and record of changes stay. Only an admin can reopen it.'
      ),
      button('Archive the course', () => askToArchive(course), 'danger')
    ];
  }
  const reopen = async () => {
    await send('DELETE', `${course.route}/archive`);
    go(`${course.route}/end-of-term`, `${course.name} is open again.`);
  };
  const text = 'Its students can then start servers again. Labs that were cancelled stay so.';
  const askToReopen = () => ask(`Reopen ${course.name}`, h('p', text), 'Reopen', reopen);
  return [
    h('p', `It was archived on ${when(archived, course.zone)}.`),
    me.admin ? button('Reopen the course', askToReopen) : note('An admin can reopen it.')
  ];
}

/** @param {Course} course */
async function askToArchive(course) {
  const now = await get(`${course.route}/archive`);
  const effects = [
    now.servers > 0 && `${count(now.servers, 'server')} will be given notice, and then stopped.`,
    now.places_in_line > 0 && `${count(now.places_in_line, 'place')} in the line will be given up.`,
    now.labs_to_end > 0 && `${count(now.labs_to_end, 'lab')} will end at once, with no notice.`,
    now.labs_to_cancel > 0 && `${count(now.labs_to_cancel, 'lab')} will be cancelled.`,
    now.booked > 0 && `${credits(now.booked)} booked credits will be freed.`
  ].filter(Boolean);
  const content = [
    effects.length
      ? h(
          'ul',
          effects.map(text => h('li', text))
        )
      : h('p', 'It has no slice running and no lab booked.'),
    h('p', "Students' files are not touched.")
  ];
  const archive = async () => {
    await send('POST', `${course.route}/archive`);
    go(`${course.route}/end-of-term`, `${course.name} was archived.`);
  };
  ask(`Archive ${course.name}`, content, 'Archive', archive, 'danger');
}

/**
 * @param {Course} course
 * @param {Closing} closing
 */
function deleting(course, { why_not_deletable: whyNot }) {
  if (whyNot) return note(whyNot);
  const remove = async () => {
    await send('DELETE', course.route, undefined, undefined, course.version);
    go('courses', `${course.name} was deleted.`);
  };
  const text = 'Its settings, members and booked labs go with it. This cannot be undone.';
  const askToDelete = () => ask(`Delete ${course.name}`, h('p', text), 'Delete', remove, 'danger');
  return [
    h('p', 'It was never used, so it can be deleted.'),
    button('Delete the course', askToDelete, 'danger')
  ];
}

/** @param {Course} course */
function copying(course) {
  const prompt = () => empty('Give a key to see what the copy would have.');
  const picture = h('div', { 'aria-live': 'polite' }, prompt());
  const body = () => {
    const { id, name, weeks, labs } = valuesOf(element);
    return { id, name: name || null, weeks: Number(weeks), labs };
  };
  const content = [
    h('p', 'The copy has the settings, budget, staff and labs, but no students and no spending.'),
    beside(
      field('Key', 'id', { required: true, help: 'It cannot be changed later.' }),
      field('Title', 'name', { value: course.settings.name })
    ),
    field('Weeks later', 'weeks', {
      type: 'number',
      min: 0,
      max: 520,
      value: 52,
      required: true,
      help: 'Every date moves by whole weeks, so weekdays and times of day stay.'
    }),
    check('Copy the labs', 'labs', { checked: true })
  ];
  const element = form(content, 'Make the copy', async () => {
    const made = await send('POST', `${course.route}/copy`, body());
    go(`courses/${escaped(made.id)}`, `${made.name} was made. It has no students yet.`);
  });
  let turn = 0;
  /** @type {number | undefined} */
  let timer;
  async function preview() {
    const mine = turn;
    /** @type {Child} */
    let shown = prompt();
    try {
      if (element.checkValidity()) {
        shown = contents(await send('POST', `${course.route}/copy/preview`, body()));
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
  element.oninput = () => {
    picture.classList.add('frac-stale');
    turn++;
    clearTimeout(timer);
    timer = setTimeout(() => void preview(), PAUSE_MS);
  };
  return h('div.frac-columns', element, picture);
}

/** @param {Copy} copy */
function contents({ instructors, assistants, quota, labs, notes, time_zone: zone }) {
  const last = quota.at(-1);
  /** @type {Columns<Item<Copy['labs']>>} */
  const columns = [
    { title: 'Lab', cell: lab => [lab.title, more(lab.section && `Section ${lab.section}`)] },
    { title: 'Was', cell: lab => when(lab.start_before, zone) },
    {
      title: 'Will be',
      cell: lab =>
        lab.left_out ? ['Left out', more(lab.left_out)] : span(lab.start, lab.end, zone)
    }
  ];
  return [
    notes.map(text => notice('info', text)),
    h(
      'p',
      `Instructors: ${instructors.join(', ') || 'none'}.`,
      ` Assistants: ${assistants.join(', ') || 'none'}.`
    ),
    last &&
      h(
        'p',
        `The quota has ${count(quota.length, 'row')}, and ends on ${day(last.after, 'UTC')} in place of ${day(last.before, 'UTC')}.`
      ),
    table('Labs of the copy', columns, labs, { step: 8, none: 'It has no labs.' })
  ];
}
