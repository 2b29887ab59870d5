// A person's own page: the courses that they teach, and their credits, labs and servers.

import { alertNotices } from '../alerts.js';
import { escaped, get, hubUrl, send } from '../api.js';
import { h } from '../dom.js';
import { atOnce } from '../forms.js';
import { badge, button, empty, figures, heading, link, live } from '../parts.js';
import { notice, row, section } from '../parts.js';
import { table } from '../table.js';
import { capital, clock, credits, duration, limit, ownZone, span, when } from '../words.js';
import { statementTable } from './ledger.js';
import { leaseTable } from './leases.js';
import { teamSection } from './teams.js';

/** @param {Me} me */
export default async function home(me) {
  const taught = me.courses.filter(course => course.role && course.role !== 'student');
  const tiles = taught.map(course =>
    h(
      'div.frac-tile',
      h('h3', link(`courses/${escaped(course.id)}`, course.name)),
      h('p.frac-muted', `${course.id} · ${capital(course.role ?? '')}`)
    )
  );
  const start = h('a.btn.btn-outline-contrast', { href: `${hubUrl}spawn` }, 'Go to my server');
  return [
    heading('Your GPUs and credits', `Times are in ${ownZone()}.`, start),
    me.staff &&
      (await live(async () => alertNotices(me, await get('alerts', { standing: true })), 15)),
    tiles.length > 0 && section('Courses that you teach', h('div.frac-tiles', tiles)),
    await live(() => account(me), 15)
  ];
}

/** @param {Me} me */
async function account(me) {
  const own = /** @type {const} */ (`users/${escaped(me.name)}`);
  const [user, labs, teams] = await Promise.all([
    get(own, { attachments: false }),
    get(`${own}/labs`),
    get(`${own}/teams`)
  ]);
  const balances = Object.entries(user.balances).map(async ([id, balance]) => {
    const statement = await get(`${own}/statements/${escaped(id)}`);
    const lines = statementTable(`Statement for ${me.courseName(id)}`, statement);
    return section(`Credits in ${me.courseName(id)}`, [balanceFigures(balance), lines]);
  });
  /** @type {Columns<Item<typeof labs>>} */
  const columns = [
    { title: 'When', cell: lab => [span(lab.start, lab.end), ' ', isOn(lab) && onNow()] },
    { title: 'Lab', cell: lab => lab.title },
    { title: 'Course', cell: lab => me.courseName(lab.course) },
    { title: 'Profile', cell: lab => me.profileName(lab.profile) }
  ];
  return [
    user.line && place(user.line),
    labs.length > 0 && section('Your labs', table('Your labs', columns, labs, { step: 5 })),
    await Promise.all(balances),
    teams.map(team => teamSection(team, me.courseName(team.course))),
    !balances.length && !me.admin && empty('You are in no course yet. Ask your instructor.'),
    section(
      'Your servers',
      h('div.frac-fits', leaseTable('Your servers', user.leases, { me, courseName: me.courseName }))
    )
  ];
}

/** @param {{start: string}} lab */
const isOn = lab => Date.parse(lab.start) <= Date.now();
const onNow = () => badge('On now', 'primary');

/** @param {NonNullable<Got<'users/{}'>['line']>} line */
function place(line) {
  const text = line.held_until
    ? `${line.profile_name} is kept for you until ${clock(line.held_until)}.`
    : `You are number ${line.position} in the line for ${line.profile_name}.`;
  const wait = line.estimate_s ? ` The wait is about ${duration(line.estimate_s)}.` : '';
  const leave = atOnce(async () => {
    await send('DELETE', `leases/${escaped(line.lease_id)}`);
    return 'You have left the line.';
  });
  return notice('info', row(h('span.me-auto', text + wait), button('Leave the line', leave)));
}

/**
 * @param {Balance} balance
 * @param {string} [zone]
 */
export function balanceFigures(balance, zone) {
  const { available, remaining } = balance;
  const capped = available !== null && remaining !== null && available < remaining;
  const shared = balance.fund ? 'fund' : 'budget';
  return figures(
    [
      balance.role === 'student' ? 'Credits left' : `Left in the ${shared}`,
      limit(remaining),
      capped && `The course's ${shared} leaves only ${credits(available)}`
    ],
    ['Spent so far', credits(balance.spent)],
    balance.opens
      ? ['Credits begin', when(balance.opens, zone)]
      : balance.next_reset && ['Next reset', when(balance.next_reset, zone), 'Unused credits lapse']
  );
}
