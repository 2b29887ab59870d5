// A course's ledger, a student's statement, and grants and refunds.

import { get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { amountField, ask, beside, check, field, instantOf } from '../forms.js';
import { action, button, live, note, section } from '../parts.js';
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
  return table(label, columns, [...statement.lines].reverse(), { step: 10 });
}

/**
 * To one student, or with no name to all.
 * @param {Course} course
 * @param {string} [user]
 */
export function askToGrant(course, user) {
  // Sent again after an answer that was lost, the same grant is not made twice.
  const key = crypto.getRandomValues(new Uint32Array(3)).join('-');
  const content = [
    beside(
      amountField(user ? 'Credits' : 'Credits for each', 'amount', { required: true }),
      field('Last day', 'expires', {
        type: 'date',
        min: today(course.zone),
        help: 'By default, the end of the quota.'
      })
    ),
    reasonField()
  ];
  const whom = user ?? `all ${count(course.students, 'student')}`;
  ask(`Grant credits to ${whom}`, content, 'Grant', async ({ amount, expires, why }) => {
    const body = { amount, expires: expires || null, why, key, user, everyone: !user };
    const { total, entries } = await send('POST', `${course.route}/grants`, body);
    const each = user ? whom : `each student, ${credits(total)} in all`;
    return `Granted ${credits(entries[0]?.amount ?? 0)} credits to ${each}.`;
  });
}

/**
 * @param {Course} course
 * @param {Grant} grant
 * @param {Grant[]} grants
 */
function askToWithdraw(course, grant, grants) {
  /** @param {Grant} other */
  const alike = other =>
    /** @type {const} */ (['at', 'amount', 'expires', 'by', 'why']).every(
      key => other[key] === grant[key]
    );
  const content = [
    h('p', `Take back what ${grant.user} has not spent of ${credits(grant.amount)} credits.`),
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
  const time = (title, key) => ({ title, sort: x => x[key], cell: x => when(x[key], course.zone) });
  /** @param {Grant} x */
  const withdraw = x =>
    action('Withdraw', `${x.user}, ${when(x.at, course.zone)}`, () =>
      askToWithdraw(course, x, grants)
    );
  /** @type {Columns<Grant>} */
  const columns = [
    time('When', 'at'),
    { title: 'User', sort: x => x.user, cell: x => studentLink(course.id, x.user) },
    { title: 'Reason', sort: reason },
    time('Expires', 'expires'),
    numberColumn('Granted', 'amount', credits),
    numberColumn('Left', 'left', credits),
    { title: '', cell: withdraw }
  ];
  return table('Grants', columns, grants, {
    key: x => x.id,
    search: x => `${x.user} ${reason(x)}`,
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
  /** @type {Columns<Entry>} */
  const columns = [
    { title: 'When', sort: entry => entry.at, cell: entry => when(entry.at, course.zone) },
    {
      title: 'User',
      sort: entry => entry.user ?? '',
      cell: entry => (entry.user ? studentLink(course.id, entry.user) : '–')
    },
    { title: 'Entry', sort: kind, cell: entry => [kind(entry), more(reason(entry))] },
    { title: 'Counts against', sort: entry => PAYERS[entry.payer ?? ''] ?? '–' },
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
      search: entry => `${entry.user} ${kind(entry)} ${reason(entry)}`,
      none: 'Nothing has been charged or granted yet. A server is entered when it stops.'
    });
    return [
      course.hasQuota &&
        section(
          'Grants in force',
          grantTable(course, grants),
          button('Grant to everyone', () => askToGrant(course))
        ),
      section(
        'Charges, grants and refunds',
        [list, entries.length === NEWEST && note("Older entries are on each student's page.")],
        button('Refund an outage', () => askAboutOutage(course))
      )
    ];
  });
}
