// A table that can be searched and sorted, and shows a long list a part at a time.

import { h, morph } from './dom.js';
import { button, empty, muted, row } from './parts.js';
import { number } from './words.js';

const STEP = 50;
const SEARCH_FROM = 10;
const collator = new Intl.Collator(undefined, { numeric: true });
// By the table's label, so that a refresh keeps them.
const states = new Map();

/**
 * A column is {title, cell, sort, numeric}, where `cell` and `sort` take a row. Without `cell` it
 * shows what it sorts by. The options are {key, search, none, order, step}; `order` is the title
 * of the column to start by, and numbers start with the largest.
 */
export function table(label, givenColumns, rows, options = {}) {
  const { key, search, none, order, step = STEP } = options;
  const columns = givenColumns.filter(Boolean);
  if (!rows.length) return none ? empty(none) : null;
  if (!states.has(label)) {
    const down = Boolean(columns.find(column => column.title === order)?.numeric);
    states.set(label, { text: '', order, down, most: step });
  }
  const state = states.get(label);
  const change = changes => event => {
    Object.assign(state, changes(event));
    morph(event.currentTarget.closest('.frac-table'), table(label, columns, rows, options));
  };

  const found = rows.filter(each => !search || search(each).toLowerCase().includes(state.text));
  const by = columns.find(column => column.title === state.order)?.sort;
  if (by) found.sort((a, b) => compare(by(a), by(b)) * (state.down ? -1 : 1));
  const shown = found.slice(0, state.most);

  const header = ({ title, sort, numeric }) => {
    const current = title === state.order;
    const onclick = change(() => ({ order: title, down: current ? !state.down : numeric }));
    const direction = current && (state.down ? 'descending' : 'ascending');
    return h(
      'th',
      { scope: 'col', class: numeric && 'frac-number', 'aria-sort': direction },
      sort ? h('button', { type: 'button', onclick }, title) : title,
      !title && h('span.visually-hidden', 'Actions')
    );
  };
  const cells = each =>
    columns.map(({ title, cell, sort, numeric }) =>
      h('td', { class: title ? numeric && 'frac-number' : 'frac-actions' }, (cell ?? sort)(each))
    );
  return h(
    'div.frac-table',
    { 'data-key': label },
    Boolean(search && (rows.length >= SEARCH_FROM || state.text)) &&
      h('input.form-control.frac-search', {
        type: 'search',
        placeholder: 'Search',
        'aria-label': `Search: ${label}`,
        oninput: change(event => ({ text: event.target.value.trim().toLowerCase(), most: step }))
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

function compare(a, b) {
  if (typeof a === 'string' && typeof b === 'string') return collator.compare(a, b);
  return (a ?? -Infinity) < (b ?? -Infinity) ? -1 : Number(a !== b);
}
