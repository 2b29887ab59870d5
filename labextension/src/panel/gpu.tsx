/** The panel's sections on the slice: its share of the card, and its neighbours. */

import React from 'react';

import type { Cause, Level } from '../api';
import { Command } from '../context';
import type { Props } from '../context';
import { Shape } from '../icons';
import { Frame, HEADROOM, Series, timeAxis } from './chart';
import { Action, Facts, Section } from './parts';

const HEIGHTS: Record<Level, number> = { unknown: 0, steady: 20, noticeable: 58, noisy: 100 };
const LONGEST_READING_S = 15;

export function Compute({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { lease, points } = model;
  if (!lease?.vram_mib || model.hasSeveralCards) {
    return null;
  }
  const promised = lease.paced ? lease.compute_percent : null;
  if (model.device?.vendor === 'amd') {
    const share =
      promised === null ? trans.__('No fixed share') : words.share(promised, model.device);
    return (
      <Section name="Compute" title={trans.__('Compute')}>
        <Facts
          rows={[
            [trans.__('Promised'), share],
            [trans.__('Received'), trans.__('Not measured')]
          ]}
        />
        <p className="fs-Hint">{trans.__('AMD slices have not been tested on a real card.')}</p>
      </Section>
    );
  }
  const received = lease.meter?.received_percent ?? null;
  const shares = points.map(([at, , , share]): [number, number] => [at, share ?? 0]);
  const top = Math.max((promised ?? 100) * 1.25, ...shares.map(([, share]) => share * HEADROOM));
  const legend: [string, string][] = [['area', trans.__('Received')]];
  // With `admission.compute_overcommit`, the shares on a card can sum past 100%.
  const overcommitted = (lease.card?.leased_percent ?? 0) > 100;
  const label = overcommitted ? trans.__('At most') : trans.__('Promised');
  let promise = trans.__('No fixed share');
  if (promised !== null) {
    legend.push(['limit', label]);
    promise = lease.burst
      ? trans.__('%1 of the card, and idle time', words.percent(promised, 1))
      : trans.__('%1 of the card', words.percent(promised, 1));
  }
  return (
    <Section name="Compute" title={trans.__('Compute')}>
      <Facts
        rows={[
          [label, promise],
          [
            trans.__('Received'),
            received === null
              ? model.hasMeter
                ? trans.__('No GPU work lately')
                : null
              : trans.__('%1 of the card', words.percent(received, 1))
          ]
        ]}
      />
      <Frame
        context={context}
        description={trans.__("Share of the card's time received, over time")}
        legend={legend}
        short
      >
        <Series context={context} top={top} style="area" values={shares} />
        {promised !== null && (
          <Series context={context} top={top} style="limit" values={[[-Infinity, promised]]} />
        )}
      </Frame>
    </Section>
  );
}

export function Neighbours({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { lease, readings } = model;
  if (!lease?.vram_mib || model.hasSeveralCards) {
    return null;
  }
  const { meter, card } = lease;
  const others: [string, string | null] = [
    trans.__('Other slices'),
    card && String(Math.max(0, card.slices - Number(model.holdsSlice)))
  ];
  const check = (
    <div className="fs-Actions">
      <Action context={context} command={Command.check}>
        {trans.__('Check my GPU')}
      </Action>
    </div>
  );
  if (!model.hasMeter) {
    return (
      <Section name="Neighbours" title={trans.__('Neighbours')}>
        <p className="fs-Level">
          <Shape of="unknown" />
          {trans.__('Unknown')}
        </p>
        <p className="fs-Verdict">{words.noMeter()}</p>
        <Facts rows={[others]} />
        {check}
      </Section>
    );
  }
  const level = meter?.level ?? 'unknown';
  const { x } = timeAxis(context);
  const levels: Level[] = ['steady', 'noticeable', 'noisy'];
  const causes = Object.entries(meter?.causes ?? {}) as [Cause, number][];
  const spread = meter?.spread_percent ?? null;
  return (
    <Section name="Neighbours" title={trans.__('Neighbours')}>
      <p className="fs-Level">
        <Shape of={level} />
        {words.level(level)}
      </p>
      <p className="fs-Verdict">{words.verdict(meter)}</p>
      <Frame
        context={context}
        description={trans.__('How much neighbours disturbed your work, over time')}
        legend={levels.map(each => [each, words.level(each)])}
        short
      >
        {readings.map(([at, each], index) => {
          const from = x(Math.max(readings[index - 1]?.[0] ?? 0, at - LONGEST_READING_S));
          const box = { x: from, width: x(at) - from, y: 100 - HEIGHTS[each] };
          return <rect key={at} className={`fs-mod-${each}`} {...box} height={HEIGHTS[each]} />;
        })}
      </Frame>
      <Facts
        rows={[
          others,
          [trans.__('Slowdown varied by'), spread === null ? null : words.percent(spread)],
          ...causes
            .filter(([, percent]) => percent >= 1)
            .map(([cause, percent]): [string, string] => [
              words.cause(cause),
              trans.__('%1 of the run time', words.percent(percent))
            ])
        ]}
      />
      {check}
    </Section>
  );
}
