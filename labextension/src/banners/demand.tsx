/** The banners of an on-demand slice. They are about the GPU alone: the server stays. */

import React, { useState } from 'react';

import type { OnDemand, Release } from '../api';
import { LONG_WAIT_S } from '../attention';
import { Command } from '../context';
import type { Props } from '../context';
import { Shape } from '../icons';
import { Action, NotifyAction } from '../panel/parts';
import { countdown } from '../words';
import { useHiding, useTick } from './timing';

export function ReleaseBanner({
  context,
  release
}: Props & { release: Release }): JSX.Element | null {
  const { model, trans, words } = context;
  useTick();
  const leftS = model.secondsUntil(release.at);
  const [hidden, hide] = useHiding(leftS);
  if (hidden) {
    return null;
  }
  const [soon, now, outcome] = release.parks
    ? [
        trans.__('Your GPU work will be parked in %1', countdown(leftS)),
        trans.__('Your GPU work is about to be parked'),
        trans.__('It will pause, and your variables will be kept.')
      ]
    : [
        trans.__('Your GPU work will be ended in %1', countdown(leftS)),
        trans.__('Your GPU work is about to be ended'),
        words.ending(model.memory?.holders ?? [])
      ];
  return (
    <div className="fs-Banner fs-mod-demand">
      <Shape of={release.parks ? 'parked' : 'warning'} />
      <div className="fs-Banner-text">
        <strong role="timer">{leftS > 0 ? soon : now}</strong>
        <span role="alert">{release.message}</span>
        <span className="fs-Hint">
          {outcome} {trans.__('Your server and your files stay.')}
        </span>
      </div>
      <div className="fs-Actions">
        <Action context={context} command={Command.giveBack}>
          {trans.__('Give it back now')}
        </Action>
        <button className="fs-Button" onClick={hide}>
          {trans.__('Hide')}
        </button>
      </div>
    </div>
  );
}

/** A short wait gets none. */
export function WaitBanner({
  context,
  onDemand
}: Props & { onDemand: OnDemand }): JSX.Element | null {
  const { model, trans, words } = context;
  const [since] = useState(model.clock);
  const [hidden, setHidden] = useState(false);
  useTick();
  if (hidden || model.clock - since < LONG_WAIT_S) {
    return null;
  }
  return (
    <div className="fs-Banner fs-mod-demand">
      <Shape of="waiting" />
      <div className="fs-Banner-text">
        <strong role="alert">{trans.__('Your code is waiting for the GPU')}</strong>
        <span>{words.waitForGpu(onDemand.position, onDemand.estimate_s)}</span>
        <span className="fs-Hint">
          {trans.__('It goes on by itself when your turn comes. Interrupt it to stop waiting.')}
        </span>
      </div>
      <div className="fs-Actions">
        <NotifyAction context={context} />
        <button className="fs-Button" onClick={() => setHidden(true)}>
          {trans.__('Hide')}
        </button>
      </div>
    </div>
  );
}
