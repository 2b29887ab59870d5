/**
 * What the user sees once the server is moving or has gone: what is known, and a way back.
 *
 * Lab's dialogs form one queue, in which disposing of one drops those behind it, and a dropped
 * "File Changed" leaves its document unable to save. So ours waits its turn, and is only rejected.
 */

import { Dialog } from '@jupyterlab/apputils';
import { Signal } from '@lumino/signaling';
import React from 'react';

import type { Context } from './context';
import { Move } from './move';

const LOOK_EVERY_MS = 1000;
/** A stop may take this much longer than the time that the server's programs are given. */
const SLOW_STOP_S = 60;

export interface Scene {
  title: string;
  lines: string[];
  /** The way on, if there is one: the hub's start page, its progress page, or this page afresh. */
  way: { label: string; to: 'start' | 'progress' | 'reload' } | null;
}

export class Farewell {
  readonly changed = new Signal<this, void>(this);
  readonly move: Move;
  /** It stands, for the banner, after its dialog has been dismissed. */
  scene: Scene | null = null;

  private _dialog: Dialog<unknown> | null = null;
  private _shown = '';
  private _reloading = false;
  private _awaitingStop = false;

  /** `setConnected` tells Lab, which then rests its own polling. */
  constructor(
    private _context: Context,
    private _setConnected: (connected: boolean) => void
  ) {
    this.move = new Move(_context, () => this._update());
    _context.model.changed.connect(() => this._update());
  }

  /** Takes the scene's way on. With unsaved documents, that is in a new tab. */
  async leave(): Promise<void> {
    const { documents, hub } = this._context;
    const to = this.scene?.way?.to;
    if (!to) {
      return;
    }
    const url = to === 'reload' || !hub ? window.location.href : hub.spawnUrl;
    // The new tab renews the login, after which this one can save. Only a click may open it.
    const tab = documents.unsaved.length ? this._openTab() : null;
    if (to === 'start' && !(await this._untilStopped())) {
      tab?.close();
    } else if (tab) {
      tab.location.replace(url);
    } else if (documents.unsaved.length) {
      window.open(url, '_blank', 'noopener');
    } else if (to === 'reload') {
      this._reload();
    } else {
      this._reloading = true;
      window.location.assign(url);
    }
  }

  private _openTab(): Window | null {
    const tab = window.open('', '_blank');
    if (tab) {
      tab.opener = null;
      tab.document.body.textContent = this._context.trans.__('One moment…');
    }
    return tab;
  }

  /** Until then, the hub would send the user back here, or to a page that only says to wait. */
  private async _untilStopped(): Promise<boolean> {
    const { model, hub } = this._context;
    const deadline = Date.now() + ((model.lease?.grace_s ?? 0) + SLOW_STOP_S) * 1000;
    const leaseId = model.view?.lease_id;
    const stopping = async () => {
      const [state] = await Promise.all([hub?.serverState(), model.refresh()]);
      const isOurs = model.view?.lease_id === leaseId && model.connection !== 'replaced';
      return state === 'pending' || (state === 'running' && model.stopping && isOurs);
    };
    if (!(await stopping())) {
      return true;
    }
    this._awaitingStop = true;
    this._update();
    do {
      await new Promise(resolve => setTimeout(resolve, LOOK_EVERY_MS));
    } while (this._awaitingStop && Date.now() < deadline && (await stopping()));
    const wanted = this._awaitingStop;
    this._awaitingStop = false;
    this._update(false);
    return wanted;
  }

  private _update(withDialog = true): void {
    const { model, documents } = this._context;
    if (this.move.follow() === 'arrived' && !documents.unsaved.length) {
      return this._reload();
    }
    if (!model.standalone) {
      this.scene = this._scene();
      this._show(this.scene, withDialog && !this._reloading);
      this.changed.emit();
    }
  }

  private _scene(): Scene | null {
    const { model, documents, trans } = this._context;
    const { to, stage } = this.move;
    if (stage === 'asking') {
      const lines = [trans.__('Your documents are saved. Waiting for an answer…')];
      return { title: trans.__('Asking to move to %1', to), lines, way: null };
    }
    if (stage === 'moving') {
      return {
        title: trans.__('Moving to %1', to),
        lines: [trans.__('Your files come along. This page reloads when the new server is ready.')],
        way: { label: trans.__('Show progress'), to: 'progress' }
      };
    }
    if (!model.stopping && !model.disconnected) {
      return null;
    }
    const { unsaved } = documents;
    const files = unsaved.length
      ? trans.__('Keep this tab open: %1 has changes that are not saved.', unsaved.join(', '))
      : trans.__('Your files are safe.');
    if (this._awaitingStop) {
      const next = trans.__('The start page opens as soon as it can be started again.');
      return { title: trans.__('Your server is still stopping'), lines: [next, files], way: null };
    }
    if (model.connection === 'replaced') {
      return {
        title: trans.__('This page is out of date'),
        lines: [trans.__('Your server was started again, or your login has ended.'), files],
        way: { label: trans.__('Reload'), to: 'reload' }
      };
    }
    const way = { label: trans.__('Start again'), to: 'start' } as const;
    if (model.stopped) {
      return { title: trans.__('Your server has stopped'), lines: [this._reason(), files], way };
    }
    const reason = trans.__('It may have stopped, or you may be offline. This page keeps trying.');
    return { title: trans.__('Your server is not answering'), lines: [reason, files], way };
  }

  private _reason(): string {
    const { model, trans } = this._context;
    const { to, stage } = this.move;
    if (stage === 'failed') {
      return trans.__('It could not be started again as %1. The start page says why.', to);
    }
    if (stage === 'unconfirmed') {
      return trans.__(
        'It was to start again as %1, and there is no sign of that yet. If it does, this page reloads.',
        to
      );
    }
    // A forecast would be a guess here: a sleeping laptop has not heard what came after it.
    return model.lease?.end_message ?? trans.__('The start page says what happened.');
  }

  private _show(scene: Scene | null, withDialog: boolean): void {
    const key = scene ? scene.title + scene.lines[0] : '';
    if (key === this._shown) {
      return;
    }
    this._shown = key;
    this._setConnected(!scene);
    const earlier = this._dialog;
    this._dialog = null;
    earlier?.reject();
    if (scene && withDialog) {
      void this._launch(scene);
    }
  }

  private async _launch({ title, lines, way }: Scene): Promise<void> {
    const { trans } = this._context;
    const dismiss = this._awaitingStop ? trans.__('Cancel') : trans.__('Dismiss');
    const dialog = (this._dialog = new Dialog({
      title,
      body: (
        <div className="fs-Dialog fs-Farewell">
          {lines.map(line => (
            <p key={line}>{line}</p>
          ))}
        </div>
      ),
      buttons: [
        Dialog.cancelButton({ label: dismiss }),
        ...(way ? [Dialog.okButton({ label: way.label })] : [])
      ]
    }));
    // If another extension drops it, the banner still says the same.
    const answer = await dialog.launch().catch(() => null);
    if (answer?.button.accept) {
      await this.leave();
    } else if (dialog === this._dialog && this._awaitingStop) {
      this._awaitingStop = false;
      this._update(false);
    }
  }

  private _reload(): void {
    this._reloading = true;
    window.location.reload();
  }
}
