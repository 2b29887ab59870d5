/** The status bar's item: one button, which opens the panel. */

import React from 'react';

import { Command, useSignal } from './context';
import type { Props } from './context';
import { Gauge, nearlyFull, Shape } from './icons';

const LOW_S = 15 * 60;

export function StatusItem({ context }: Props): JSX.Element | null {
  const { app, model, trans, preferences } = context;
  useSignal(model.changed);
  if (!preferences.statusBar || !model.view || (model.standalone && !model.memory)) {
    return null;
  }
  const label = model.stopped ? (
    <span className="fs-Status-stopped">
      <Shape of="warning" />
      {trans.__('Server stopped')}
    </span>
  ) : (
    <Figures context={context} />
  );
  return (
    <button
      className={`fs-Status ${model.old ? 'fs-mod-old' : ''}`}
      title={trans.__('Open the panel for your credits and GPU slice')}
      onClick={({ target }) => {
        const section = (target as Element).closest<HTMLElement>('[data-section]')?.dataset.section;
        void app.commands.execute(Command.open, { section });
      }}
    >
      {label}
    </button>
  );
}

function Figures({ context }: Props): JSX.Element {
  const { model, trans } = context;
  return (
    <>
      {model.old && (
        <span className="fs-Status-old">
          <Shape of="warning" />
          {model.lease ? trans.__('Old figures') : trans.__('Credits unknown')}
        </span>
      )}
      <Credits context={context} />
      <Demand context={context} />
      <Device context={context} />
      <Vram context={context} />
      <Neighbours context={context} />
      <Place context={context} />
    </>
  );
}

function Credits({ context: { model, trans, words } }: Props): JSX.Element | null {
  const { lease, timeLeftS } = model;
  if (!lease) {
    return null;
  }
  const low = timeLeftS !== null && timeLeftS < LOW_S;
  return (
    <>
      <span className={`fs-Status-credits ${timeLeftS === null ? '' : 'fs-mod-medium'}`}>
        {lease.remaining === null
          ? lease.profile_name
          : lease.team
            ? trans.__('%1 team credits', words.balance(lease.remaining))
            : trans.__('%1 credits', words.balance(lease.remaining))}
      </span>
      {timeLeftS !== null && (
        <span className="fs-Status-time">
          {low && <Shape of="warning" />}
          {low
            ? trans.__('Only %1 left', words.runningTime(timeLeftS))
            : trans.__('%1 left', words.runningTime(timeLeftS))}
        </span>
      )}
    </>
  );
}

function Demand({ context: { model, trans, words } }: Props): JSX.Element | null {
  if (!model.onDemand) {
    return null;
  }
  const { state, position, estimate_s, parked_mib, release } = model.onDemand;
  const until = release?.at ?? model.paidUntil;
  const free = !model.lease?.price && trans.__('no charge');
  const details = {
    detached: [free],
    waiting: [
      position && trans.__('number %1', position),
      estimate_s !== null && words.estimate(estimate_s)
    ],
    attached: [until && trans.__('%1 left', words.runningTime(model.secondsUntil(until)))],
    leaving: [],
    parked: [parked_mib && words.size(parked_mib), free]
  }[state].filter(Boolean);
  return (
    <span className="fs-Status-demand" data-section="Demand" title={model.setback ?? undefined}>
      <Shape of={model.setback ? 'warning' : state} />
      {words.demandState(state)}
      {details.length > 0 && <span className="fs-mod-medium"> ({details.join(', ')})</span>}
    </span>
  );
}

/** Named only where the gauge of one card does not say what the server has. */
function Device({ context: { model, words } }: Props): JSX.Element | null {
  const { device } = model;
  if (!device || (device.measured && device.count === 1)) {
    return null;
  }
  return (
    <span className="fs-Status-device" data-section="Device">
      {words.device(device)}
    </span>
  );
}

function Vram({ context: { model, trans, words } }: Props): JSX.Element | null {
  if (!model.memory || !model.holdsSlice) {
    return null;
  }
  const { used_mib, limit_mib } = model.memory;
  const full = nearlyFull(used_mib, limit_mib);
  return (
    <span className="fs-Status-vram" data-section="Vram">
      {full && <Shape of="warning" />}
      <span className="fs-mod-medium">{trans.__('VRAM')}</span>
      {full && <span>{trans.__('nearly full')}</span>}
      <Gauge used={used_mib} of={limit_mib} />
      <span className="fs-mod-wide">
        {trans.__('%1 of %2', words.size(used_mib), words.size(limit_mib))}
      </span>
    </span>
  );
}

function Neighbours({ context: { model, trans, words } }: Props): JSX.Element | null {
  const { lease } = model;
  if (!lease?.vram_mib) {
    return null;
  }
  const level = (model.hasMeter && lease.meter?.level) || 'unknown';
  return (
    <>
      {model.holdsSlice && !model.hasSeveralCards && (
        <span
          className="fs-Status-meter"
          data-section="Neighbours"
          title={model.hasMeter ? words.verdict(lease.meter) : words.noMeter()}
        >
          <span className="fs-mod-widest">{trans.__('Neighbours')}</span>
          <Shape of={level} />
          <span className={level === 'unknown' ? 'fs-mod-widest' : ''}>
            {model.hasMeter ? words.level(level) : trans.__('Unknown')}
          </span>
        </span>
      )}
      {lease.card?.simulated && !model.hasSeveralCards && (
        <span className="fs-Status-note">{trans.__('simulated')}</span>
      )}
    </>
  );
}

function Place({ context: { model, trans, words } }: Props): JSX.Element | null {
  const line = model.lease?.line;
  if (!line) {
    return null;
  }
  return (
    <span className="fs-Status-line">
      {line.position ? trans.__('Number %1 in line', line.position) : trans.__('Your turn')}
      {line.estimate_s !== null && (
        <span className="fs-mod-medium"> ({words.estimate(line.estimate_s)})</span>
      )}
    </span>
  );
}
