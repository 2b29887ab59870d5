// Alerts, as every page shows them.

import { escaped } from './api.js';
import { h } from './dom.js';
import { badge, link, notice } from './parts.js';
import { table } from './table.js';
import { count, when } from './words.js';

const MOST_NOTICES = 5;

/**
 * A link to the page where an alert can be dealt with, unless that is this one.
 * @param {Me} me
 * @param {Alert} alert
 */
function remedy(me, { kind, card, course }) {
  const own = `courses/${escaped(course ?? '')}`;
  /** @type {[applies: unknown, where: string, text: string][]} */
  const places = [
    [kind === 'receiver_failing', 'alerts', 'See the receivers'],
    [kind === 'fund_low', 'courses', 'See the funds'],
    [kind === 'everyone_open', 'courses', 'See the courses'],
    [kind === 'course_requested' && me.admin, 'courses', 'Answer the request'],
    [kind === 'budget_low' && me.admin, `${own}/settings`, 'Change the budget'],
    [kind === 'lab_shortfall', `${own}/labs`, 'See the labs'],
    [card && me.admin, `cards/${escaped(card ?? '')}`, 'Open the card'],
    [course, own, 'Open the course']
  ];
  const place = places.find(([applies]) => applies);
  const anchor = place && link(place[1], place[2]);
  return anchor && anchor.pathname !== location.pathname && anchor;
}

/**
 * Standing alerts, for the top of a page. Past the first few, a link leads to the rest.
 * @param {Me} me
 * @param {Alert[]} alerts
 */
export function alertNotices(me, alerts) {
  const rest = alerts.length - MOST_NOTICES;
  return h(
    'div',
    { 'data-key': 'Standing alerts' },
    alerts
      .slice(0, MOST_NOTICES)
      .map(alert => notice('warning', alert.message, ' ', remedy(me, alert))),
    rest > 0 && h('p', link('alerts', `See ${count(rest, 'more alert')}`))
  );
}

/**
 * @param {Me} me
 * @param {Alert[]} alerts
 * @param {string} [label]
 * @param {string} [zone]
 */
export function alertTable(me, alerts, label = 'Alerts', zone = undefined) {
  /** @param {Alert} alert */
  const cleared = ({ cleared: at }) => (at ? when(at, zone) : badge('Standing', 'warning'));
  /** @type {Columns<Alert>} */
  const columns = [
    { title: 'Raised', cell: alert => when(alert.raised, zone) },
    { title: 'Alert', cell: alert => [alert.message, ' ', !alert.cleared && remedy(me, alert)] },
    alerts.some(alert => alert.cleared) && { title: 'Cleared', cell: cleared }
  ];
  return table(label, columns, alerts, {
    key: alert => alert.id,
    search: alert => alert.message,
    none: 'There are none.',
    step: 10
  });
}
