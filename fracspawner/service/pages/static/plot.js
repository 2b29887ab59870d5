// Plots. Positions across are percentages, so a plot fits any width and its text keeps its size.

import { h } from './dom.js';
import { number, shortDate } from './words.js';

const HEIGHT = 180;
const MOST_LABELS = 4.5;

function ticks(most) {
  const rough = (most || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  return Array.from({ length: Math.ceil((most || 1) / step - 1e-9) + 1 }, (_, n) => n * step);
}

const across = share => `${(100 * share).toFixed(3)}%`;

/**
 * Each bar is {from, to, date, values, title}: its edges from 0 to 1, and a value for each series.
 * Series are drawn over each other, so the largest comes first. `mark` is {at, text}.
 */
export function plot({ summary, series, bars, mark }) {
  const levels = ticks(Math.max(0, ...bars.flatMap(bar => bar.values)));
  const y = value => HEIGHT * (1 - Math.max(0, value) / levels.at(-1));
  const look = index => `frac-series-${series.length - index}`;
  let labelled = -1;
  const dated = bars.filter(({ from, to }) => {
    const hasRoom = (from + to) / 2 - labelled >= 1 / MOST_LABELS;
    if (hasRoom) labelled = (from + to) / 2;
    return hasRoom;
  });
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

/** Rows of a usage report by day. Each series is [its name, its field]. */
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
