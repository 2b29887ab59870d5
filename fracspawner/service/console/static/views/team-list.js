// Takes a list with a column of teams, shows what it would change, and then changes it.

import { Refusal, send } from '../api.js';
import { fill, h } from '../dom.js';
import { amountField, beside, check, field, form, select, textArea } from '../forms.js';
import { empty, figures, go, note, notice, section } from '../parts.js';
import { table } from '../table.js';
import { capital, count, credits, number } from '../words.js';
import { base64 } from './class-list.js';

const ABOUT =
  'The list needs a column of logins and a column of teams. It enrols nobody, and students who ' +
  'are not on it stay in their teams.';

/** @typedef {Answer<'POST', 'courses/{}/team-list/preview'>} Changes */

/** @param {Course} course */
export default function teamList(course) {
  if (!course.editable) throw new Refusal("Only the course's instructors may make teams.", 403);
  const [choices, outcome] = [h('div'), h('div')];
  let turn = 0;

  /** @param {FormValues} values */
  async function preview(values) {
    const mine = ++turn;
    const list = await request(values, element.querySelector('textarea')?.value);
    const answer = await send('POST', `${course.route}/team-list/preview`, list);
    if (mine !== turn) return;
    fill(choices, columnChoices(answer));
    fill(outcome, !answer.question && changes(course, answer, list));
    outcome.firstElementChild?.scrollIntoView({ block: 'nearest' });
  }

  const content = [
    field('File', 'file', { type: 'file', help: 'A class list, or any spreadsheet.' }),
    textArea('Or a pasted table', 'text', { rows: 5, spellcheck: 'false' }),
    amountField('Allowance of each new team', 'allowance', {
      required: true,
      help: 'Teams that exist keep theirs.'
    }),
    check('Drop email domains: read student1@example.edu as student1', 'drop_domain'),
    choices
  ];
  const element = form(content, 'Preview', preview);
  // What is on show is always what the form would give, so nothing else can be applied.
  element.oninput = event => {
    turn++;
    fill(outcome);
    const { name } = /** @type {HTMLInputElement} */ (event.target);
    if (name === 'file' || name === 'text') fill(choices);
  };
  return [section('Teams from a list', h('div.frac-narrow', note(ABOUT), element)), outcome];
}

/**
 * @param {FormValues} values
 * @param {string} [typed] Untrimmed, since a table's first cell may be empty.
 */
async function request({ file, text, allowance, drop_domain, login_column, team_column }, typed) {
  if (Boolean(file) === Boolean(text)) {
    throw new Refusal('file: either choose a file or paste a table.');
  }
  return {
    ...(file ? { file: await base64(file) } : { text: typed }),
    allowance,
    drop_domain,
    login_column: Number(login_column) || null,
    team_column: Number(team_column) || null
  };
}

/** @param {Changes} answer */
function columnChoices({ question, columns, login_column, team_column }) {
  const options = [
    ['', 'Choose…'],
    ...columns.map(column => [column.number, column.heading || `Column ${column.number}`])
  ];
  return [
    question && h('div.alert.alert-info', { role: 'alert' }, question),
    beside(
      select('Column of logins', 'login_column', options, { value: login_column }),
      select('Column of teams', 'team_column', options, { value: team_column })
    )
  ];
}

/**
 * @param {Course} course
 * @param {Changes} answer
 * @param {{allowance: string}} list
 */
function changes(course, { new_teams, moves, unchanged, skipped, notices, digest }, list) {
  /** @type {Columns<Item<Changes['moves']>>} */
  const columns = [
    { title: 'Login', sort: x => x.login },
    { title: 'Team', sort: x => x.team + (new_teams.includes(x.team) ? ' (new)' : '') },
    moves.some(x => x.team_before) && { title: 'Leaves', sort: x => x.team_before ?? '' }
  ];
  /** @type {Columns<Item<Changes['skipped']>>} */
  const skips = [
    { title: 'Skipped', sort: x => x.who || `Line ${x.line}` },
    { title: 'Why', sort: x => capital(x.message) }
  ];
  const apply = async () => {
    const done = await send('PUT', `${course.route}/team-list`, { ...list, expect: digest });
    const made = count(done.new_teams.length, 'team');
    go(`${course.route}/teams`, `Made ${made}, and placed ${count(done.moves.length, 'student')}.`);
  };
  const inAll = credits(new_teams.length * Number(list.allowance));
  return [
    section('What would change', [
      notices.map(text => notice('info', text)),
      figures(
        ['New teams', number(new_teams.length), `${inAll} credits in all`],
        ['Join a team', number(moves.length)],
        ['Stay where they are', number(unchanged)],
        ['Skipped', number(skipped.length)]
      ),
      table('Join a team', columns, moves, { search: x => `${x.login} ${x.team}`, step: 10 }),
      table('Skipped', skips, skipped, { step: 10 }),
      moves.length ? form(null, 'Make the teams', apply) : empty('There is nothing to change.')
    ])
  ];
}
