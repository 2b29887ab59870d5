/** The countdown to the server's stop, and the saving of documents before it. */

import React from 'react';

import type { Stop } from '../api';
import { Command } from '../context';
import type { Context, Props } from '../context';
import { Shape } from '../icons';
import { Action } from '../panel/parts';
import { countdown } from '../words';
import { LAST_CALL_S, useHiding, useTick } from './timing';

const SAVE_EVERY_MS = 3000;

/** A stop that the service no longer confirms may not come, but saving for it costs nothing. */
export function saveBeforeStops({ model, documents }: Context): void {
  let warned = false;
  let saving = false;
  let failed: string[] = [];
  const save = () => {
    const stop = model.lease?.stop;
    if (!stop?.warn || model.disconnected || model.stopping) {
      warned = false;
      failed = [];
    } else if (!saving && (!warned || Math.abs(model.secondsUntil(stop.at)) < LAST_CALL_S)) {
      warned = saving = true;
      // Lab shows a dialog for each failure, so a document gets one try.
      void documents.save(failed).then(more => {
        failed.push(...more);
        saving = false;
      });
    }
  };
  model.changed.connect(() => !warned && save());
  setInterval(save, SAVE_EVERY_MS);
}

export function StopBanner({ context, stop }: Props & { stop: Stop }): JSX.Element | null {
  const { model, documents, trans } = context;
  useTick();
  const leftS = model.secondsUntil(stop.at);
  const [hidden, hide] = useHiding(leftS);
  if (hidden) {
    return null;
  }
  const mayMove = model.hasSlice && !model.onDemand && !model.lease?.lab && !model.lease?.restarts;
  return (
    <div className="fs-Banner fs-mod-stop">
      <Shape of="warning" />
      <div className="fs-Banner-text">
        <strong role="timer">
          {leftS > 0
            ? trans.__('Your server stops in %1', countdown(leftS))
            : trans.__('Your server is about to stop')}
        </strong>
        <span role="alert">{stop.message}</span>
        <span className="fs-Hint">
          {documents.unsaved.length
            ? trans.__('Your open documents will be saved first.')
            : trans.__('Your open documents are saved.')}
        </span>
      </div>
      <div className="fs-Actions">
        {stop.can_keep_running && (
          <Action context={context} command={Command.keepRunning} main>
            {trans.__('Keep running')}
          </Action>
        )}
        {model.lease?.stop_when_job_ends && stop.reason === 'user' && (
          <Action context={context} command={Command.stopAfterJob} main>
            {trans.__('Keep running')}
          </Action>
        )}
        {mayMove && (
          <Action context={context} command={Command.giveBack}>
            {trans.__('Carry on without a GPU')}
          </Action>
        )}
        {!stop.can_keep_running && (
          <button className="fs-Button" onClick={hide}>
            {trans.__('Hide')}
          </button>
        )}
      </div>
    </div>
  );
}
