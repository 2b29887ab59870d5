/** Each state has a shape of its own, so that none rests on colour. */

import { LabIcon } from '@jupyterlab/ui-components';
import React from 'react';

import type { Level, OnDemand } from './api';

export const sliceIcon = new LabIcon({
  name: 'fracspawner:slice',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M4 4h3V1h2v3h2V1h2v3h2V1h2v3h3v3h3v2h-3v2h3v2h-3v2h3v2h-3v3h-3v3h-2v-3h-2v3h-2v-3H9v3H7v-3H4v-3H1v-2h3v-2H1v-2h3V9H1V7h3zM6 6v12h12V6zM8 8h3.5v8H8z"/>
  </svg>`
});

export const backgroundIcon = new LabIcon({
  name: 'fracspawner:background',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd"
      d="M6 2h16v16H6zM8 4v12h12V4zM11.5 6l6 4-6 4zM2 6h2v14h14v2H2z"/>
  </svg>`
});

const SHAPES = {
  steady: 'M1 8h14',
  noticeable: 'M1 8q3.5-7 7 0t7 0',
  noisy: 'M1 9l2.5-6 2.5 11 3-12 2.5 11 1.5-6 2.5 2',
  unknown: 'M2 8h1m4.5 0h1m4.5 0h1',
  detached: 'M3 3h10v10H3z',
  waiting: 'M4 2h8L4 14h8z',
  attached: 'M3 3h10v10H3zM6 6h4v4H6zM8 8h.1',
  leaving: 'M8 3H3v10h5M7 8h7m-3-3l3 3-3 3',
  parked: 'M5.5 3v10m5-10v10',
  warning: 'M8 2l7 12H1zM8 6.5v3m0 2.3v.2'
};

export function Shape({ of }: { of: Level | OnDemand['state'] | 'warning' }): JSX.Element {
  return (
    <svg className={`fs-Shape fs-mod-${of}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[of]} />
    </svg>
  );
}

const NEARLY_FULL = 0.9;

export function nearlyFull(usedMib: number, limitMib: number): boolean {
  return usedMib >= NEARLY_FULL * limitMib;
}

/** A picture of figures that stand beside it as text. */
export function Gauge({ used, of }: { used: number; of: number }): JSX.Element {
  return (
    <span className={`fs-Gauge ${nearlyFull(used, of) ? 'fs-mod-full' : ''}`} aria-hidden="true">
      <span style={{ width: `${Math.min(100, (100 * used) / of)}%` }} />
    </span>
  );
}
