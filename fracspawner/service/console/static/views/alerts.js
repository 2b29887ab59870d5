// For staff: alerts, and who is sent them. Admins can send a test.

import { alertTable } from '../alerts.js';
import { get, getAll, send } from '../api.js';
import { atOnce } from '../forms.js';
import { action, badge, button, heading, live, note, section } from '../parts.js';
import { table } from '../table.js';
import { count, when } from '../words.js';
import { more } from './leases.js';

/** @typedef {Item<Got<'receivers'>>} Receiver */

const KINDS = { json: 'Webhook', slack: 'Slack webhook', mail: 'E-mail' };

/** @param {Me} me */
export default async function alerts(me) {
  const about = me.admin ? 'About cards, labs, servers and budgets.' : 'About your courses.';
  const receivers = async () => {
    const found = await get('receivers');
    const none =
      'Alerts are sent to nobody. Name webhooks or addresses in the notifications setting.';
    const forAdmins = found.some(each => each.courses === null);
    const testAll = forAdmins && button("Test the admins' receivers", test(null));
    return section('Receivers', receiverTable(me, found, none), testAll);
  };
  const parts = await Promise.all([live(() => lists(me), 10), me.admin && live(receivers, 3)]);
  return [heading('Alerts', about), parts];
}

/**
 * @param {Me} me
 * @param {Course} course
 */
export function inCourse(me, course) {
  const receivers = async () =>
    section('Receivers', [
      note("An admin sets the webhooks, and how staff's addresses follow from their logins."),
      receiverTable(me, await get(`${course.route}/receivers`), 'The course has no staff.')
    ]);
  return Promise.all([live(() => lists(me, course), 10), live(receivers, 5)]);
}

/**
 * @param {Me} me
 * @param {Course} [course]
 */
async function lists(me, course) {
  const [standing, recent] = await Promise.all([
    getAll('alerts', { standing: true, course: course?.id }),
    get('alerts', { course: course?.id })
  ]);
  const cleared = recent.filter(alert => alert.cleared);
  return [
    section('Standing', alertTable(me, standing, 'Standing', course?.zone)),
    section('Cleared', alertTable(me, cleared, 'Cleared', course?.zone))
  ];
}

/** @param {string | null} receiver */
const test = receiver =>
  atOnce(async () => {
    const found = await send('POST', 'receivers/test', { receiver });
    return `A test is on its way to ${count(found.length, 'receiver')}. The table shows how it goes.`;
  });

/** @param {Receiver} receiver */
const isReachable = ({ kind, address }) => kind !== 'mail' || address !== null;

/** @param {Receiver} receiver */
function state(receiver) {
  const { testing, problem, last_tried: tried } = receiver;
  if (!isReachable(receiver)) return badge('No address');
  if (testing) return badge('Testing', 'info');
  if (!tried) return badge('Nothing sent yet');
  return [
    problem ? badge('Failed', 'danger') : badge('Sent', 'primary'),
    ` ${when(tried)}`,
    more(problem)
  ];
}

/** @param {Receiver} receiver */
const unsent = ({ waiting, next_try: next, given_up: lost }) => [
  waiting ? `${count(waiting, 'alert')} waiting` : 'None',
  more(waiting && next && Date.parse(next) > Date.now() ? `Next try ${when(next)}` : null),
  more(lost ? `${count(lost, 'alert')} given up` : null)
];

/**
 * @param {Me} me
 * @param {Receiver[]} receivers
 * @param {string} none
 */
function receiverTable(me, receivers, none) {
  /** @param {Receiver} receiver */
  const how = ({ kind, name, address }) =>
    address && address !== name ? `E-mail to ${address}` : KINDS[kind];
  /** @type {Columns<Receiver>} */
  const columns = [
    { title: 'Receiver', cell: each => [each.name, more(how(each))] },
    { title: 'Alerts of', cell: each => each.courses?.join(', ') ?? 'The whole hub' },
    { title: 'Last message', cell: state },
    { title: 'Waiting', cell: unsent },
    me.admin && {
      title: '',
      cell: each => isReachable(each) && action('Test', each.name, test(each.id))
    }
  ];
  return table('Receivers', columns, receivers, {
    key: each => each.id,
    search: each => `${each.name} ${each.courses?.join(' ')} ${each.problem ? 'failed' : ''}`,
    none
  });
}
