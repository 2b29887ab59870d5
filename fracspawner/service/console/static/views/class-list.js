// Takes a class list, shows what it would change, and then changes it.

import { get, Refusal, send } from '../api.js';
import { fill, h } from '../dom.js';
import { beside, check, field, form, select, textArea, valuesOf } from '../forms.js';
import { empty, figures, go, note, notice, problem, section } from '../parts.js';
import { table } from '../table.js';
import { capital, count, number } from '../words.js';

const MOST_BYTES = 10 * 1024 * 1024;
const SOURCES = {
  platform: 'The learning platform',
  file: 'A file',
  text: 'Pasted names',
  group: 'A hub group'
};
const PLATFORMS =
  'Canvas, Moodle, Blackboard, Brightspace, nbgrader, Google Classroom or GitHub Classroom';
const STALE = 'This is a new preview: check it, and apply it again.';

/** @typedef {Item<ClassListChanges['added']>} Listed */
/** @typedef {Item<ClassListChanges['columns']>} ListColumn */

/**
 * @param {Me} me
 * @param {Course} course
 */
export default async function classList(me, course) {
  const [groups, linked] = await Promise.all([
    get(`${course.route}/hub-groups`).catch(() => []),
    get(`${course.route}/platform-courses`)
  ]);
  const obstacle = linked.find(each => each.cannot_synchronise)?.cannot_synchronise;
  const first = linked.length && !obstacle ? 'platform' : 'file';
  const inputs = {
    platform: obstacle
      ? notice('warning', obstacle)
      : note(`The students of ${linked.map(each => each.title).join(', ')}, as they are now.`),
    file: field('File', 'file', {
      type: 'file',
      help: `As ${PLATFORMS} saved it, or a spreadsheet. Grades are never stored.`
    }),
    text: textArea('Logins or email addresses', 'text', { rows: 7, spellcheck: 'false' }),
    group: field('Group', 'group', {
      suggest: groups,
      help: 'Its members as they are now. To follow a group as it changes, use the settings.'
    })
  };
  const [choices, outcome] = [h('div'), h('div')];
  const sources = Object.entries(SOURCES)
    .filter(([value]) => value !== 'platform' || linked.length)
    .map(([value, label]) =>
      check(label, 'source', { type: 'radio', value, checked: value === first })
    );
  let turn = 0;
  /** @param {Error} error */
  const showProblem = error => void fill(outcome, problem(error));

  /**
   * @param {FormValues} values
   * @param {string} [warning] Why an earlier preview was not applied.
   */
  async function preview(values, warning) {
    const mine = ++turn;
    fill(outcome);
    const list = await request(values);
    const answer = await send('POST', `${course.route}/class-list/preview`, list);
    if (mine !== turn) return;
    const focused =
      choices.contains(document.activeElement) && document.activeElement?.getAttribute('name');
    fill(choices, columnChoices(answer, values));
    if (focused) {
      [...choices.querySelectorAll('select')].find(each => each.name === focused)?.focus();
    }
    /** @param {string} why */
    const again = why => preview(values, `${why} ${STALE}`).catch(showProblem);
    const alert = warning && h('section', h('div.alert.alert-warning', { role: 'alert' }, warning));
    fill(outcome, alert, answer.question ? null : changes(course, answer, list, again));
    if (!focused) outcome.firstElementChild?.scrollIntoView({ block: 'nearest' });
  }

  const content = [
    h('fieldset.frac-beside', h('legend.visually-hidden', 'Source'), sources),
    Object.values(inputs),
    check('This is a part of the class: remove nobody', 'add_only'),
    check('Drop email domains: read student1@example.edu as student1', 'drop_domain'),
    choices
  ];
  const element = form(content, 'Preview', values => preview(values), { queue: true });
  const showSource = () => {
    const { source } = valuesOf(element);
    for (const [key, input] of Object.entries(inputs)) input.hidden = key !== source;
  };
  // What is on show is always what the form would give, so nothing else can be applied.
  element.oninput = event => {
    const target = /** @type {HTMLInputElement} */ (event.target);
    const newList = ['source', ...Object.keys(SOURCES)].includes(target.name);
    const wasRead = outcome.hasChildNodes() || choices.hasChildNodes();
    turn++;
    fill(outcome);
    if (newList) fill(choices);
    if (target.name === 'sheet') fill(choices, target.parentElement);
    showSource();
    if (target.files?.length || (wasRead && !newList)) element.requestSubmit();
  };
  showSource();
  const now = note(`The course has ${count(course.students, 'student')}.`);
  return [section('Add or update the class', h('div.frac-narrow', now, element)), outcome];
}

