// For admins: each card with its slices, its use and its alerts.

import { alertNotices, alertTable } from '../alerts.js';
import { escaped, get, send } from '../api.js';
import { h } from '../dom.js';
import { ask, atOnce } from '../forms.js';
import { badge, button, empty, figures, gauge, heading, link, live, muted } from '../parts.js';
import { notice, row, section } from '../parts.js';
import { table } from '../table.js';
import { capital, count, number, percent, size } from '../words.js';
import { deviceName, leaseTable, more } from './leases.js';

/**
 * @param {Me} me
 * @param {string[]} address
 */
export default async function cards(me, [id]) {
  return id ? live(() => one(me, id), 5) : [heading('Cards'), await live(() => all(me), 5)];
}

/** @param {Card} card */
const title = card => `${card.model ?? 'A card'} ${card.id.slice(0, 8)}`;

/** @param {Card} card */
const place = card => [`Pool ${card.pool}`, card.node];

/** @param {(string | null)[]} parts */
const joined = parts => parts.filter(Boolean).join(' · ');

/** @param {Card} card */
function state(card) {
  if (card.error) return badge(card.cordoned ? 'Error, and cordoned' : 'Error', 'danger');
  if (card.state !== 'ready') return badge(capital(card.state), 'warning');
  if (card.cordoned) return badge('Cordoned', 'warning');
  return card.in_service ? badge('In service', 'primary') : badge('Noisy', 'warning');
}

/**
 * @param {string} text
 * @param {number} part
 */
const share = (text, part) => [text, gauge([part])];

/** @param {Card} card */
const leased = card =>
  share(
    `${size(card.leased_mib)} of ${size(card.leasable_mib)}`,
    card.leased_mib / card.leasable_mib
  );

/** @param {Card} card */
const used = ({ used_mib: mib, vram_mib: whole }) =>
  mib === null ? '–' : share(size(mib), mib / whole);

/** @param {Card} card */
const busy = ({ busy_percent: value }) =>
  value === null ? '–' : share(percent(value), value / 100);

/** @param {Card} card */
const slowdown = card => (card.has_meter ? percent(card.interference_percent) : 'Unknown');

/** @param {number} servers */
const onDemand = servers => (servers ? count(servers, 'on-demand server') : null);

/**
 * Their servers request a device themselves, so no card of theirs is ever held.
 * @param {Pool[]} pools
 */
function placesSection(pools) {
  /** @type {Columns<Pool>} */
  const columns = [
    { title: 'Pool', cell: pool => pool.id },
    { title: 'Each place has', cell: pool => deviceName(pool.device) },
    {
      title: 'Places taken',
      numeric: true,
      cell: ({ taken, places }) =>
        share(`${number(taken)} of ${number(places ?? 0)}`, places ? taken / places : 0)
    },
    { title: 'Waiting', numeric: true, cell: pool => number(pool.waiting) }
  ];
  const name = 'Pools with places';
  return pools.length > 0 && section(name, table(name, columns, pools, { key: pool => pool.id }));
}

/** @param {Me} me */
async function all(me) {
  const [held, pools, standing, recent] = await Promise.all([
    get('cards'),
    get('pools'),
    get('alerts', { standing: true }),
    get('alerts')
  ]);
  /** @param {FieldOf<Card, number>} key */
  const sum = key => held.reduce((total, card) => total + (card[key] ?? 0), 0);
  /**
   * @type {(name: string, key: FieldOf<Card, number | null>,
   *   cell?: (card: Card) => Child) => Column<Card>}
   */
  const measure = (name, key, cell) => ({ title: name, numeric: true, sort: x => x[key], cell });
  /** @type {Columns<Card>} */
  const columns = [
    {
      title: 'Card',
      sort: title,
      cell: card => [link(`cards/${escaped(card.id)}`, title(card)), more(joined(place(card)))]
    },
    { title: 'State', cell: card => [state(card), more(card.error ?? card.waiting_for)] },
    measure('Slices', 'slices'),
    sum('on_demand_servers') > 0 && measure('On-demand servers', 'on_demand_servers'),
    measure('VRAM leased', 'leased_mib', leased),
    measure('VRAM used', 'used_mib', used),
    measure('Compute leased', 'leased_percent', card => percent(card.leased_percent)),
    measure('Busy', 'busy_percent', busy),
    measure('Slowdown', 'interference_percent', slowdown)
  ];
  const serving = held.filter(card => card.in_service && card.state === 'ready').length;
  return [
    alertNotices(me, standing),
    figures(
      ['Cards', number(held.length), `${number(serving)} in service`],
      ['Slices', number(sum('slices')), onDemand(sum('on_demand_servers'))],
      ['VRAM leased', size(sum('leased_mib')), `of ${size(sum('leasable_mib'))}`],
      ['Alerts', number(standing.length), 'that have not cleared']
    ),
    table('Cards', columns, held, {
      key: card => card.id,
      search: card => joined([card.id, card.model, card.uuid, ...place(card)]),
      none: 'No card is held. On a cluster, one is requested when a slice is.'
    }),
    h(
      'div',
      held.some(card => !card.has_meter) &&
        muted(
          'Slowdown cannot be measured on AMD cards. AMD slices have not been tested on a real card.'
        )
    ),
    h('div', placesSection(pools.filter(pool => pool.places !== null))),
    section('Alerts', alertTable(me, recent))
  ];
}

