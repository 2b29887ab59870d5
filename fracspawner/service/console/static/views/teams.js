// A course's teams, and a team as its members see it.

import { escaped, get, getAll, send } from '../api.js';
import { h } from '../dom.js';
import { amountField, ask, beside, check, field, group } from '../forms.js';
import { action, button, figures, link, live, note, notice, section } from '../parts.js';
import { numberColumn, table } from '../table.js';
import { count, credits, when } from '../words.js';
import { more } from './leases.js';
import { askToGrant } from './ledger.js';

/** @typedef {Item<Got<'courses/{}/teams'>>} Team */

const ABOUT =
  'A team shares an allowance, on top of its members’ own quotas. Each member chooses at every ' +
  'start which of the two pays, and all of them see who has spent what.';

/** @param {Team} team */
const present = team => team.members.flatMap(member => (member.former ? [] : member.name));

/** @param {Item<Team['members']>} member */
const standing = ({ former, price }) =>
  [former && 'has left the team', price > 0 && `now using ${credits(price)} an hour`]
    .filter(Boolean)
    .join(', ');

/**
 * What a team has left, and who has spent what.
 * @param {Team} team
 * @param {string} courseName
 */
export function teamSection(team, courseName) {
  /** @type {Columns<Item<Team['members']>>} */
  const columns = [
    { title: 'Member', sort: x => x.name, cell: x => [x.name, more(standing(x))] },
    numberColumn('Spent', 'spent', credits)
  ];
  const title = `Team ${team.name} in ${courseName}`;
  return section(title, [
    figures(
      [
        'Left for the team',
        credits(team.remaining),
        team.granted > 0 && `${credits(team.granted)} of it from grants`
      ],
      ['Spent by the team', credits(team.spent)],
      ['Allowance', credits(team.allowance), team.until && `Until ${when(team.until)}`]
    ),
    h('div.frac-fits', table(title, columns, team.members, { key: x => x.name })),
    note('To spend it, choose a slice under “paid by your team” when you start your server.')
  ]);
}

/**
 * A box for each student who could be in the team, and a search among them.
 * @param {string[]} logins
 * @param {string[]} chosen
 */
function memberBoxes(logins, chosen) {
  const boxes = logins.map(login =>
    check(login, 'members', { value: login, checked: chosen.includes(login) })
  );
  const search = h('input.form-control.frac-search', {
    type: 'search',
    placeholder: 'Search',
    'aria-label': 'Search: Members',
    oninput: ({ target }) => {
      const text = target.value.trim().toLowerCase();
      boxes.forEach((box, index) => (box.hidden = !logins[index].toLowerCase().includes(text)));
    }
  });
  return group(
    'Members',
    note(logins.length ? 'Students in other teams are not listed.' : 'No student is free to join.'),
    logins.length > 10 && search,
    h('div.frac-dates', { style: { maxHeight: '14rem', overflow: 'auto' } }, boxes)
  );
}

/**
 * @param {Course} course
 * @param {string[]} unplaced
 * @param {Team} [team]
 */
function askAboutTeam(course, unplaced, team) {
  const chosen = team ? present(team) : [];
  const content = [
    beside(
      field('Name', 'name', { value: team?.name, required: true }),
      amountField('Allowance', 'allowance', {
        value: team?.allowance,
        required: true,
        help: 'For the whole team.'
      })
    ),
    memberBoxes([...chosen, ...unplaced], chosen),
    team && note('If you take someone out, a server of theirs that the team pays for is stopped.')
  ];
  ask(team ? `Team ${team.name}` : 'New team', content, 'Save', async values => {
    const route = /** @type {const} */ (`${course.route}/teams`);
    const saved = team
      ? await send('PUT', `${route}/${escaped(team.id)}`, values, undefined, team.version)
      : await send('POST', route, values);
    const size = count(present(saved).length, 'member');
    return `${saved.name} has ${size}, and ${credits(saved.remaining)} credits left.`;
  });
}

/**
 * @param {Course} course
 * @param {Team} team
 */
function askToDisband(course, team) {
  const text =
    `Its members can no longer spend the ${credits(team.remaining)} credits that it has left. ` +
    'Servers that it pays for get notice, and then stop. What it spent stays in the ledger.';
  const disband = async () => {
    const route = /** @type {const} */ (`${course.route}/teams/${escaped(team.id)}`);
    await send('DELETE', route, undefined, undefined, team.version);
    return `${team.name} was disbanded.`;
  };
  ask(`Disband ${team.name}`, h('p', text), 'Disband', disband, 'danger');
}

/** @param {Course} course */
async function allTeams(course) {
  const [teams, members] = await Promise.all([
    get(`${course.route}/teams`),
    getAll(`${course.route}/members`)
  ]);
  const placed = new Set(teams.flatMap(present));
  const unplaced = members.flatMap(({ name, role, dropped }) =>
    role === 'student' && !dropped && !placed.has(name) ? name : []
  );
  /** @param {Item<Team['members']>} member */
  const use = member =>
    h('div', `${member.name}: ${credits(member.spent)}`, more(standing(member)));
  /** @param {Team} team */
  const actions = team => [
    !course.archived && action('Grant', team.name, () => askToGrant(course, undefined, team.name)),
    course.editable && [
      action('Edit', team.name, () => askAboutTeam(course, unplaced, team)),
      action('Disband', team.name, () => askToDisband(course, team))
    ]
  ];
  /** @type {Columns<Team>} */
  const columns = [
    { title: 'Team', sort: team => team.name },
    { title: 'Spent by each member', cell: team => team.members.map(use) },
    numberColumn('Allowance', 'allowance', credits),
    numberColumn('Spent', 'spent', credits),
    {
      ...numberColumn('Left', 'remaining', credits),
      cell: x => [credits(x.remaining), x.granted > 0 && more(`${credits(x.granted)} granted`)]
    },
    { title: '', cell: actions }
  ];
  const list = table('Teams', columns, teams, {
    key: team => team.id,
    search: team => [team.name, ...present(team)].join(' '),
    order: 'Team',
    none: 'There are no teams yet.'
  });
  const fromList = link(`${course.route}/teams/list`, 'Teams from a list');
  fromList.className = 'btn btn-outline-contrast';
  return section(
    count(teams.length, 'team'),
    [
      !course.settings.credits && notice('info', 'Credits are off here, so teams pay nothing.'),
      note(ABOUT),
      list,
      teams.length > 0 &&
        unplaced.length > 0 &&
        note(`In no team: ${count(unplaced.length, 'student')}.`)
    ],
    course.editable && [button('New team', () => askAboutTeam(course, unplaced)), fromList]
  );
}

/**
 * @param {Me} me
 * @param {Course} course
 * @param {string[]} address
 */
export default async function teams(me, course, [page]) {
  if (page === 'list') return (await import('./team-list.js')).default(course);
  return live(() => allTeams(course), 15);
}