/** @param {FormValues} values */
async function request(values) {
  const { source, add_only, drop_domain, login_column: login, section_column: sections } = values;
  if (source === 'platform') return { platform: true, add_only, drop_domain };
  if (!values[source]) {
    /** @type {Record<string, string>} */
    const wanted = { file: 'choose a file', text: 'paste some names', group: 'name a group' };
    throw new Refusal(`${source}: ${wanted[source]} first.`);
  }
  if ((values[source].size ?? values[source].length) > MOST_BYTES) {
    throw new Refusal(`${source}: it is larger than 10 MB. Delete its grade columns, or split it.`);
  }
  const typed = source === 'text' && document.querySelector('textarea')?.value;
  return {
    [source]: source === 'file' ? await base64(values.file) : typed || values[source],
    add_only,
    drop_domain,
    sheet: values.sheet || null,
    every_cell: login === 'all',
    login_column: Number(login) || null,
    ignore_sections: sections === 'none',
    section_column: Number(sections) || null
  };
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
export function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(/** @type {string} */ (reader.result).split(',')[1] ?? '');
    reader.onerror = () => reject(new Refusal('file: it has changed or gone. Choose it again.'));
    reader.readAsDataURL(file);
  });
}

/**
 * @param {ClassListChanges} answer
 * @param {FormValues} values
 */
function columnChoices(answer, values) {
  /** @param {ListColumn} column */
  const title = column => column.heading || `Column ${column.number}`;
  /** @param {ListColumn} column */
  const withSamples = column => [title(column), column.samples.join(', ')].filter(Boolean);
  /** @param {number | null | false} position */
  const found = position => {
    const column = answer.columns.find(each => each.number === position);
    return column ? `As found: ${title(column)}` : 'As found';
  };
  const offered = answer.candidates.length ? answer.candidates : answer.columns;
  const logins = [
    ['', answer.question ? 'Choose…' : found(!values.login_column && answer.login_column)],
    ...offered.map(column => [column.number, withSamples(column).join(': ')]),
    ['all', 'Every cell is a login']
  ];
  const sections = [
    ['', found(!values.section_column && answer.section_column)],
    ['none', 'Leave sections as they are'],
    ...answer.columns.map(column => [column.number, title(column)])
  ];
  const sheets = [['', 'As found'], ...answer.sheets.map(name => [name, name])];
  /**
   * @param {string} label
   * @param {string} name
   * @param {(string | number)[][]} options
   */
  const choose = (label, name, options) => select(label, name, options, { value: values[name] });
  return [
    answer.question && h('div.alert.alert-info', { role: 'alert' }, answer.question),
    beside(
      answer.sheets.length > 1 && choose('Sheet', 'sheet', sheets),
      Boolean(answer.columns.length > 1 || answer.question || values.login_column) &&
        choose('Column of logins', 'login_column', logins),
      answer.columns.length > 1 && choose('Column of sections', 'section_column', sections)
    )
  ];
}

/**
 * @param {Course} course
 * @param {ClassListChanges} answer
 * @param {object} list
 * @param {(why: string) => Promise<void>} previewAgain
 */
function changes(course, answer, list, previewAgain) {
  const { added, removed, moved, skipped } = answer;
  /** @type {Column<Listed>} */
  const login = { title: 'Login', sort: each => each.login };
  /**
   * @type {(title: string, key: 'sections' | 'sections_before',
   *   rows: Listed[]) => Column<Listed> | false}
   */
  const sections = (title, key, rows) =>
    rows.some(each => each[key]?.length) && { title, sort: each => each[key]?.join(', ') ?? '' };
  /**
   * @template {Listed | Item<ClassListChanges['skipped']>} Row
   * @param {string} title
   * @param {Row[]} rows
   * @param {Columns<Row>} columns
   */
  const part = (title, rows, columns) =>
    rows.length > 0 &&
    section(
      title,
      table(title, columns, rows, { search: x => ('login' in x ? x.login : x.who), step: 10 })
    );
  const summary = `${added.length} added, ${removed.length} removed, ${moved.length} moved`;
  const apply = async () => {
    try {
      await send('PUT', `${course.route}/class-list`, { ...list, expect: answer.digest });
    } catch (error) {
      if (!(error instanceof Refusal) || error.reason !== 'class_changed') throw error;
      return previewAgain(error.message);
    }
    go(`${course.route}/students`, `The class list was applied: ${summary}.`);
  };
  const kept = removed.length > 0 && note('Students who are removed keep their history.');
  const look = answer.warnings.length ? 'danger' : 'primary';
  return [
    section(`Preview of the ${answer.format}`, [
      h(
        'div',
        { role: 'status' },
        figures(
          ['Added', number(added.length)],
          ['Removed', number(removed.length)],
          ['Moved', number(moved.length)],
          ['Skipped', number(skipped.length)],
          ['Unchanged', number(answer.unchanged)]
        )
      ),
      answer.warnings.map(text => notice('warning', text)),
      answer.notices.map(text => notice('info', text)),
      added.length + removed.length + moved.length
        ? form(kept, 'Apply these changes', apply, { look })
        : empty('This list changes nothing.')
    ]),
    part('To be added', added, [
      login,
      added.some(each => each.name) && { title: 'Name', sort: each => each.name ?? '' },
      sections('Sections', 'sections', added)
    ]),
    part('To be removed', removed, [login, sections('Sections', 'sections', removed)]),
    part('To be moved', moved, [
      login,
      sections('From', 'sections_before', moved),
      sections('To', 'sections', moved)
    ]),
    part('Skipped', skipped, [
      skipped.some(each => each.line) && { title: 'Line', sort: each => each.line ?? '–' },
      { title: 'Who', sort: each => each.who },
      { title: 'Why', sort: each => capital(each.message) }
    ])
  ];
}
