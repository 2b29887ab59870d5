// Plots. Positions across are percentages, so a plot fits any width and its text keeps its size.

import { h } from './dom.js';
import { count, number, shortDate } from './words.js';

const HEIGHT = 180;
const MOST_LABELS = 4.5;
const MOST_LABELS_WITH_TIMES = 2.4;

/**
 * @param {number} most
 * @param {boolean} [whole] No level is a fraction.
 */
function ticks(most, whole) {
  const rough = Math.max((most || 1) / 4, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, n) => n * step);
}

/** @param {number} share */
const across = share => `${(100 * share).toFixed(3)}%`;

/** @param {string} date An hour, a day or a month. */
function label(date) {
  if (date.length > 10) return `${shortDate(date.slice(0, 10))}, ${date.slice(11, 16)}`;
  if (date.length === 10) return shortDate(date);
  const parts = /** @type {const} */ ({ month: 'short', year: 'numeric', timeZone: 'UTC' });
  return new Date(date).toLocaleDateString(undefined, parts);
}

/**
 * `from` and `to` are its edges, from 0 to 1. It has a value for each series, and perhaps a `level`
 * for the plot's line. `date` is an hour, a day or a month, in ISO 8601.
 * @typedef {{from: number, to: number, date: string, values: number[], level?: number,
 *   title: string}} Bar
 */

/**
 * Series are drawn over each other, so the largest comes first.
 * @param {{summary: string, series: string[], bars: Bar[], mark?: {at: number,
 *   text: string} | false, line?: string, whole?: boolean}} parts
 */
export function plot({ summary, series, bars, mark, line, whole }) {
  const highest = bars.reduce((found, bar) => Math.max(found, bar.level ?? 0, ...bar.values), 0);
  const levels = ticks(highest, whole);
  /** @param {number} value */
  const y = value => HEIGHT * (1 - Math.max(0, value) / Math.max(...levels));
  /** @param {number} index */
  const look = index => `frac-series-${series.length - index}`;
  let labelled = -1;
  const dated = bars.filter(({ from, to, date }) => {
    const most = date.includes('T') ? MOST_LABELS_WITH_TIMES : MOST_LABELS;
    const hasRoom = (from + to) / 2 - labelled >= 1 / most;
    if (hasRoom) labelled = (from + to) / 2;
    return hasRoom;
  });
  /** @param {Bar} bar */
  const shapes = ({ from, to, values, title }) => {
    const gap = Math.min(0.004, (to - from) / 8);
    const place = { x: across(from + gap), width: across(to - from - 2 * gap) };
    return h(
      'g.frac-bar',
      h('title', title),
      h('rect.frac-lane', { ...place, y: 0, height: HEIGHT }),
      values.map((value, index) =>
        h(`rect.${look(index)}`, { ...place, y: y(value), height: HEIGHT - y(value) })
      )
    );
  };
  /** @param {Bar} bar */
  const level = ({ from, to, level = 0 }) =>
    h('line.frac-mark', { x1: across(from), x2: across(to), y1: y(level), y2: y(level) });
  return h(
    'figure.frac-plot',
    h(
      'figcaption',
      series.map((name, index) => h('span', h(`i.${look(index)}`), name)),
      line && h('span', h('i.frac-line-key'), line)
    ),
    h(
      'svg',
      { role: 'img', 'aria-label': summary, width: '100%', height: HEIGHT },
      levels.map(at => [
        h('line', { x1: 0, x2: '100%', y1: y(at), y2: y(at) }),
        h('text', { x: -8, y: y(at) + 4, 'text-anchor': 'end' }, number(at, 6))
      ]),
      bars.map(shapes),
      line && bars.map(level),
      dated.map(({ from, to, date }) => {
        const place = { x: across((from + to) / 2), y: HEIGHT + 18, 'text-anchor': 'middle' };
        return h('text.frac-date', place, label(date));
      }),
      mark && [
        h('line.frac-mark', { x1: across(mark.at), x2: across(mark.at), y1: 0, y2: HEIGHT }),
        h(
          'text',
          { x: across(mark.at), y: -5, 'text-anchor': mark.at < 0.5 ? 'start' : 'end' },
          mark.text
        )
      ]
    )
  );
}

/**
 * Rows of a report by hour, day or month, which each row's `name` gives.
 * @template {string} Key
 * @param {({name: string} & Record<NoInfer<Key>, number>)[]} rows
 * @param {[name: string, field: Key][]} series
 * @param {(value: number) => string} write
 * @param {object} [options]
 * @param {string} [options.by]
 * @param {[name: string, field: Key]} [options.line] Drawn across the bars.
 * @param {boolean} [options.peaks] The values are peaks, which cannot be added up.
 * @param {boolean} [options.whole] The values are counts.
 */
export function timePlot(rows, series, write, { by = 'day', line, peaks, whole } = {}) {
  const all = line ? [...series, line] : series;
  const bars = rows.map((row, index) => ({
    from: index / rows.length,
    to: (index + 1) / rows.length,
    date: row.name,
    values: series.map(([, key]) => row[key]),
    level: line && row[line[1]],
    title: [label(row.name), ...all.map(([name, key]) => `${name}: ${write(row[key])}`)].join('\n')
  }));
  const totals = all.map(([name, key]) => {
    const total = rows.reduce((x, row) => (peaks ? Math.max(x, row[key]) : x + row[key]), 0);
    return `${name}: ${write(total)} ${peaks ? 'at most' : 'in all'}`;
  });
  const summary = `By ${by}, over ${count(rows.length, by)}. ${totals.join('. ')}.`;
  return plot({ summary, series: series.map(([name]) => name), bars, line: line?.[0], whole });
}
