/** The panel's sections on the slice: its VRAM, its share of the card, and its neighbours. */

import React from 'react';

import type { Cause, Holder, Level } from '../api';
import { Command } from '../context';
import type { Props } from '../context';
import { Shape } from '../icons';
import { Frame, Series, timeAxis } from './chart';
import { Action, Facts, Section } from './parts';

const HEADROOM = 1.08;
const HEIGHTS: Record<Level, number> = { unknown: 0, steady: 20, noticeable: 58, noisy: 100 };
const LONGEST_READING_S = 15;

export function Vram({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { memory, points, view } = model;
  if (!memory || !view) {
    return null;
  }
  const top = Math.max(memory.limit_mib, memory.peak_mib) * HEADROOM;
  const shown = [...points, [view.clock, memory.used_mib, memory.peak_mib] as const];
  const series = { context, top };
  return (
    <Section name="Vram" title={trans.__('VRAM')}>
      <Frame
        context={context}
        description={trans.__('VRAM used over time')}
        legend={[
          ['area', trans.__('Used %1', words.size(memory.used_mib))],
          ['peak', trans.__('Peak %1', words.size(memory.peak_mib))],
          ['limit', trans.__('Allocated %1', words.size(memory.limit_mib))]
        ]}
      >
        <Series {...series} style="limit" values={[[-Infinity, memory.limit_mib]]} />
        <Series {...series} style="peak" values={shown.map(([at, , peak]) => [at, peak])} />
        <Series {...series} style="area" values={shown.map(([at, used]) => [at, used])} />
      </Frame>
      {memory.holders.length ? (
        <ul className="fs-Holders">
          {memory.holders.map(holder => (
            <HolderRow key={holder.kind + holder.id} context={context} holder={holder} />
          ))}
        </ul>
      ) : (
        <p className="fs-Hint">{trans.__('No notebook or terminal holds VRAM.')}</p>
      )}
      <Facts
        rows={[
          [trans.__('Taken by the driver'), memory.unseen_mib ? words.size(memory.unseen_mib) : ''],
          [trans.__('Out-of-memory errors'), memory.refusals ? String(memory.refusals) : '']
        ]}
      />
    </Section>
  );
}

function HolderRow({ context, holder }: Props & { holder: Holder }): JSX.Element {
  const { trans, words } = context;
  const name = words.holder(holder);
  return (
    <li>
      <span className="fs-Holders-name" title={name}>
        {name}
      </span>
      <span>{words.size(holder.mib)}</span>
      {holder.kind !== 'process' && (
        <Action
          context={context}
          command={Command.shutDown}
          args={{ kind: holder.kind, id: holder.id }}
          name={trans.__('Shut down %1', name)}
        >
          {trans.__('Shut down')}
        </Action>
      )}
    </li>
  );
}

export function Compute({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { lease, points } = model;
  if (!lease?.vram_mib) {
    return null;
  }
  const promised = lease.paced ? lease.compute_percent : null;
  const received = lease.meter?.received_percent ?? null;
  const shares = points.map(([at, , , share]): [number, number] => [at, share ?? 0]);
  const top = Math.max((promised ?? 100) * 1.25, ...shares.map(([, share]) => share * HEADROOM));
  const legend: [string, string][] = [['area', trans.__('Received')]];
  let promise = trans.__('No fixed share');
  if (promised !== null) {
    legend.push(['limit', trans.__('Promised')]);
    promise = lease.burst
      ? trans.__('%1 of the card, and idle time', words.percent(promised, 1))
      : trans.__('%1 of the card', words.percent(promised, 1));
  }
  return (
    <Section name="Compute" title={trans.__('Compute')}>
      <Facts
        rows={[
          [trans.__('Promised'), promise],
          [
            trans.__('Received'),
            received === null
              ? trans.__('No GPU work lately')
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
  if (!lease?.vram_mib) {
    return null;
  }
  const { meter, card } = lease;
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
          [trans.__('Other slices on the card'), card && String(Math.max(0, card.slices - 1))],
          [trans.__('Slowdown varied by'), spread === null ? null : words.percent(spread)],
          ...causes
            .filter(([, percent]) => percent >= 1)
            .map(([cause, percent]): [string, string] => [
              words.cause(cause),
              trans.__('%1 of the run time', words.percent(percent))
            ])
        ]}
      />
      <div className="fs-Actions">
        <Action context={context} command={Command.check}>
          {trans.__('Check my GPU')}
        </Action>
      </div>
    </Section>
  );
}
