// A course's ledger, a student's statement, and grants and refunds.

import { get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { downloadLink } from '../download.js';
import { amountField, ask, beside, check, field, instantOf, select } from '../forms.js';
import { action, button, live, note, say, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { capital, count, credits, today, when } from '../words.js';
import { more, reasonField, refund, studentLink } from './leases.js';

const NEWEST = 1000;

/** @type {Record<string, string>} */
const PAYERS = { user: 'Quota', grant: 'A grant', course: 'The course' };

/** @param {{why: string | null, by: string | null}} entry */
const reason = ({ why, by }) => [why, by && `(${by})`].filter(Boolean).join(' ');

/**
 * @param {string} label
 * @param {Statement} statement
 * @param {string} [zone]
 */
export function statementTable(label, statement, zone) {
  /** @param {number} amount */
  const signed = amount => (amount > 0 ? '+' : '') + credits(amount);
  /** @type {Columns<Item<Statement['lines']>>} */
  const columns = [
    { title: 'When', cell: line => (line.at ? when(line.at, zone) : 'At the start') },
    { title: 'Statement', cell: line => [line.text, more(reason(line))] },
    { title: 'Credits', numeric: true, cell: line => signed(line.amount) },
    { title: 'Balance', numeric: true, cell: line => credits(line.balance) }
  ];
  return h('div.frac-fits', table(label, columns, [...statement.lines].reverse(), { step: 10 }));
}

/**
 * What an assistant may still grant.
 * @param {Course} course
 */
async function limitNote(course) {
  if (course.role !== 'assistant') return null;
  const known = await get(`${course.route}/grant-limit`).catch(() => null);
  if (!known || known.limit === null) return null;
  const left = credits(Math.max(0, known.limit - known.granted));
  return note(`You may grant ${left} more credits, of ${credits(known.limit)} in all.`);
}

/**
 * @param {Course} course
 * @param {string} title
 * @param {object} whom As the API names them.
 * @param {{each?: boolean, choice?: Child}} [options] `choice` has fields that add to `whom`.
 */
async function askForGrant(course, title, whom, { each, choice } = {}) {
  const content = [
    await limitNote(course),
    choice,
    beside(
      amountField(each ? 'Credits for each' : 'Credits', 'amount', { required: true }),
      field('Last day', 'expires', {
        type: 'date',
        min: today(course.zone),
        help: course.hasQuota ? 'By default, the end of the quota.' : 'By default, there is none.'
      })
    ),
    reasonField()
  ];
  ask(`Grant credits to ${title}`, content, 'Grant', async values => {
    const body = { ...values, ...whom, expires: values.expires || null };
    const { total, entries } = await send('POST', `${course.route}/grants`, body);
    if (!entries.length) return 'There is no student to grant credits to.';
    const to = each ? `each student, ${credits(total)} in all` : title;
    return `Granted ${credits(entries[0].amount)} credits to ${to}.`;
  });
}

/**
 * To one student or to a team, or with neither to all.
 * @param {Course} course
 * @param {string} [user]
 * @param {string} [team]
 */
export function askToGrant(course, user, team) {
  if (user) return askForGrant(course, user, { user });
  if (team) return askForGrant(course, `the team ${team}`, { team });
  const all = `all ${count(course.students, 'student')}`;
  return askForGrant(course, all, { everyone: true }, { each: true });
}

/** @param {Course} course */
async function askToGrantToSection(course) {
  const members = await getAll(`${course.route}/members`);
  const places = members.flatMap(x => (x.role === 'student' && !x.dropped ? x.sections : []));
  if (!places.length) return say('No student of this course is in a section.');
  const options = [...new Set(places)]
    .sort()
    .map(name => [name, `${name} (${count(places.filter(x => x === name).length, 'student')})`]);
  const choice = select('Section', 'section', options);
  return askForGrant(course, 'a section', {}, { each: true, choice });
}

/** @param {{user: string | null, team: string | null}} entry */
const whose = ({ user, team }) => user ?? (team ? `Team ${team}` : '');

/**
 * @param {Course} course
 * @param {Grant} grant
 * @param {Grant[]} grants
 */
function askToWithdraw(course, grant, grants) {
  /** @param {Grant} other */
  const alike = other =>
    /** @type {const} */ (['at', 'team', 'amount', 'expires', 'by', 'why']).every(
      key => other[key] === grant[key]
    );
  const content = [
    h('p', `Take back what ${whose(grant)} has not spent of ${credits(grant.amount)} credits.`),
    h('p', 'A server that is left with no credits stops at once.'),
    grants.some(other => other.user !== grant.user && alike(other)) &&
      check('From everyone who was given this grant', 'everyone'),
    reasonField()
  ];
  /** @param {FormValues} values */
  const withdraw = async values => {
    const body = { grant: grant.id, ...values };
    const { total } = await send('POST', `${course.route}/withdrawals`, body);
    return total ? `Withdrew ${credits(-total)} credits.` : 'Withdrawn. Nothing was left of it.';
  };
  ask('Withdraw a grant', content, 'Withdraw', withdraw, 'danger');
}

/**
 * @param {Course} course
 * @param {Grant[]} grants
 */
function grantTable(course, grants) {
  /** @type {(title: string, key: 'at' | 'expires') => Column<Grant>} */
  const time = (title, key) => ({
    title,
    sort: x => x[key],
    cell: x => (x[key] ? when(x[key], course.zone) : 'Never')
  });
  /** @param {Grant} x */
  const withdraw = x =>
    !course.archived &&
    action('Withdraw', `${whose(x)}, ${when(x.at, course.zone)}`, () =>
      askToWithdraw(course, x, grants)
    );
  /** @type {Columns<Grant>} */
  const columns = [
    time('When', 'at'),
    { title: 'User', sort: whose, cell: x => (x.user ? studentLink(course.id, x.user) : whose(x)) },
    { title: 'Reason', sort: reason },
    time('Expires', 'expires'),
    numberColumn('Granted', 'amount', credits),
    numberColumn('Left', 'left', credits),
    { title: '', cell: withdraw }
  ];
  return table('Grants', columns, grants, {
    key: x => x.id,
    search: x => `${whose(x)} ${reason(x)}`,
    none: 'None.',
    step: 10
  });
}

/** @param {Course} course */
function askAboutOutage(course) {
  const time = { type: 'datetime-local', required: true };
  const content = [
    h('p', `Give back what every server and seat cost between two times, in ${course.zone}.`),
    beside(field('From', 'start', time), field('To', 'end', time)),
    reasonField()
  ];
  ask('Refund an outage', content, 'Refund', ({ start, end, why }) =>
    refund(course.id, {
      start: instantOf('start', start, course.zone),
      end: instantOf('end', end, course.zone),
      why
    })
  );
}

/** @type {(title: string, belongs: (entry: Entry) => boolean) => Column<Entry>} */
const amounts = (title, belongs) => ({
  title,
  numeric: true,
  sort: entry => (belongs(entry) ? entry.amount : null),
  cell: entry => belongs(entry) && credits(entry.amount)
});

/**
 * @param {Me} me
 * @param {Course} course
 */
export default function ledger(me, course) {
  /** @param {Entry} entry */
  const kind = entry =>
    entry.kind === 'grant' && entry.corrects
      ? 'Grant withdrawn'
      : capital(entry.kind.replace('_', '-'));
  /** @param {Entry} entry */
  const payer = entry =>
    entry.payer === 'team' ? `Team ${entry.team}` : (PAYERS[entry.payer ?? ''] ?? '–');
  /** @type {Columns<Entry>} */
  const columns = [
    { title: 'When', sort: entry => entry.at, cell: entry => when(entry.at, course.zone) },
    {
      title: 'User',
      sort: whose,
      cell: entry => (entry.user ? studentLink(course.id, entry.user) : whose(entry) || '–')
    },
    { title: 'Entry', sort: kind, cell: entry => [kind(entry), more(reason(entry))] },
    { title: 'Counts against', sort: payer },
    amounts('Granted', entry => entry.kind === 'grant'),
    amounts('Spent', entry => entry.kind !== 'grant')
  ];
  return live(async () => {
    const [{ entries }, grants] = await Promise.all([
      get(`${course.route}/entries`, { limit: NEWEST }),
      getAll(`${course.route}/grants`)
    ]);
    const list = table('Ledger', columns, entries, {
      key: entry => entry.id,
      search: entry => `${whose(entry)} ${payer(entry)} ${kind(entry)} ${reason(entry)}`,
      none: 'Nothing has been charged or granted yet. A server is entered when it stops.'
    });
    return [
      (course.hasQuota || grants.length > 0) &&
        section(
          'Grants in force',
          grantTable(course, grants),
          course.hasQuota &&
            !course.archived && [
              button('Grant to a section', () =>
                askToGrantToSection(course).catch(error => say(error.message))
              ),
              button('Grant to everyone', () => askToGrant(course))
            ]
        ),
      section(
        'Charges, grants and refunds',
        [list, entries.length === NEWEST && note('Older entries are in the CSV.')],
        !course.archived && button('Refund an outage', () => askAboutOutage(course)),
        downloadLink(`${course.route}/ledger.csv`)
      )
    ];
  });
}
