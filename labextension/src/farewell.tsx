/** What the user sees once the server has gone: what happened, and a way back. */

import { Dialog } from '@jupyterlab/apputils';
import React from 'react';

import { statusOf } from './api';
import type { Context } from './context';

const RESTART_MS = 5 * 60_000;

interface Scene {
  title: string;
  lines: string[];
  way: 'spawn' | 'reload' | 'wait';
}

export class Farewell {
  private _dialog: Dialog<unknown> | null = null;
  private _shown = '';
  private _restart: { from: string | null; to: string; until: number } | null = null;
  private _reloading = false;

  /** `setConnected` tells Lab, which then rests its own polling. */
  constructor(
    private _context: Context,
    private _setConnected: (connected: boolean) => void
  ) {
    _context.model.changed.connect(() => this._update());
  }

  /** `ask` has the server started again as `to`. The page reloads when the new one answers. */
  async restartAs(to: string, ask: () => Promise<unknown>): Promise<void> {
    this._expectRestart(to);
    try {
      await ask();
    } catch (error) {
      // Anything but a refusal may be the old server going before it could answer.
      if (statusOf(error) === 409) {
        this._restart = null;
        this._update();
        throw error;
      }
    }
  }

  private _expectRestart(to: string): void {
    const from = this._context.model.view?.lease_id ?? null;
    this._restart = { from, to, until: Date.now() + RESTART_MS };
    this._update();
  }

  private _update(): void {
    const { model, documents, trans } = this._context;
    if (!this._restart && model.stopping && model.movesOntoTurn) {
      return this._expectRestart(model.lease!.line!.profile_name);
    }
    if (!this._restart && model.stopping && model.lease?.restarts) {
      return this._expectRestart(trans.__('your seat in the lab'));
    }
    const restart = this._restart;
    if (restart && (model.connection === 'replaced' || model.view?.lease_id !== restart.from)) {
      this._restart = null;
      if (!documents.unsaved.length) {
        return this._reload();
      }
    }
    if (!model.standalone && !this._reloading) {
      this._show(this._scene());
    }
  }

  private _scene(): Scene | null {
    const { model, documents, trans } = this._context;
    if (this._restart && Date.now() < this._restart.until) {
      return {
        title: trans.__('Moving to %1', this._restart.to),
        lines: [trans.__('Your files come along. This page reloads when the new server is ready.')],
        way: 'wait'
      };
    }
    if (!model.stopping && !model.disconnected) {
      return null;
    }
    const { unsaved } = documents;
    const files = unsaved.length
      ? trans.__('Keep this tab open: %1 has changes that are not saved.', unsaved.join(', '))
      : trans.__('Your files are safe.');
    if (model.connection === 'replaced') {
      const reason = trans.__('Your server was started again, or your login has ended.');
      return { title: trans.__('This page is out of date'), lines: [reason, files], way: 'reload' };
    }
    if (model.stopping || model.connection === 'stopped') {
      const title = trans.__('Your server has stopped');
      return { title, lines: [this._reason(), files], way: 'spawn' };
    }
    const reason = trans.__('It may have stopped, or you may be offline. This page keeps trying.');
    return {
      title: trans.__('Your server is not answering'),
      lines: [reason, files],
      way: 'spawn'
    };
  }

  private _reason(): string {
    const { model, trans } = this._context;
    // A forecast would be a guess here: a sleeping laptop has not heard what came after it.
    return model.lease?.end_message ?? trans.__('The start page says what happened.');
  }

  private _show(scene: Scene | null): void {
    const key = scene ? scene.title + scene.lines[0] : '';
    if (key === this._shown) {
      return;
    }
    this._shown = key;
    this._setConnected(!scene);
    this._dialog?.dispose();
    this._dialog = null;
    if (!scene) {
      return;
    }
    const { trans } = this._context;
    const buttons = {
      spawn: [Dialog.okButton({ label: trans.__('Start again') })],
      reload: [Dialog.okButton({ label: trans.__('Reload') })],
      wait: [Dialog.createButton({ label: trans.__('Show progress') })]
    }[scene.way];
    // Dialogs queue, and those about lost kernels and files only repeat this one.
    Dialog.flush();
    const dialog = (this._dialog = new Dialog({
      title: scene.title,
      body: (
        <div className="fs-Dialog fs-Farewell">
          {scene.lines.map(line => (
            <p key={line}>{line}</p>
          ))}
        </div>
      ),
      buttons: [Dialog.cancelButton({ label: trans.__('Dismiss') }), ...buttons]
    }));
    dialog.launch().then(
      ({ button }) => button.accept && this._leave(scene.way),
      () => undefined // A newer scene has taken its place.
    );
  }

  private _leave(way: Scene['way']): void {
    const { documents, spawnUrl } = this._context;
    const url = way === 'reload' || !spawnUrl ? window.location.href : spawnUrl;
    if (documents.unsaved.length) {
      // The new tab renews the login, after which this one can save.
      window.open(url, '_blank', 'noopener');
    } else if (way === 'reload') {
      this._reload();
    } else {
      window.location.assign(url);
    }
  }

  private _reload(): void {
    this._reloading = true;
    window.location.reload();
  }
}
