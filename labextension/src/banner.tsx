/**
 * The banner for what has a deadline: a stop that is near, or a slice that is held.
 *
 * It takes no focus and blocks no work. Unlike a notification, "do not disturb" does not hide it.
 */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';
import React, { useEffect, useReducer, useState } from 'react';

import type { Line, Stop } from './api';
import { Command, useSignal } from './context';
import type { Context, Props } from './context';
import { Shape } from './icons';
import { Action } from './panel/parts';
import { countdown } from './words';

const LAST_CALL_S = 60;
const SAVE_EVERY_MS = 3000;

export function addBanner(context: Context): void {
  const widget = ReactWidget.create(<Banners context={context} />);
  widget.addClass('fs-Banners');
  Widget.attach(widget, document.body);
  saveBeforeStops(context);
}

/** A stop that the service no longer confirms may not come, but saving for it costs nothing. */
function saveBeforeStops({ model, documents }: Context): void {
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

function Banners({ context }: Props): JSX.Element | null {
  const { model, trans } = context;
  useSignal(model.changed);
  const { stop, line } = model.lease ?? {};
  const held = line?.position === 0 ? line : null;
  if (model.old || model.stopping || !(stop?.warn || held)) {
    return null;
  }
  return (
    <div role="region" aria-label={trans.__('Notices about your server')}>
      {stop?.warn && <StopBanner key={stop.reason} context={context} stop={stop} />}
      {held && <TurnBanner key={held.lease_id} context={context} line={held} />}
    </div>
  );
}

function useTick(): void {
  const [, tick] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    const timer = setInterval(tick, 500);
    return () => clearInterval(timer);
  }, []);
}

function StopBanner({ context, stop }: Props & { stop: Stop }): JSX.Element | null {
  const { model, documents, trans } = context;
  const [hiddenAtS, hideAt] = useState<number | null>(null);
  useTick();
  const leftS = model.secondsUntil(stop.at);
  if (hiddenAtS !== null && (leftS > LAST_CALL_S || hiddenAtS <= LAST_CALL_S)) {
    return null;
  }
  const mayMove = model.hasSlice && !model.lease?.lab && !model.lease?.restarts;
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
          <button className="fs-Button" onClick={() => hideAt(leftS)}>
            {trans.__('Hide')}
          </button>
        )}
      </div>
    </div>
  );
}

function TurnBanner({ context, line }: Props & { line: Line }): JSX.Element {
  const { model, trans, words } = context;
  useTick();
  return (
    <div className="fs-Banner fs-mod-turn">
      <div className="fs-Banner-text">
        <strong role="alert">{trans.__('Your turn: %1 is ready', line.profile_name)}</strong>
        {line.held_until && (
          <span role="timer">
            {trans.__('It is held for %1.', countdown(model.secondsUntil(line.held_until)))}
          </span>
        )}
        <span className="fs-Hint">
          {trans.__(
            '%1. Taking it saves your documents and restarts your kernels.',
            words.price(line.price)
          )}
        </span>
      </div>
      <div className="fs-Actions">
        <Action context={context} command={Command.takeTurn} main>
          {trans.__('Take the slice')}
        </Action>
        <Action context={context} command={Command.leaveLine}>
          {trans.__('Leave the line')}
        </Action>
      </div>
    </div>
  );
}
