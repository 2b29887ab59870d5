// For an admin: the learning platform's courses, and which of ours each is linked to.

import { escaped, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { amountField, ask, select } from '../forms.js';
import { action, badge, link, muted, note, section } from '../parts.js';
import { table } from '../table.js';
import { saveTerms } from '../terms.js';
import { more } from './leases.js';

/** @typedef {Item<Got<'platform-courses'>>} PlatformCourse */

const ABOUT = 'Whoever opens the hub from one of these joins the course that it is linked to.';

/**
 * Nothing, until someone has launched from the platform.
 * @param {CourseSummary[]} courses
 */
export async function platformCourses(courses) {
  const rows = await getAll('platform-courses');
  if (!rows.length) return null;
  /** @param {PlatformCourse} row */
  const linked = row => courses.find(course => course.id === row.course);
  /** @type {Columns<PlatformCourse>} */
  const columns = [
    {
      title: "Platform's course",
      sort: row => row.title,
      cell: row => [row.title, more(`LTI ${row.lti_version} · ${row.platform} · ${row.context}`)]
    },
    {
      title: 'Linked to',
      sort: row => row.course ?? '',
      cell: row => [
        row.course ? link(`courses/${escaped(row.course)}`, row.course) : muted('No course'),
        row.archived && [' ', badge('Archived: enrols nobody', 'warning')],
        row.awaits_budget && [' ', badge('Awaits a budget', 'warning')]
      ]
    },
    { title: '', cell: row => actions(row, linked(row), courses) }
  ];
  const listed = table('Learning platform', columns, rows, {
    key: row => String(row.id),
    step: 20,
    search: row => `${row.title} ${row.context} ${row.course ?? ''}`
  });
  return section('Learning platform', [note(ABOUT), listed]);
}

/**
 * @param {PlatformCourse} row
 * @param {CourseSummary | undefined} course
 * @param {CourseSummary[]} courses
 */
const actions = (row, course, courses) => [
  row.awaits_budget && course && action('Give a budget', row.title, () => askForBudget(course)),
  action('Link', row.title, () => askToLink(row, courses)),
  row.course && action('Unlink', row.title, () => askToUnlink(row))
];

/** @param {CourseSummary} course */
function askForBudget(course) {
  const help = "In credits. Its fund and department are in the course's settings.";
  const content = amountField('Budget', 'budget', { required: true, help });
  ask(`A budget for ${course.name}`, content, 'Save', async ({ budget }) => {
    const route = /** @type {const} */ (`courses/${escaped(course.id)}`);
    await saveTerms({ ...course, route }, { budget });
    return `The budget of ${course.name} was saved.`;
  });
}

/**
 * @param {PlatformCourse} row
 * @param {CourseSummary[]} courses
 */
function askToLink(row, courses) {
  const others = courses.filter(course => course.id !== row.course);
  const options = [['', 'Choose…'], ...others.map(({ id, name }) => [id, `${name} (${id})`])];
  const content = [
    select('Course', 'course', options, { required: true }),
    note(
      "People join it at their next launch, and the platform's instructors become its instructors.",
      row.course && ` Those who are in ${row.course} stay there too.`
    )
  ];
  ask(`Link ${row.title}`, content, 'Link', async ({ course }) => {
    await send('PUT', `platform-courses/${escaped(row.id)}/link`, { course }, {}, row.version);
    return `${row.title} is linked to ${course}.`;
  });
}

/** @param {PlatformCourse} row */
function askToUnlink(row) {
  const text = `Its launches will enrol nobody. Those who are in ${row.course} stay in it.`;
  const unlink = async () => {
    await send('DELETE', `platform-courses/${escaped(row.id)}/link`, undefined, {}, row.version);
    return `${row.title} is no longer linked.`;
  };
  ask(`Unlink ${row.title}`, h('p', text), 'Unlink', unlink, 'danger');
}
