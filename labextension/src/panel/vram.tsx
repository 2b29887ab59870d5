/** The panel's section on VRAM: how much is used over time, and by which notebook or terminal. */

import React from 'react';

import type { Holder, Point } from '../api';
import { Command } from '../context';
import type { Props } from '../context';
import { Shape } from '../icons';
import { Frame, HEADROOM, Series } from './chart';
import { Action, Facts, Section } from './parts';

/** As many as the server keeps a history of, and as there are colours. */
const BANDS = 4;

export function Vram({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { memory, points, view } = model;
  if (!memory || !view) {
    return null;
  }
  const top = Math.max(memory.limit_mib, memory.peak_mib) * HEADROOM;
  const held = Object.fromEntries(memory.holders.map(({ key, mib }) => [key, mib]));
  const shown: Point[] = [
    ...points,
    [view.clock, memory.used_mib, memory.peak_mib, null, held, {}]
  ];
  // Oldest first, so that a band keeps its place and its colour when another outgrows it.
  const since = (key: string) => shown.findIndex(point => key in point[4]);
  const bands = memory.holders
    .slice(0, BANDS)
    .map(({ key }) => key)
    .sort((a, b) => since(a) - since(b) || a.localeCompare(b));
  const stack = (count: number) =>
    shown.map(([at, , , , mib]): [number, number] => [
      at,
      bands.slice(0, count).reduce((sum, key) => sum + (mib[key] ?? 0), 0)
    ]);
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
        <Series {...series} style="area" values={shown.map(([at, used]) => [at, used])} />
        {bands
          .map((key, band) => (
            <Series key={key} {...series} style={`band${band}`} values={stack(band + 1)} />
          ))
          .reverse()}
        <Series {...series} style="limit" values={[[-Infinity, memory.limit_mib]]} />
        <Series {...series} style="peak" values={shown.map(([at, , peak]) => [at, peak])} />
      </Frame>
      {memory.holders.length + memory.parked.length ? (
        <ul className="fs-Holders">
          {memory.holders.map(holder => (
            <HolderRow key={holder.key} {...{ context, holder }} band={bands.indexOf(holder.key)} />
          ))}
          {memory.parked.map(holder => (
            <HolderRow key={`parked ${holder.key}`} {...{ context, holder }} parked />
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

function HolderRow({
  context,
  holder,
  band = -1,
  parked
}: Props & { holder: Holder; band?: number; parked?: boolean }): JSX.Element {
  const { trans, words } = context;
  const name = words.holder(holder);
  const size = words.size(holder.mib);
  return (
    <li>
      {parked ? (
        <Shape of="parked" />
      ) : (
        <span className={`fs-Key fs-mod-${band < 0 ? 'area' : `band${band}`}`} />
      )}
      <span className="fs-Holders-text">
        <span className="fs-Holders-name">{name}</span>
        <span className="fs-Hint">{parked ? trans.__('%1, parked in RAM', size) : size}</span>
      </span>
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
