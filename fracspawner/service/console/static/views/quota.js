// The quota editor. Its plot and totals follow what is typed.

import { Refusal } from '../api.js';
import { fill, h } from '../dom.js';
import { amountField, ask, beside, check, field, form, guard } from '../forms.js';
import { button, empty, figures, note, notice, section } from '../parts.js';
import { plot } from '../plot.js';
import { saveTerms } from '../terms.js';
import { addDays, count, credits, DAY_MS, limit, shortDate, today } from '../words.js';

const MOST_ROWS = 1000;
const RULE =
  'Each row is the most that a student may have spent by its last day, counted from the last ' +
  'reset. At a reset, unused credits lapse.';

/** @typedef {{amount: string, until: string, reset: boolean}} QuotaRow */

/**
 * @param {Me} me
 * @param {Course} course
 */
export default function quota(me, course) {
  const first = today(course.zone);
  const [editor, picture] = [h('div'), h('div.frac-sticky')];
  let saved = course.settings.quota.map(each => ({ ...each, amount: String(each.amount) }));
  let rows = structuredClone(saved);
  /** @type {Parameters<typeof saveTerms>[0]} */
  let opened = course;
  const isEdited = () => JSON.stringify(rows) !== JSON.stringify(saved);
  /** @param {QuotaRow} each */
  const hasEnded = each => each.until < first && saved.some(({ until }) => until === each.until);
  const draw = () => fill(picture, section('Allowance over time', outlook(course, rows, first)));

  /**
   * @param {QuotaRow[]} next
   * @param {number} [focus]
   */
  function setRows(next, focus) {
    rows = next;
    const inputs = rows.map((each, index) => {
      const remove = () => setRows(rows.toSpliced(index, 1), Math.min(index, rows.length - 2));
      return inputRow(each, index, { ended: hasEnded(each), off: !course.editable, remove, draw });
    });
    const titles = ['Last day', 'Credits', 'Reset', h('span.visually-hidden', 'Actions')];
    const head = h(
      'tr',
      titles.map(title => h('th', { scope: 'col' }, title))
    );
    fill(
      editor,
      rows.length
        ? h('table.table.table-sm.table-borderless', h('thead', head), h('tbody', inputs))
        : empty('With no rows, only the budget limits what students spend.')
    );
    draw();
    if (focus !== undefined) inputs[focus]?.querySelector('input')?.focus();
  }

  const add = () => {
    const { amount = '1', until = '', reset = true } = rows.at(-1) ?? {};
    const last = addDays(until >= first ? until : addDays(first, -1), 7);
    setRows([...rows, { amount, until: last, reset }], rows.length);
  };
  const weekly = () => {
    const ended = rows.filter(hasEnded);
    // After a row with no reset, amounts are running totals that include it.
    const running = ended.at(-1)?.reset === false ? ended.at(-1) : undefined;
    askForWeeks(first, running, weeks => setRows([...ended, ...weeks]));
  };
  const save = async () => {
    const sent = structuredClone(rows);
    opened = { ...(await saveTerms(opened, { quota: sent })), route: course.route };
    saved = sent;
    return 'The quota was saved.';
  };
  setRows(rows);
  guard(isEdited);
  const tools = [button('Add a row', add), button('So much a week…', weekly)];
  const body = course.editable ? form(editor, 'Save the quota', save, { others: tools }) : editor;
  return [
    !course.settings.credits && notice('info', 'Credits are off here, so no quota applies.'),
    h('div.frac-columns', section('Quota for each student', [note(RULE), body]), picture)
  ];
}

/**
 * @param {QuotaRow} each
 * @param {number} index
 * @param {{ended: boolean, off: boolean, remove: () => void, draw: () => void}} options
 */
function inputRow(each, index, { ended, off, remove, draw }) {
  /** @type {(look: string, key: keyof QuotaRow, label: string, attributes: Attributes) => Child} */
  const input = (look, key, label, attributes) =>
    h(
      'td',
      h(`input.${look}`, {
        name: `quota.${index}.${key}`,
        'aria-label': `${label} of row ${index + 1}`,
        disabled: off || (ended && key !== 'amount'),
        ...attributes,
        oninput: ({ target }) => {
          if (key === 'reset') each.reset = target.checked;
          else each[key] = target.value.trim();
          draw();
        }
      })
    );
  const text = 'form-control.form-control-sm';
  const removal = { type: 'button', onclick: remove, 'aria-label': `Remove row ${index + 1}` };
  return h(
    'tr',
    input(text, 'until', 'Last day', { type: 'date', value: each.until, required: true }),
    input(text, 'amount', 'Credits', { inputmode: 'decimal', value: each.amount, required: true }),
    input('form-check-input', 'reset', 'Reset', { type: 'checkbox', checked: each.reset }),
    h(
      'td.frac-actions',
      ended
        ? h('span.frac-more', 'Ended')
        : !off && h('button.btn.btn-sm.frac-action', removal, 'Remove')
    )
  );
}

