/** The side panel. It draws nothing while it is closed. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { useSignal } from '../context';
import type { Context, Props } from '../context';
import { sliceIcon } from '../icons';
import { Controls, Credits } from './credits';
import { Demand } from './demand';
import { Device } from './device';
import { Compute, Neighbours } from './gpu';
import { Jobs } from './jobs';
import { WaitingLine } from './line';
import { Warning } from './parts';
import { Vram } from './vram';

export class SlicePanel extends ReactWidget {
  constructor(private _context: Context) {
    super();
    const name = _context.trans.__('Credits and GPU Slice');
    this.id = 'fracspawner-panel';
    this.title.icon = sliceIcon;
    this.title.caption = name;
    this.addClass('fs-Panel');
    this.node.tabIndex = 0;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', name);
  }

  /** To a section, by its name, or else to the top. */
  async scrollTo(section?: string): Promise<void> {
    // A panel that was closed is drawn in the next frame.
    await new Promise(requestAnimationFrame);
    await this.renderPromise;
    await new Promise(requestAnimationFrame);
    const part = this.node.getElementsByClassName(`fs-${section ?? 'Heading'}`)[0];
    part?.scrollIntoView({ block: 'nearest' });
  }

  protected onActivateRequest(): void {
    this.node.focus();
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }

  protected render(): JSX.Element | null {
    return this.isVisible ? <Contents context={this._context} /> : null;
  }
}

function Contents({ context }: Props): JSX.Element {
  const { model, trans } = context;
  useSignal(model.changed);
  if (model.stopped) {
    return (
      <div className="fs-Heading">
        <h2>{model.lease?.profile_name ?? trans.__('Credits and GPU slice')}</h2>
        <Warning>{model.lease?.end_message ?? trans.__('Your server has stopped.')}</Warning>
        <a href={context.statementUrl()} target="_blank" rel="noopener">
          {trans.__('Your statement')}
        </a>
      </div>
    );
  }
  return (
    <>
      <Heading context={context} />
      <div className={model.old ? 'fs-mod-old' : ''}>
        <WaitingLine context={context} />
        <Demand context={context} />
        <Jobs context={context} />
        <Credits context={context} />
        <Device context={context} />
        <Vram context={context} />
        <Compute context={context} />
        <Neighbours context={context} />
      </div>
    </>
  );
}

function Heading({ context }: Props): JSX.Element {
  const { model, trans, words } = context;
  const { lease, view } = model;
  let card = model.device ? words.device(model.device) : lease?.card?.model;
  if (lease?.card?.simulated && !card?.includes('simulated')) {
    card = trans.__('%1 (simulated)', card ?? trans.__('GPU'));
  }
  const notices = [...(lease?.notices.map(each => each.message) ?? []), ...(view?.problems ?? [])];
  return (
    <div className="fs-Heading">
      <h2>{lease?.profile_name ?? trans.__('Credits and GPU slice')}</h2>
      {lease && <p className="fs-Hint">{[card, lease.course_name].filter(Boolean).join(' · ')}</p>}
      {model.standalone && <p>{standaloneText(context)}</p>}
      {model.old && (
        <Warning>
          {model.disconnected
            ? trans.__('Your server is not answering.')
            : trans.__('The fracspawner service is not answering. Your work goes on.')}{' '}
          {lease && trans.__('These figures are %1 old.', words.runningTime(model.leaseAgeS))}
        </Warning>
      )}
      {notices.map(notice => (
        <Warning key={notice}>{notice}</Warning>
      ))}
      <Controls context={context} />
    </div>
  );
}

export function standaloneText({ model, trans }: Context): string {
  return model.connection === 'missing'
    ? trans.__('The fracspawner server extension is off, so there is nothing to show.')
    : trans.__('This server was not started by a hub with fracspawner, so it has no credits.');
}