/** @param {Card} [card] */
function howItStands(card) {
  if (!card) return 'The card is no longer held.';
  if (card.state === 'draining') return 'The card is being drained.';
  if (card.cordoned) return 'The card is cordoned: nothing new is placed on it.';
  if (card.error) return 'The card is not cordoned, but its error keeps it out of service.';
  if (!card.in_service) return 'The card is not cordoned, but takes nothing new while it is noisy.';
  return card.state === 'ready' ? 'The card takes slices again.' : 'The card is still to come.';
}

/**
 * Work that changes the card as it is shown, and says how it then stands.
 * @param {Card} card
 * @param {'POST' | 'DELETE'} method
 * @param {'cordon' | 'drain'} what
 */
const change = (card, method, what) => async () => {
  await send(method, `cards/${escaped(card.id)}/${what}`, undefined, undefined, card.version);
  const cancelled = method === 'DELETE' && card.state === 'draining';
  // The change is made, even if the card cannot be read again just now.
  const now = await get('cards').then(
    held => howItStands(held.find(each => each.id === card.id)),
    () => 'Done.'
  );
  return cancelled ? `The drain is over, and servers that still run go on. ${now}` : now;
};

/**
 * A button for one state. It stays in its place, so a second press cannot undo the first.
 * @param {string} text
 * @param {boolean} isSo
 * @param {() => unknown} onclick
 */
function stateButton(text, isSo, onclick) {
  const element = button(text, () => isSo || onclick());
  element.classList.toggle('disabled', isSo);
  element.ariaDisabled = isSo ? 'true' : null;
  return element;
}

/**
 * @param {Card} card
 * @param {number} servers
 */
const drainNotice = (card, servers) =>
  notice(
    'warning',
    row(
      `It is being drained, with ${count(servers, 'server')} still to stop.`,
      card.cordoned && button('Cancel the drain', atOnce(change(card, 'DELETE', 'drain')))
    )
  );

/**
 * @param {Me} me
 * @param {string} id
 */
async function one(me, id) {
  const route = /** @type {const} */ (`cards/${escaped(id)}`);
  const [held, alerts] = await Promise.all([get('cards'), get('alerts', { card: id })]);
  const card = held.find(each => each.id === id);
  if (!card) return [heading('Card'), empty('It is no longer held. ', link('cards', 'All cards'))];
  const slices = await get(`${route}/leases`);
  const draining = card.state === 'draining';
  const servers = slices.filter(each => ['starting', 'running'].includes(each.state)).length;
  const warning = h(
    'p',
    `This cordons the card and stops ${count(servers, 'server')}, with notice.`
  );
  const drain = () =>
    ask('Drain the card', warning, 'Drain', change(card, 'POST', 'drain'), 'danger');
  return [
    heading(
      title(card),
      joined([...place(card), card.uuid, onDemand(card.on_demand_servers)]),
      state(card),
      stateButton('Cordon', card.cordoned, atOnce(change(card, 'POST', 'cordon'))),
      stateButton('Uncordon', !card.cordoned, atOnce(change(card, 'DELETE', 'cordon'))),
      stateButton('Drain', draining, drain)
    ),
    h('div', draining && drainNotice(card, servers)),
    h('div', card.waiting_for && notice('info', card.waiting_for), alertNotices(me, card.alerts)),
    figures(
      ['VRAM leased', leased(card)],
      ['VRAM used', used(card)],
      ['Busy', busy(card), `${percent(card.leased_percent)} of its compute is leased`],
      [
        'Slowdown',
        slowdown(card),
        muted(
          card.has_meter ? 'that its slices cause each other' : 'It cannot be measured on this card'
        )
      ]
    ),
    section(
      card.on_demand_servers ? 'Slices and on-demand servers' : 'Slices',
      leaseTable('Slices', slices, {
        me,
        people: true,
        staff: true,
        courseName: x => x,
        none: 'It has none.'
      })
    ),
    section('Alerts', alertTable(me, alerts))
  ];
}
