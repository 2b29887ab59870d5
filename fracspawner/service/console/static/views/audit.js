// Who changed what: in one course or, for an admin, everywhere.

import { get } from '../api.js';
import { fill, h } from '../dom.js';
import { atOnce, beside, field, form } from '../forms.js';
import { button, heading, muted, note } from '../parts.js';
import { table } from '../table.js';
import { capital, when } from '../words.js';
import { more } from './leases.js';

/** @typedef {Item<Got<'audit'>>} Change */

const PAGE = 100;
const SOURCES = { staff: '', settings: 'The settings', launch: 'By a launch', hub: 'The hub' };
const LONG = 80;

/** @param {Me} me */
export default async function audit(me) {
  return [heading('Changes'), await changes(me)];
}

/**
 * @param {Me} me
 * @param {Course} course
 */
export const inCourse = (me, course) => changes(me, course);

/** @param {string} key */
const inWords = key => capital(key.replace(/[._]/g, ' '));

/**
 * @param {unknown} value
 * @returns {string}
 */
function written(value) {
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (typeof value === 'string' || typeof value === 'number') return String(value) || 'none';
  if (Array.isArray(value)) {
    return value.map(written).join(typeof value[0] === 'object' ? '; ' : ', ') || 'none';
  }
  const parts = Object.entries(value ?? {}).map(([key, each]) => `${key} ${written(each)}`);
  return parts.join(', ') || 'none';
}

/** @param {Change} change */
function differences({ before, after }) {
  return Object.keys({ ...before, ...after }).map(key => {
    const values = [before, after].flatMap(side => (side ? written(side[key]) : []));
    if (values.join().length < LONG) {
      return h('div', muted(`${inWords(key)}: `), values.join(' → '));
    }
    const sides = values.map((text, n) => h('p', n > 0 && '→ ', text));
    return h('details', h('summary', inWords(key)), sides);
  });
}

/**
 * @param {Me} me
 * @param {Course} [course]
 */
async function changes(me, course) {
  /** @type {Columns<Change>} */
  const columns = [
    { title: 'When', cell: change => when(change.at, course?.zone) },
    {
      title: 'Who',
      cell: ({ by, source }) =>
        by ? [by, source === 'launch' && more(SOURCES.launch)] : SOURCES[source]
    },
    !course && me.admin && { title: 'Course', cell: change => change.course },
    {
      title: 'What',
      cell: ({ action, subject, user }) => [
        inWords(action),
        more([subject, user].filter(Boolean).join(' · '))
      ]
    },
    { title: 'From and to', cell: differences }
  ];
  const list = h('div');
  /**
   * @param {Query} filter
   * @param {Change[]} [newer] What is shown already.
   */
  async function show(filter, newer = []) {
    const query = { ...filter, limit: PAGE, before: newer.at(-1)?.id };
    const page = await (course ? get(`${course.route}/audit`, query) : get('audit', query));
    const rows = [...newer, ...page];
    const older = atOnce(() => show(filter, rows).then(() => 'Older changes were added.'));
    fill(
      list,
      table('Changes', columns, rows, { key: x => x.id, step: Infinity, none: 'There are none.' }),
      page.length === PAGE && button('Show older', older)
    );
  }
  await show({});
  const fields = beside(
    field('By or about', 'user', { placeholder: 'A login' }),
    field('Kind', 'action', {
      placeholder: 'Any',
      suggest: ['course', 'member', 'team', 'lab', 'seat', 'server', 'card', 'fund', 'person']
    })
  );
  return [
    note('Every change by staff, the settings or a launch, newest first. Nobody can edit it.'),
    h('div.frac-narrow', form(fields, 'Show', show, { look: 'outline-contrast' })),
    list
  ];
}