/**
 * @param {string} first
 * @param {QuotaRow | undefined} running An ended row whose total the first week adds to.
 * @param {(rows: QuotaRow[]) => void} use
 */
function askForWeeks(first, running, use) {
  const carried = Number(running?.amount ?? 0);
  /** @param {string} value */
  const date = value => ({ type: 'date', required: true, min: first, value });
  const content = [
    h('p', 'This takes the place of the rows that have not ended. Nothing is saved yet.'),
    h('p', 'No credits are given for the time before From.'),
    amountField('Credits a week', 'weekly', { required: true }),
    beside(field('From', 'from', date(first)), field('To', 'to', date(addDays(first, 97)))),
    check('Unused credits carry over to the next week', 'carry')
  ];
  ask('So much a week', content, 'Fill in the rows', ({ weekly, from, to, carry }) => {
    const weeks = Math.floor((Date.parse(to) - Date.parse(from)) / (7 * DAY_MS)) + 1;
    if (!(Number(weekly) >= 0)) throw new Refusal('weekly: expected a number, such as 1.2.');
    if (!(weeks > 0 && weeks <= MOST_ROWS)) {
      throw new Refusal(`to: expected a day after the first, by at most ${MOST_ROWS} weeks.`);
    }
    /** @param {number} index */
    const amountOf = index =>
      carry || index === 0 ? carried + weekly * (index + 1) : Number(weekly);
    // Until the first week, students have only what an earlier running total left them.
    const pause = { amount: String(carried), until: addDays(from, -1), reset: !running };
    use([
      ...(from > first ? [pause] : []),
      ...Array.from({ length: weeks }, (_, index) => ({
        amount: String(Number(amountOf(index).toFixed(6))),
        until: index === weeks - 1 ? to : addDays(from, 7 * index + 6),
        reset: index === weeks - 1 || !carry
      }))
    ]);
  });
}

/**
 * Each row with `total`: the most that a student can have spent in all by its end.
 * @param {QuotaRow[]} rows
 */
function withTotals(rows) {
  let [lapsed, most] = [0, 0];
  return rows.map(({ amount, until, reset }) => {
    most = Math.max(most, Number(amount));
    const total = lapsed + most;
    if (reset) [lapsed, most] = [total, 0];
    return { amount: Number(amount), until, total, end: Date.parse(until) + DAY_MS };
  });
}

/**
 * @param {Course} course
 * @param {QuotaRow[]} typed
 * @param {string} first
 */
function outlook(course, typed, first) {
  const rows = withTotals(typed);
  /** @type {(each: Item<typeof rows>, index: number) => boolean} */
  const sound = (each, index) =>
    Number.isFinite(each.amount) && each.amount >= 0 && each.end > (rows[index - 1]?.end ?? 0);
  if (!rows.length) return empty('There is no quota to plot.');
  if (!rows.every(sound)) return empty('Each row needs a number, and a later day than the last.');
  const { total, until, end } = rows[rows.length - 1];
  const budget = course.settings.budget === null ? null : Number(course.settings.budget);
  const now = Date.parse(first);
  const begin = Math.min(now, rows[0].end - (rows[1] ? rows[1].end - rows[0].end : 7 * DAY_MS));
  /** @param {number} time */
  const share = time => (time - begin) / (end - begin);
  const bars = rows.map((each, index) => ({
    from: share(rows[index - 1]?.end ?? begin),
    to: share(each.end),
    date: each.until,
    values: [each.total, each.amount],
    title: `By ${shortDate(each.until)}: ${credits(each.amount)}, and ${credits(each.total)} in all`
  }));
  const exposure = total * course.students;
  const over =
    'The quotas add up to more than the budget. If it runs out, every paid server stops.';
  return [
    plot({
      summary: `A student may spend ${credits(total)} credits in all by ${until}.`,
      series: ['In all, by then', 'Since the last reset'],
      bars,
      mark: now < end && { at: share(now), text: 'Today' }
    }),
    figures(
      ['Each student', credits(total), `in all, by ${shortDate(until)}`],
      ['Total exposure', credits(exposure), `for ${count(course.students, 'student')}`],
      ['Budget', limit(budget)]
    ),
    budget !== null && exposure > budget && notice('warning', over)
  ];
}
