// Plots. Positions across are percentages, so a plot fits any width and its text keeps its size.

import { h } from './dom.js';
import { number, shortDate } from './words.js';

const HEIGHT = 180;
const MOST_LABELS = 4.5;

/** @param {number} most */
function ticks(most) {
  const rough = (most || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, n) => n * step);
}

/** @param {number} share */
const across = share => `${(100 * share).toFixed(3)}%`;

/**
 * `from` and `to` are its edges, from 0 to 1. It has a value for each series.
 * @typedef {{from: number, to: number, date: string, values: number[], title: string}} Bar
 */

/**
 * Series are drawn over each other, so the largest comes first.
 * @param {{summary: string, series: string[], bars: Bar[], mark?: {at: number,
 *   text: string} | false}} parts
 */
export function plot({ summary, series, bars, mark }) {
  const levels = ticks(Math.max(0, ...bars.flatMap(bar => bar.values)));
  /** @param {number} value */
  const y = value => HEIGHT * (1 - Math.max(0, value) / Math.max(...levels));
  /** @param {number} index */
  const look = index => `frac-series-${series.length - index}`;
  let labelled = -1;
  const dated = bars.filter(({ from, to }) => {
    const hasRoom = (from + to) / 2 - labelled >= 1 / MOST_LABELS;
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
  return h(
    'figure.frac-plot',
    h(
      'figcaption',
      series.map((name, index) => h('span', h(`i.${look(index)}`), name))
    ),
    h(
      'svg',
      { role: 'img', 'aria-label': summary, width: '100%', height: HEIGHT },
      levels.map(level => [
        h('line', { x1: 0, x2: '100%', y1: y(level), y2: y(level) }),
        h('text', { x: -8, y: y(level) + 4, 'text-anchor': 'end' }, number(level, 6))
      ]),
      bars.map(shapes),
      dated.map(({ from, to, date }) => {
        const place = { x: across((from + to) / 2), y: HEIGHT + 18, 'text-anchor': 'middle' };
        return h('text.frac-date', place, shortDate(date));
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
 * Rows of a usage report by day.
 * @param {Usage[]} days
 * @param {[name: string, field: FieldOf<Usage, number>][]} series
 * @param {(value: number) => string} write
 */
export function dayPlot(days, series, write) {
  const bars = days.map((day, index) => ({
    from: index / days.length,
    to: (index + 1) / days.length,
    date: day.name,
    values: series.map(([, key]) => day[key]),
    title: [
      shortDate(day.name),
      ...series.map(([name, key]) => `${name}: ${write(day[key])}`)
    ].join('\n')
  }));
  const totals = series.map(
    ([name, key]) => `${name}: ${write(days.reduce((sum, day) => sum + day[key], 0))} in all`
  );
  const summary = `By day, over ${days.length} days. ${totals.join('. ')}.`;
  return plot({ summary, series: series.map(([name]) => name), bars });
}
