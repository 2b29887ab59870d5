/**
 * The banners, for what has a deadline or keeps the user waiting.
 *
 * They take no focus and cover nothing. Unlike a notification, "do not disturb" does not hide one.
 */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';
import React from 'react';

import { useSignal } from '../context';
import type { Context, Props } from '../context';
import type { Farewell } from '../farewell';
import { ReleaseBanner, WaitBanner } from './demand';
import { GoneBanner } from './gone';
import { MissedTurnBanner, TurnBanner } from './line';
import { saveBeforeStops, StopBanner } from './stop';

export function addBanners(context: Context, farewell: Farewell): void {
  const widget = ReactWidget.create(<Banners {...{ context, farewell }} />);
  widget.addClass('fs-Banners');
  Widget.attach(widget, document.body);
  // The rest of the page gives up as much room as they take.
  new ResizeObserver(() => {
    document.body.style.setProperty('--fs-banners-height', `${widget.node.offsetHeight}px`);
    context.app.shell.update();
  }).observe(widget.node);
  saveBeforeStops(context);
}

function Banners({ context, farewell }: Props & { farewell: Farewell }): JSX.Element | null {
  const { model, trans } = context;
  useSignal(model.changed);
  useSignal(farewell.changed);
  const { scene } = farewell;
  const { stop, line, missed_turn: missed } = model.lease ?? {};
  const { onDemand } = model;
  const release = onDemand?.release;
  const banners = [
    // The turn's banner counts down to the stop that makes way for the slice.
    stop?.warn && !model.movesOntoTurn && (
      <StopBanner key={`stop ${stop.reason}`} {...{ context, stop }} />
    ),
    release?.warn && (
      <ReleaseBanner key={`release ${release.reason} ${release.parks}`} {...{ context, release }} />
    ),
    onDemand?.state === 'waiting' && <WaitBanner key="wait" {...{ context, onDemand }} />,
    line?.position === 0 && <TurnBanner key={line.lease_id} {...{ context, line }} />,
    missed && !line && <MissedTurnBanner key={missed.at} {...{ context, missed }} />
  ].filter(Boolean);
  if (!scene && (model.old || !banners.length)) {
    return null;
  }
  return (
    <div role="region" aria-label={trans.__('Notices about your server')}>
      {scene ? <GoneBanner {...{ context, scene }} /> : banners}
    </div>
  );
}
