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

/** The documents whose save for the coming stop has not succeeded, so far or at all. */
const unsettled = new Set<string>();

/** A stop that the service no longer confirms may not come, but saving for it costs nothing. */
export function saveBeforeStops({ model, documents }: Context): void {
  let warned = false;
  const save = () => {
    const stop = model.lease?.stop;
    if (!stop?.warn || model.disconnected || model.stopping) {
      warned = false;
      unsettled.clear();
    } else if (!warned || Math.abs(model.secondsUntil(stop.at)) < LAST_CALL_S) {
      warned = true;
      // Lab shows a dialog for each failure, so a document gets one try. Each is saved by itself,
      // so that a question about one holds up no other.
      for (const path of documents.unsaved.filter(each => !unsettled.has(each))) {
        unsettled.add(path);
        void documents.save([path]).then(failed => !failed.length && unsettled.delete(path));
      }
    }
  };
  model.changed.connect(() => !warned && save());
  setInterval(save, SAVE_EVERY_MS);
}

function savingText({ documents, trans }: Context): string {
  const { unsaved } = documents;
  const stuck = unsaved.filter(path => unsettled.has(path)).join(', ');
  if (stuck) {
    return trans.__('Not saved yet: %1.', stuck);
  }
  return unsaved.length
    ? trans.__('Your open documents will be saved first.')
    : trans.__('Your open documents are saved.');
}

export function StopBanner({ context, stop }: Props & { stop: Stop }): JSX.Element | null {
  const { model, trans } = context;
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
        <span className="fs-Hint">{savingText(context)}</span>
      </div>
      <div className="fs-Actions">
        {stop.can_keep_running && (
          <Action context={context} command={Command.keepRunning} main>
            {trans.__('Keep running')}
          </Action>
        )}
        {model.lease?.stop_when_job_ends && stop.reason === 'user' && (
          <Action context={context} command={Command.stopAfterJob} args={{ on: false }} main>
            {trans.__('Keep running')}
          </Action>
        )}
        {mayMove && (
          <Action context={context} command={Command.giveBack}>
            {model.unmeasured
              ? trans.__('Carry on without the device')
              : trans.__('Carry on without a GPU')}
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
