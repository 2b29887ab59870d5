// A table that can be searched and sorted, and shows a long list a part at a time.

import { h, morph } from './dom.js';
import { button, empty, muted, row } from './parts.js';
import { number } from './words.js';

const STEP = 50;
const SEARCH_FROM = 10;
const collator = new Intl.Collator(undefined, { numeric: true });

/** @typedef {{text: string, order?: string, down?: boolean, most: number}} State */

/**
 * By the table's label, so that a refresh keeps them.
 * @type {Map<string, State>}
 */
const states = new Map();

/**
 * @template Row
 * @param {string} label
 * @param {Columns<Row>} givenColumns
 * @param {Row[]} rows
 * @param {object} [options]
 * @param {(row: Row) => string | number} [options.key]
 * @param {((row: Row) => string) | false} [options.search] The text that a search looks in.
 * @param {string} [options.none] Shown when there are no rows.
 * @param {string} [options.order] The column to sort by at first. Numbers start with the largest.
 * @param {number} [options.step] How many rows to show at first.
 * @returns {HTMLElement | null}
 */
export function table(label, givenColumns, rows, options = {}) {
  const { key, search, none, order, step = STEP } = options;
  const columns = givenColumns.filter(Boolean);
  if (!rows.length) return none ? empty(none) : null;
  const down = Boolean(columns.find(column => column.title === order)?.numeric);
  const state = states.get(label) ?? { text: '', order, down, most: step };
  states.set(label, state);
  /**
   * @param {(control: HTMLInputElement) => Partial<State>} changes
   * @returns {(event: Event) => void}
   */
  const change = changes => event => {
    const control = /** @type {HTMLInputElement} */ (event.currentTarget);
    Object.assign(state, changes(control));
    const [old, fresh] = [control.closest('.frac-table'), table(label, columns, rows, options)];
    if (old && fresh) morph(old, fresh);
  };

  const found = rows.filter(each => !search || search(each).toLowerCase().includes(state.text));
  const by = columns.find(column => column.title === state.order)?.sort;
  if (by) found.sort((a, b) => compare(by(a), by(b)) * (state.down ? -1 : 1));
  const shown = found.slice(0, state.most);

  /** @param {Column<Row>} column */
  const look = ({ title, numeric, minor }) =>
    [numeric && 'frac-number', !title && 'frac-actions', minor && 'd-none d-md-table-cell']
      .filter(Boolean)
      .join(' ');
  /** @param {Column<Row>} column */
  const header = column => {
    const { title, sort, numeric } = column;
    const current = title === state.order;
    const onclick = change(() => ({ order: title, down: current ? !state.down : numeric }));
    const direction = current && (state.down ? 'descending' : 'ascending');
    return h(
      'th',
      { scope: 'col', class: title && look(column), 'aria-sort': direction },
      sort ? h('button', { type: 'button', onclick }, title) : title,
      !title && h('span.visually-hidden', 'Actions')
    );
  };
  /** @param {Row} each */
  const cells = each =>
    columns.map(column => h('td', { class: look(column) }, (column.cell ?? column.sort)?.(each)));
  return h(
    'div.frac-table',
    { 'data-key': label },
    Boolean(search && (rows.length >= SEARCH_FROM || state.text)) &&
      h('input.form-control.frac-search', {
        type: 'search',
        placeholder: 'Search',
        'aria-label': `Search: ${label}`,
        oninput: change(input => ({ text: input.value.trim().toLowerCase(), most: step }))
      }),
    h(
      'div.table-responsive',
      { role: 'group', 'aria-label': label, tabindex: 0 },
      h(
        'table.table',
        { 'aria-label': label },
        h('thead', h('tr', columns.map(header))),
        h(
          'tbody',
          shown.map(each => h('tr', { 'data-key': key?.(each) }, cells(each)))
        )
      )
    ),
    !found.length && empty('Nothing matches.'),
    shown.length < found.length &&
      row(
        button(
          'Show more',
          change(() => ({ most: state.most * 4 }))
        ),
        muted(`${number(shown.length)} of ${number(found.length)}`)
      )
  );
}

/**
 * A column that shows one number of each row, and sorts by it.
 * @template {string} Key
 * @template {number | null} Value
 * @param {string} title
 * @param {Key} key
 * @param {(value: Value) => Child} write
 * @returns {Column<Record<Key, Value>>}
 */
export const numberColumn = (title, key, write) => ({
  title,
  numeric: true,
  sort: each => each[key],
  cell: each => write(each[key])
});

/**
 * @param {SortKey} a
 * @param {SortKey} b
 */
function compare(a, b) {
  if (typeof a === 'string' && typeof b === 'string') return collator.compare(a, b);
  return (a ?? -Infinity) < (b ?? -Infinity) ? -1 : Number(a !== b);
}
