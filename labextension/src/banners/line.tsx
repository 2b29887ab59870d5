/** The banners of the waiting line. */

import React, { useState } from 'react';

import type { Line, MissedTurn } from '../api';
import { Command } from '../context';
import type { Context, Props } from '../context';
import { Shape } from '../icons';
import { Action } from '../panel/parts';
import { countdown } from '../words';
import { useTick } from './timing';

export function TurnBanner({ context, line }: Props & { line: Line }): JSX.Element {
  const { trans, words } = context;
  useTick();
  return (
    <div className="fs-Banner fs-mod-turn">
      <div className="fs-Banner-text">
        <strong role="alert">{trans.__('Your turn: %1 is ready', line.profile_name)}</strong>
        <span role="timer">{deadline(context, line)}</span>
        <span className="fs-Hint">
          {trans.__(
            '%1. Taking it saves your documents and restarts your kernels.',
            words.price(line.price)
          )}{' '}
          {!!line.options.team_pays && trans.__('Your team pays.')}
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

function deadline({ model, trans }: Context, line: Line): string | null {
  const stop = model.lease?.stop;
  if (!line.start_when_ready) {
    const until = line.held_until;
    return until && trans.__('It is held for %1.', countdown(model.secondsUntil(until)));
  }
  return stop?.warn
    ? trans.__('As you asked, you are moved in %1.', countdown(model.secondsUntil(stop.at)))
    : trans.__('As you asked, you are about to be moved.');
}

export function MissedTurnBanner({
  context,
  missed
}: Props & { missed: MissedTurn }): JSX.Element | null {
  const { trans, words } = context;
  const [hidden, setHidden] = useState(false);
  if (hidden) {
    return null;
  }
  return (
    <div className="fs-Banner fs-mod-missed">
      <Shape of="waiting" />
      <div className="fs-Banner-text">
        <strong role="alert">{trans.__('You missed your turn')}</strong>
        <span>{words.missedTurn(missed)}</span>
      </div>
      <div className="fs-Actions">
        <Action context={context} command={Command.rejoinLine} main>
          {trans.__('Join the line again')}
        </Action>
        <button className="fs-Button" onClick={() => setHidden(true)}>
          {trans.__('Hide')}
        </button>
      </div>
    </div>
  );
}
