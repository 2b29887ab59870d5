/** The panel's section on an on-demand slice: whether it is held, and what that costs or saves. */

import React from 'react';

import type { OnDemand } from '../api';
import type { Context, Props } from '../context';
import { Shape } from '../icons';
import { Facts, Section, Warning } from './parts';

export function Demand({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { onDemand } = model;
  if (!onDemand) {
    return null;
  }
  const { state, release, attached_s, saved } = onDemand;
  const parkedMib = model.memory?.parked.reduce((sum, { mib }) => sum + mib, 0);
  return (
    <Section name="Demand" title={trans.__('GPU')}>
      <p className="fs-Level">
        <Shape of={state} />
        {words.demandState(state)}
      </p>
      <p>{explanation(context, onDemand)}</p>
      {model.setback && <Warning>{model.setback}</Warning>}
      {state === 'attached' && onDemand.declines && (
        <Warning>{words.whyNotParked(onDemand)}</Warning>
      )}
      {release?.warn && (
        <Warning>
          {trans.__('You lose the slice at %1.', words.moment(release.at))} {release.message}
        </Warning>
      )}
      <Facts
        rows={[
          [trans.__('Parked in RAM'), parkedMib ? words.size(parkedMib) : null],
          [trans.__('Time paid for'), words.duration(attached_s)],
          [trans.__('Saved so far'), trans.__('%1 credits', words.credits(saved))]
        ]}
      />
    </Section>
  );
}

function explanation({ trans, words }: Context, onDemand: OnDemand): string {
  const { state, position, estimate_s, parks_after_s, declines } = onDemand;
  switch (state) {
    case 'detached':
      return trans.__('It is free of charge until your code uses it.');
    case 'waiting':
      return words.waitForGpu(position, estimate_s);
    case 'attached':
      return parks_after_s === null || declines
        ? trans.__('You pay until what uses it is shut down, or you give it back.')
        : trans.__(
            'After %1 without GPU work it is parked, and the charge stops.',
            words.duration(parks_after_s)
          );
    case 'leaving':
      return trans.__('What used it is being parked or ended. Your server stays.');
    case 'parked':
      return trans.__('It is free of charge. Your variables are kept, and come back when used.');
  }
}
