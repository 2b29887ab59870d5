/** Small charts over the recent past. They share one time axis, so they can be read together. */

import React from 'react';
import type { ReactNode } from 'react';

import type { Props } from '../context';
import { HISTORY_S } from '../model';

export const HEADROOM = 1.08;
const SPANS_S = [120, 300, 600, HISTORY_S];

/** Percent of the chart's width, for a time on the server's clock. */
export function timeAxis({ model }: Props['context']): {
  spanS: number;
  x: (at: number) => number;
} {
  const now = model.view?.clock ?? 0;
  const spanS = SPANS_S.find(span => span >= now) ?? HISTORY_S;
  return { spanS, x: at => Math.max(0, 100 - (100 * (now - at)) / spanS) };
}

interface FrameProps extends Props {
  description: string;
  legend: [style: string, label: string][];
  short?: boolean;
  children: ReactNode;
}

export function Frame({ context, description, legend, short, children }: FrameProps): JSX.Element {
  const { trans, words } = context;
  return (
    <div className={`fs-Chart ${short ? 'fs-mod-short' : ''}`}>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={description}>
        {children}
      </svg>
      <div className="fs-Chart-axis" aria-hidden="true">
        <span>{trans.__('%1 ago', words.runningTime(timeAxis(context).spanS))}</span>
        <span>{trans.__('now')}</span>
      </div>
      <ul className="fs-Chart-legend">
        {legend.map(([style, label]) => (
          <li key={style}>
            <span className={`fs-Key fs-mod-${style}`} />
            {label}
          </li>
        ))}
      </ul>
    </div>
  );
}

interface SeriesProps extends Props {
  style: 'area' | 'peak' | 'limit' | `band${number}`;
  values: [clock: number, value: number][];
  top: number;
}

export function Series({ context, style, values, top }: SeriesProps): JSX.Element | null {
  if (!values.length) {
    return null;
  }
  const { x } = timeAxis(context);
  const y = (value: number) => (100 - (100 * Math.min(value, top)) / top).toFixed(1);
  const start = x(values[0][0]).toFixed(1);
  const steps = values.map(([at, value]) => `H${x(at).toFixed(1)}V${y(value)}`).join('');
  const line = `M${start} ${y(values[0][1])}${steps}H100`;
  const area = `${line}V100H${start}z`;
  if (style.startsWith('band')) {
    return <path className={`fs-Band fs-mod-${style}`} d={area} />;
  }
  return (
    <>
      {style === 'area' && <path className="fs-Series-fill fs-mod-area" d={area} />}
      <path className={`fs-Series fs-mod-${style}`} d={line} />
    </>
  );
}
