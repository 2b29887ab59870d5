/** The panel's section on the waiting line: a place in it, a turn that has come, or one missed. */

import React from 'react';

import type { Line } from '../api';
import { Command } from '../context';
import type { Props } from '../context';
import { Action, NotifyAction, Section, Warning } from './parts';

export function WaitingLine({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { line, missed_turn: missed } = model.lease ?? {};
  if (!line && !missed) {
    return null;
  }
  return (
    <Section name="Line" title={trans.__('Waiting line')}>
      {line && <Ticket {...{ context, line }} />}
      {!line && missed && (
        <>
          <Warning>{words.missedTurn(missed)}</Warning>
          <div className="fs-Actions">
            <Action context={context} command={Command.rejoinLine}>
              {trans.__('Join the line again')}
            </Action>
          </div>
        </>
      )}
    </Section>
  );
}

function Ticket({ context, line }: Props & { line: Line }): JSX.Element {
  const { app, model, trans, words } = context;
  const wait = words.expectedWait(line.estimate_s);
  return (
    <>
      <p>
        {line.position
          ? trans.__('You are number %1 for %2. %3', line.position, line.profile_name, wait)
          : trans.__('Your turn has come: %1 is held for you.', line.profile_name)}
      </p>
      {line.position > 0 && !model.hasSlice && (
        <>
          <label>
            <input
              type="checkbox"
              checked={line.start_when_ready}
              disabled={!app.commands.isEnabled(Command.startWhenReady)}
              onChange={({ target }) =>
                void app.commands.execute(Command.startWhenReady, { on: target.checked })
              }
            />
            {trans.__('Move me when my turn comes')}
          </label>
          <p className="fs-Hint">
            {trans.__('Moving restarts your kernels and starts the charge.')}
          </p>
        </>
      )}
      <div className="fs-Actions">
        {!line.position && (
          <Action context={context} command={Command.takeTurn} main>
            {trans.__('Take the slice')}
          </Action>
        )}
        {line.position > 0 && <NotifyAction context={context} />}
        <Action context={context} command={Command.leaveLine}>
          {trans.__('Leave the line')}
        </Action>
      </div>
    </>
  );
}
