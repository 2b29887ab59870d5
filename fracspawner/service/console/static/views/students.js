// A course's people, and one person's page in it.

import { escaped, get, getAll, Refusal, send } from '../api.js';
import { h } from '../dom.js';
import { ask, commaList, field, select } from '../forms.js';
import { action, badge, button, live, note, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { capital, count, credits } from '../words.js';
import { balanceFigures } from './home.js';
import { leaseTable, studentLink } from './leases.js';
import { askToGrant, statementTable } from './ledger.js';

const ROLES = [
  ['student', 'Student'],
  ['assistant', 'Assistant: runs labs, grants, refunds and stops servers'],
  ['instructor', 'Instructor: also changes the class, the quota and the settings']
];

/**
 * @param {Me} me
 * @param {Course} course
 * @param {string[]} address
 */
export default function students(me, course, [name]) {
  return name ? live(() => person(me, course, name), 15) : live(() => everyone(course));
}

/** @param {Course} given */
async function everyone(given) {
  const [course, members] = await Promise.all([given.reload(), getAll(`${given.route}/members`)]);
  /** @type {Column<Member>} */
  const name = {
    title: 'Login',
    sort: x => x.name,
    cell: x => [
      studentLink(course.id, x.name),
      x.deleted && [' ', badge('Deleted in the hub', 'warning')],
      x.through_hub && [' ', badge('From the hub')]
    ]
  };
  const spent = numberColumn('Spent', 'spent', credits);
  /** @param {Member} member */
  const edit = member =>
    course.editable && [
      action('Edit', member.name, () => askAboutMember(course, member)),
      !member.through_hub && action('Drop', member.name, () => askToDrop(course, member))
    ];
  /** @param {Member} x */
  const grant = x =>
    course.hasQuota &&
    !course.archived &&
    action('Grant', x.name, () => askToGrant(course, x.name));
  /** @param {Member} x */
  const again = x =>
    course.editable && !x.deleted && action('Add', x.name, () => askAboutMember(course, x));
  /** @type {(label: string, columns: Columns<Member>, rows: Member[], none?: string) => Child} */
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
  /** @type {Columns<Member>} */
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
      cell: member => credits(member.remaining ?? 0)
    },
    { title: '', cell: member => [grant(member), edit(member)] }
  ];
  /** @type {Column<Member>} */
  const role = { title: 'Role', sort: member => capital(member.role) };
  /** @type {(text: string, role: Member['role']) => Child} */
  const add = (text, role) => course.editable && button(text, () => askToAdd(course, role));
  return [
    section(
      count(enrolled.length, 'student'),
      list('Students', columns, enrolled, 'Nobody yet. The class list tab adds a whole class.'),
      course.hasQuota && !course.archived && button('Grant to everyone', () => askToGrant(course)),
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

/** @param {string[]} sections */
const sectionsField = sections =>
  field('Sections', 'sections', { value: sections.join(', '), help: 'With commas between them.' });

/** @param {Member[]} members */
const names = members => members.map(member => member.name).join(', ');

/**
 * @param {Course} course
 * @param {Member['role']} role
 */
function askToAdd(course, role) {
  const help = 'As the hub knows them. For several, put spaces or commas between them.';
  const content = [
    field('Login', 'logins', { required: true, help }),
    select('Role', 'role', ROLES, { value: role }),
    sectionsField([])
  ];
  ask('Add someone', content, 'Save', async values => {
    const body = { ...values, sections: commaList(values.sections) };
    const { added, unchanged } = await send('POST', `${course.route}/members`, body);
    const already = unchanged.map(x => `${x.name} is in the course already, as ${x.role}.`);
    if (!added.length) throw new Refusal(`${already.join(' ')} Use Edit to change that.`);
    const [are, plural] = added.length > 1 ? ['are', 's'] : ['is', ''];
    const done = `${names(added)} ${are} in the course as ${values.role}${plural}.`;
    return [done, ...already].join(' ');
  });
}

/**
 * @param {Course} course
 * @param {Member} member
 */
function askAboutMember(course, member) {
  const own = member.sections.filter(each => !member.hub_sections.includes(each));
  const inSections = member.hub_sections.length ? ` in ${member.hub_sections.join(', ')}` : '';
  const content = [
    member.hub_role && note(`The hub's groups make them ${member.hub_role}${inSections}.`),
    select('Role', 'role', ROLES, { value: member.role }),
    sectionsField(own)
  ];
  ask(member.name, content, 'Save', async values => {
    // A section's own name may hold a comma.
    const edited = values.sections !== own.join(', ');
    const sections = edited ? [...member.hub_sections, ...commaList(values.sections)] : null;
    const route = /** @type {const} */ (`${course.route}/members/${escaped(member.name)}`);
    const saved = await send('PUT', route, { role: values.role, sections }, {}, member.version);
    return `${saved.name} is in the course as ${saved.role}.`;
  });
}

/**
 * @param {Course} course
 * @param {Member} member
 */
function askToDrop(course, { name, hub_role: hubRole, version }) {
  const stays = `stays in the course as ${hubRole}, for as long as the hub's groups have them.`;
  const text = hubRole
    ? `This ends their own enrolment. ${name} ${stays}`
    : 'They can no longer start a server through this course. Their history stays.';
  const drop = async () => {
    await send('DELETE', `${course.route}/members/${escaped(name)}`, undefined, {}, version);
    return hubRole ? `${name} ${stays}` : `${name} was dropped.`;
  };
  ask(`Drop ${name}`, h('p', text), 'Drop', drop, 'danger');
}

/**
 * @param {Me} me
 * @param {Course} course
 * @param {string} name
 */
async function person(me, course, name) {
  const [user, statement, leases] = await Promise.all([
    get(`users/${escaped(name)}`, { limit: 1 }),
    get(`users/${escaped(name)}/statements/${escaped(course.id)}`),
    get(`${course.route}/leases`, { user: name, attachments: false })
  ]);
  const { zone } = course;
  const balance = user.balances[course.id];
  const mayGrant = course.hasQuota && balance?.role === 'student';
  return [
    section(
      balance || course.archived ? name : `${name} (dropped)`,
      [balance && balanceFigures(balance, zone), statementTable('Statement', statement, zone)],
      mayGrant && button('Grant credits', () => askToGrant(course, name))
    ),
    section('Servers', leaseTable('Servers', leases, { me, zone, staff: true }))
  ];
}
