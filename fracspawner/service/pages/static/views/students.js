// A course's people, and one person's page in it.

import { get, getAll, path, send } from '../api.js';
import { h } from '../dom.js';
import { ask, commaList, field, select } from '../forms.js';
import { action, button, live, section } from '../parts.js';
import { table } from '../table.js';
import { capital, count, credits } from '../words.js';
import { balanceFigures } from './home.js';
import { leaseTable, studentLink } from './leases.js';
import { askToGrant, statementTable } from './ledger.js';

const ROLES = [
  ['student', 'Student'],
  ['assistant', 'Assistant: runs labs, grants, refunds and stops servers'],
  ['instructor', 'Instructor: also changes the class, the quota and the settings']
];

export default function students(me, course, [name]) {
  return name ? live(() => person(me, course, name), 15) : live(() => everyone(course));
}

async function everyone(given) {
  const [course, members] = await Promise.all([given.reload(), getAll(`${given.route}/members`)]);
  const name = { title: 'Login', sort: x => x.name, cell: x => studentLink(course.id, x.name) };
  const spent = { title: 'Spent', numeric: true, sort: x => x.spent, cell: x => credits(x.spent) };
  const edit = member =>
    course.editable && [
      action('Edit', member.name, () => askAboutMember(course, member)),
      action('Drop', member.name, () => askToDrop(course, member.name))
    ];
  const grant = x => course.hasQuota && action('Grant', x.name, () => askToGrant(course, x.name));
  const again = x => course.editable && action('Add', x.name, () => askAboutMember(course, x));
  const list = (label, columns, rows, none) =>
    table(label, [name, ...columns], rows, {
      key: member => member.name,
      search: member => [member.name, ...member.sections].join(' '),
      order: 'Login',
      none
    });

  const enrolled = members.filter(member => member.role === 'student' && !member.dropped);
  const staff = members.filter(member => member.role !== 'student' && !member.dropped);
  const dropped = members.filter(member => member.dropped);
  const columns = [
    enrolled.some(x => x.sections.length) && {
      title: 'Sections',
      sort: x => x.sections.join(', ')
    },
    spent,
    course.hasQuota && {
      title: 'Left',
      numeric: true,
      sort: member => member.remaining,
      cell: member => credits(member.remaining)
    },
    { title: '', cell: member => [grant(member), edit(member)] }
  ];
  const role = { title: 'Role', sort: member => capital(member.role) };
  const add = (text, role) =>
    course.editable && button(text, () => askAboutMember(course, { role, sections: [] }));
  return [
    section(
      count(enrolled.length, 'student'),
      list('Students', columns, enrolled, 'Nobody yet. The class list tab adds a whole class.'),
      course.hasQuota && button('Grant to everyone', () => askToGrant(course)),
      add('Add a student', 'student')
    ),
    section(
      'Staff',
      list('Staff', [role, spent, course.editable && { title: '', cell: edit }], staff, 'Nobody.'),
      add('Add staff', 'assistant')
    ),
    dropped.length > 0 &&
      section('Dropped', list('Dropped', [spent, { title: '', cell: again }], dropped))
  ];
}

function askAboutMember(course, member) {
  const sections = member.sections.join(', ');
  const content = [
    !member.name && field('Login', 'name', { required: true, help: 'As the hub knows them.' }),
    select('Role', 'role', ROLES, { value: member.role }),
    field('Sections', 'sections', { value: sections, help: 'With commas between them.' })
  ];
  ask(member.name ?? 'Add someone', content, 'Save', async values => {
    // A section's own name may hold a comma.
    const edited = values.sections !== sections;
    const body = { role: values.role, sections: edited ? commaList(values.sections) : null };
    const route = course.route + path`/members/${member.name ?? values.name}`;
    const saved = await send('PUT', route, body);
    return `${saved.name} is in the course as ${saved.role}.`;
  });
}

function askToDrop(course, name) {
  const text = 'They can no longer start a server through this course. Their history stays.';
  const drop = async () => {
    await send('DELETE', course.route + path`/members/${name}`);
    return `${name} was dropped.`;
  };
  ask(`Drop ${name}`, h('p', text), 'Drop', drop, 'danger');
}

async function person(me, course, name) {
  const [user, statement, leases] = await Promise.all([
    get(path`users/${name}`, { limit: 1 }),
    get(path`users/${name}/statements/${course.id}`),
    get(`${course.route}/leases`, { user: name })
  ]);
  const { zone } = course;
  const balance = user.balances[course.id];
  const mayGrant = course.hasQuota && balance?.role === 'student';
  return [
    section(
      balance ? name : `${name} (dropped)`,
      [balance && balanceFigures(balance, zone), statementTable('Statement', statement, zone)],
      mayGrant && button('Grant credits', () => askToGrant(course, name))
    ),
    section('Servers', leaseTable('Servers', leases, { me, zone, staff: true }))
  ];
}
