// For admins: everyone on whom anything is held, and merging, exporting and erasing them.

import { escaped, get, Refusal, send } from '../api.js';
import { h } from '../dom.js';
import { ask, field, form } from '../forms.js';
import { badge, button, figures, go, heading, link } from '../parts.js';
import { note, notice, say, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { capital, count, credits } from '../words.js';

/** @typedef {Got<'people/{}'>} Person */

const MOST_SHOWN = 200;
/** @type {Record<Person['state'], [string, Tone]>} */
const STATES = {
  active: ['In the hub', 'primary'],
  no_account: ['Not yet logged in', 'secondary'],
  deleted: ['Deleted in the hub', 'warning'],
  erased: ['Erased', 'secondary']
};

/** @param {string} name */
const routeOf = name => /** @type {const} */ (`people/${escaped(name)}`);

/** @param {string[]} warnings */
const warn = warnings => warnings.map(text => notice('warning', text));

/**
 * @param {Me} me
 * @param {string[]} address
 */
export default function people(me, [name]) {
  return name ? onePerson(name) : everyone();
}

async function everyone() {
  const search = new URLSearchParams(location.search).get('search') ?? '';
  const found = await get('people', { search, limit: MOST_SHOWN });
  /** @type {Columns<Person>} */
  const columns = [
    { title: 'Login', cell: x => link(routeOf(x.name), x.name) },
    { title: 'Account', cell: x => badge(...STATES[x.state]) },
    { title: 'Former logins', cell: x => x.former_logins.join(', ') },
    { title: 'Courses', cell: x => x.courses.flatMap(c => (c.role ? c.course : [])).join(', ') }
  ];
  const box = field('Login, or a part of it', 'search', { value: search });
  const find = form(box, 'Find', values => {
    location.search = String(new URLSearchParams({ search: values.search }));
  });
  return [
    heading('People', 'Everyone on whom anything is held. Rename and delete users in the hub.'),
    h('div.frac-narrow', find),
    section(found.length < MOST_SHOWN ? `${found.length} found` : `The first ${MOST_SHOWN}`, [
      table('People', columns, found, { key: x => x.name, none: 'Nobody has such a login.' })
    ])
  ];
}

/**
 * @param {string} label
 * @param {Person['courses']} courses
 */
function courseTable(label, courses) {
  /** @type {Columns<Person['courses'][number]>} */
  const columns = [
    { title: 'Course', cell: x => link(`courses/${escaped(x.course)}/students`, x.name) },
    { title: 'Role', cell: x => capital(x.role ?? 'dropped') },
    { title: 'Sections', cell: x => x.sections.join(', ') },
    numberColumn('Spent', 'spent', credits)
  ];
  return table(label, columns, courses, { key: x => x.course, none: 'None.' });
}

/** @param {string} name */
async function onePerson(name) {
  const person = await get(routeOf(name));
  const actions = person.state !== 'erased' && [
    button('Merge into another login', () => askForTarget(person.name)),
    button('Export', () => askToExport(person.name)),
    button('Erase', () => askToErase(person.name), 'outline-danger')
  ];
  return [
    heading(person.name, link('people', 'All people'), actions),
    figures(
      ['Account', STATES[person.state][0]],
      person.former_logins.length > 0 && ['Former logins', person.former_logins.join(', ')]
    ),
    section('Courses', courseTable('Courses', person.courses))
  ];
}

/** @param {string} name */
function askForTarget(name) {
  const help = `It takes over the courses, history and credits of ${name}.`;
  const box = field('The login that stays', 'into', { required: true, help });
  ask(`Merge ${name}`, box, 'Preview', async ({ into }) => {
    const preview = await get(`${routeOf(name)}/merge`, { into });
    setTimeout(() => askToMerge(preview)); // Once this dialog has closed.
  });
}

/** @param {Got<'people/{}/merge'>} preview */
function askToMerge({ source, target, courses, warnings, version }) {
  const content = [
    h('p', `${source.name} goes, and ${target.name} has the following. This cannot be undone.`),
    courseTable('After the merge', courses),
    note('What both have spent counts against one quota.'),
    warn(warnings)
  ];
  const merge = async () => {
    await send('POST', `${routeOf(source.name)}/merge`, { into: target.name }, {}, version);
    go(routeOf(target.name), `${source.name} was merged into ${target.name}.`);
  };
  ask(`Merge ${source.name} into ${target.name}`, content, 'Merge', merge, 'danger');
}

/** @param {string} name */
function askToExport(name) {
  const text = 'A JSON file of their courses, servers, charges, and what staff noted about them.';
  ask(`Export ${name}`, h('p', text), 'Download', async () => {
    const json = JSON.stringify(await get(`${routeOf(name)}/export`), null, 2);
    const href = URL.createObjectURL(new Blob([json], { type: 'application/json' }));
    h('a', { href, download: `${name}.json` }).click();
  });
}

/** @param {string} name */
async function askToErase(name) {
  let preview;
  try {
    preview = await get(`${routeOf(name)}/erase`);
  } catch (error) {
    say(`Not done. ${/** @type {Error} */ (error).message}`);
    return;
  }
  const { becomes, mentions, warnings, version } = preview;
  const content = [
    h(
      'p',
      `They leave their courses, and what they spent stays in the totals as “${becomes}”. `,
      'Notes on their grants and stops are removed',
      mentions ? `, and their login leaves ${count(mentions, 'text')}. ` : '. ',
      'This cannot be undone.'
    ),
    warn(warnings),
    field('Type their login to confirm', 'login', { required: true })
  ];
  /** @param {FormValues} values */
  const erase = async ({ login }) => {
    if (login !== name) throw new Refusal(`login: it is not ${name}.`);
    await send('POST', `${routeOf(name)}/erase`, undefined, {}, version);
    go('people', `They were erased, and are now “${becomes}”.`);
  };
  ask(`Erase ${name}`, content, 'Erase', erase, 'danger');
}
