/** The panel's sections on the lease: credits, and ways to end it. */

import React from 'react';

import type { Lab } from '../api';
import { Command } from '../context';
import type { Props } from '../context';
import { Action, Facts, Section } from './parts';

export function Credits({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { lease, onDemand } = model;
  if (!lease) {
    return null;
  }
  const within = (time: string | null) =>
    time && trans.__('%1, in %2', words.moment(time), words.runningTime(model.secondsUntil(time)));
  const lab = (lab: Lab | null) => lab && `${lab.title}, ${words.moment(lab.start)}`;
  return (
    <Section name="Credits" title={trans.__('Credits')}>
      <Facts
        rows={[
          [trans.__('Paid by'), lease.team && trans.__('Your team %1', lease.team)],
          [
            lease.team ? trans.__('Team balance') : trans.__('Balance'),
            lease.remaining === null ? trans.__('No limit') : words.credits(lease.remaining)
          ],
          [
            onDemand ? trans.__('Price now') : trans.__('Price'),
            lease.lab ? trans.__('A lab seat') : words.price(lease.price)
          ],
          [trans.__('In use'), onDemand && !model.holdsSlice ? words.price(onDemand.price) : null],
          [trans.__('This run'), lease.charged ? words.credits(lease.charged) : null],
          [trans.__('Runs out'), within(model.paidUntil)],
          [trans.__('Next reset'), lease.next_reset && words.moment(lease.next_reset)],
          [trans.__('This lab ends'), within(lease.lab?.end ?? null)],
          [trans.__('Next lab'), lab(lease.next_lab)]
        ]}
      />
      <a href={context.statementUrl()} target="_blank" rel="noopener">
        {trans.__('Your statement')}
      </a>
    </Section>
  );
}

export function Controls({ context }: Props): JSX.Element | null {
  const { app, model, trans, words } = context;
  const { lease } = model;
  if (!lease || lease.lab) {
    return null;
  }
  return (
    <div className="fs-Controls">
      <div className="fs-Actions">
        {model.hasSlice && (
          <Action context={context} command={Command.giveBack}>
            {model.unmeasured ? trans.__('Give the device back') : trans.__('Give the GPU back')}
          </Action>
        )}
        <Action context={context} command={Command.change}>
          {model.hasSlice ? trans.__('Change slice…') : trans.__('Get a slice…')}
        </Action>
      </div>
      <label>
        <input
          type="checkbox"
          checked={lease.stop_when_job_ends}
          disabled={!app.commands.isEnabled(Command.stopAfterJob)}
          onChange={({ target }) =>
            void app.commands.execute(Command.stopAfterJob, { on: target.checked })
          }
        />
        {trans.__('Stop when my job ends')}
      </label>
      {!!lease.idle_limit_s && (
        <p className="fs-Hint">
          {trans.__('It also stops after %1 of idleness.', words.duration(lease.idle_limit_s))}
        </p>
      )}
    </div>
  );
}
