// The courses that the caller is staff of; for an admin, all of them, and the funds.

import { escaped, get, send, sharedOrigin } from '../api.js';
import { h } from '../dom.js';
import { amountField, ask, beside, check, commaList, field } from '../forms.js';
import { action, button, gauge, go, heading, link, live, notice, section } from '../parts.js';
import { saveTerms } from '../terms.js';
import { numberColumn, table } from '../table.js';
import { credits, limit, number, ownZone } from '../words.js';
import { more } from './leases.js';
import { platformCourses } from './platform.js';
import { moneyFields, zoneField } from './settings.js';

const SHARED_ORIGIN =
  "This hub has no subdomain_host, so students' servers share an origin with these pages. A page " +
  'that a student serves can act as any instructor or admin who opens it. Set subdomain_host, or ' +
  "have staff open no link to a student's server.";

const CLOSING =
  'Whoever is in no other course will then get free profiles only. Running servers go on, and its ' +
  'history stays.';

/**
 * @type {Column<{remaining: number | null, spent: number, booked?: number,
 *   fund?: string | null}>}
 */
const left = {
  title: 'Left',
  numeric: true,
  sort: each => each.remaining ?? Infinity,
  cell: ({ remaining, spent, booked = 0, fund }) => [
    limit(remaining),
    remaining !== null && gauge([remaining / (remaining + spent + booked)]),
    more(fund && `In the fund ${fund}`)
  ]
};

/** @param {Me} me */
export default async function courses(me) {
  return [
    heading(me.admin ? 'Courses and funds' : 'Courses'),
    me.admin && sharedOrigin && notice('warning', SHARED_ORIGIN),
    await live(async () => {
      const [all, funds] = await Promise.all([get('courses'), me.admin ? get('funds') : []]);
      const old = await get('courses', { archived: true });
      const archived = h(
        'details',
        h('summary', 'Archived courses'),
        courseTable(old, 'Archived courses')
      );
      if (!me.admin) return [courseTable(all), old.length > 0 && archived];
      const [newCourse, newFund] = [() => askForCourse(funds, all), () => askAboutFund()];
      const automatic = all.length > 1 && all.find(course => course.automatic);
      return [
        h('div', automatic && wayRound(automatic)),
        section(
          'Courses',
          [courseTable(all), old.length > 0 && archived],
          button('New course', newCourse, 'primary')
        ),
        h('div', await platformCourses(all)),
        section('Funds', fundTable(funds), button('New fund', newFund))
      ];
    })
  ];
}

/** @param {CourseSummary} course */
function wayRound(course) {
  const text =
    `${course.name} takes every user of the hub and has no limit, so students can get round ` +
    "their own course's quota and budget.";
  const close = async () => {
    const route = /** @type {const} */ (`courses/${escaped(course.id)}`);
    await saveTerms({ ...course, route }, { everyone: false });
    return `${course.name} no longer takes everyone.`;
  };
  const askToClose = () => ask(`Close ${course.name}`, h('p', CLOSING), 'Close the course', close);
  return notice('warning', h('p', text), button(`Close ${course.name}`, askToClose));
}

/** @param {CourseSummary[]} rows */
function courseTable(rows, label = 'Courses') {
  /** @type {Columns<CourseSummary>} */
  const columns = [
    {
      title: 'Course',
      sort: course => course.name,
      cell: ({ id, name }) => [link(`courses/${escaped(id)}`, name), id !== name && more(id)]
    },
    { title: 'Department', sort: course => course.settings.department },
    numberColumn('Students', 'students', number),
    numberColumn('Spent', 'spent', credits),
    numberColumn('Booked', 'booked', credits),
    left
  ];
  return table(label, columns, rows, {
    key: course => course.id,
    search: course => `${course.id} ${course.name} ${course.settings.department}`,
    order: 'Course'
  });
}

/** @param {Fund[]} funds */
function fundTable(funds) {
  /** @type {Columns<Fund>} */
  const columns = [
    { title: 'Fund', sort: fund => fund.id },
    { title: 'Courses', cell: fund => fund.courses.join(', ') },
    numberColumn('Amount', 'amount', credits),
    numberColumn('Spent', 'spent', credits),
    numberColumn('Booked', 'booked', credits),
    left,
    {
      title: '',
      cell: fund => [
        action('Edit', fund.id, () => askAboutFund(fund)),
        !fund.courses.length && action('Delete', fund.id, () => askToDelete(fund))
      ]
    }
  ];
  const none = 'There are none. A fund limits what several courses spend together.';
  return table('Funds', columns, funds, { key: fund => fund.id, none });
}

/**
 * @param {Fund[]} funds
 * @param {CourseSummary[]} courses
 */
function askForCourse(funds, courses) {
  const automatic = courses.find(course => course.automatic);
  const content = [
    beside(
      field('Key', 'id', { required: true, help: 'Such as dl101. It cannot be changed.' }),
      field('Title', 'name')
    ),
    field('Instructors', 'instructors', { help: 'Logins, with commas between them.' }),
    zoneField(ownZone()),
    moneyFields({}, { funds, courses }),
    automatic &&
      check(`Close the automatic course, ${automatic.name}`, 'close_automatic', {
        checked: true,
        help: `It has no limit, so it is a way round this course's budget. ${CLOSING}`
      })
  ];
  ask('New course', content, 'Create', async values => {
    const given = Object.fromEntries(Object.entries(values).filter(([, value]) => value));
    const body = { ...given, instructors: commaList(values.instructors) };
    const course = await send('POST', 'courses', body);
    go(`courses/${escaped(course.id)}`, `${course.name} was created.`);
  });
}

/** @param {Fund} fund */
function askToDelete({ id, version }) {
  const remove = async () => {
    await send('DELETE', `funds/${escaped(id)}`, undefined, undefined, version);
    return `The fund ${id} was deleted.`;
  };
  ask(`Delete the fund ${id}`, h('p', 'No course draws on it.'), 'Delete', remove, 'danger');
}

/** @param {Fund} [fund] */
function askAboutFund(fund) {
  const content = [
    !fund && field('Key', 'id', { required: true, help: 'A course joins it in its settings.' }),
    amountField('Amount', 'amount', { required: true, value: fund?.amount })
  ];
  ask(fund?.id ?? 'New fund', content, 'Save', async ({ id = fund?.id, amount }) => {
    await send('PUT', `funds/${escaped(id)}`, { amount }, undefined, fund?.version ?? null);
    return `The fund ${id} was saved.`;
  });
}
