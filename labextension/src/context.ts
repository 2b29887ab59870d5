/** What every part of the extension is given. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { TranslationBundle } from '@jupyterlab/translation';
import type { ISignal } from '@lumino/signaling';
import { useEffect, useReducer } from 'react';

import type { Documents } from './documents';
import type { HubPages } from './hub';
import type { SliceModel } from './model';
import type { Words } from './words';

export const Command = {
  open: 'fracspawner:open-panel',
  startAgain: 'fracspawner:start-again',
  keepRunning: 'fracspawner:keep-running',
  giveBack: 'fracspawner:give-back',
  change: 'fracspawner:change-slice',
  takeTurn: 'fracspawner:take-turn',
  leaveLine: 'fracspawner:leave-line',
  rejoinLine: 'fracspawner:rejoin-line',
  startWhenReady: 'fracspawner:start-when-ready',
  notify: 'fracspawner:notify',
  stopAfterJob: 'fracspawner:stop-after-job',
  runInBackground: 'fracspawner:run-in-background',
  openOutput: 'fracspawner:open-job-output',
  cancelJob: 'fracspawner:cancel-job',
  check: 'fracspawner:check',
  statement: 'fracspawner:statement',
  shutDown: 'fracspawner:shut-down-holder'
} as const;

/** schema/plugin.json */
export interface Preferences {
  statusBar: boolean;
  markCells: boolean;
  explainOutOfMemory: boolean;
  pollSeconds: number;
}

export interface Context {
  app: JupyterFrontEnd;
  model: SliceModel;
  documents: Documents;
  trans: TranslationBundle;
  words: Words;
  preferences: Preferences;
  /** Null outside a hub. */
  hub: HubPages | null;
  statementUrl: () => string;
}

export interface Props {
  context: Context;
}

/** Renders the component again whenever the signal fires. */
export function useSignal<S>(signal: ISignal<S, void>): void {
  const [, render] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    const slot = () => render();
    signal.connect(slot);
    render();
    return () => void signal.disconnect(slot);
  }, [signal]);
}
