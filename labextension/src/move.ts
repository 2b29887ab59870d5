/** Follows the server as it stops and starts again on another profile, going only by evidence. */

import { Refused, Unanswered } from './api';
import type { Context } from './context';

const LOOK_EVERY_MS = 2000;
/** Between the old server's end and the new one's start, the hub has nothing to show. */
const QUIET_MS = 20_000;

/**
 * `asking`: nothing says yet that the request has arrived. `failed`: the new server did not start.
 * `unconfirmed`: the old server has gone, and nothing has said lately that a new one is coming.
 */
export type Stage = 'asking' | 'moving' | 'unconfirmed' | 'failed';

export class Move {
  /** Null while there is no move. */
  stage: Stage | null = null;
  /** The profile's name. */
  to = '';

  private _from: string | null = null;
  private _evidenceAt = 0;
  private _watching = false;

  constructor(
    private _context: Context,
    private _onChange: () => void
  ) {}

  /** `send` makes the request. Throws if it was refused, or if the server runs on without it. */
  async ask(to: string, send: () => Promise<unknown>): Promise<void> {
    const { model, trans } = this._context;
    this._begin(to, 'asking');
    this._onChange();
    try {
      await send();
      this._advance('moving');
    } catch (error) {
      // An earlier try may have been carried out, and the old server may have gone since.
      await model.refresh();
      if (this.stage !== 'asking') {
        return;
      }
      if (model.stopped && !(error instanceof Refused)) {
        return this._advance('unconfirmed');
      }
      this.stage = null;
      if (error instanceof Unanswered) {
        const message = trans.__(
          'The request to move got no answer. Your server has not been seen to stop, so any charge goes on. Try again.'
        );
        throw new Error(message);
      }
      throw error;
    } finally {
      this._onChange();
    }
  }

  /** Takes in the model's news, so that every tab follows a move, whoever asked for it. */
  follow(): 'arrived' | null {
    const { model } = this._context;
    const replaced = model.connection === 'replaced' || model.view?.lease_id !== this._from;
    if (this.stage && replaced) {
      this.stage = null;
      return 'arrived';
    }
    const announced = model.stopping && model.connection !== 'replaced' && this._announced();
    if (announced && !this.stage) {
      this._begin(announced, 'asking');
    }
    if (announced && this.stage === 'asking') {
      this._advance('moving');
    }
    return null;
  }

  private _announced(): string | null {
    const { model, trans } = this._context;
    if (model.movesOntoTurn) {
      return model.lease!.line!.profile_name;
    }
    const seat = trans.__('your seat in the lab');
    return model.lease?.restarts ? seat : (model.lease?.moving_to ?? null);
  }

  private _begin(to: string, stage: Stage): void {
    this.to = to;
    this.stage = stage;
    this._from = this._context.model.view?.lease_id ?? null;
  }

  private _advance(stage: Stage): void {
    if (this.stage === 'asking') {
      this.stage = stage;
      this._evidenceAt = stage === 'moving' ? Date.now() : 0;
      void this._watchHub();
    }
  }

  /** Until the move is over. A hidden tab asks for nothing. */
  private async _watchHub(): Promise<void> {
    if (this._watching) {
      return;
    }
    this._watching = true;
    const underWay = () => this.stage === 'moving' || this.stage === 'unconfirmed';
    while (underWay()) {
      await new Promise(resolve => setTimeout(resolve, LOOK_EVERY_MS));
      const state = document.hidden ? null : await this._context.hub?.serverState();
      if (state !== null && underWay()) {
        if (state === 'running' || state === 'pending') {
          this._evidenceAt = Date.now();
        }
        const recent = Date.now() - this._evidenceAt < QUIET_MS;
        this.stage = state === 'failed' ? 'failed' : recent ? 'moving' : 'unconfirmed';
        this._onChange();
      }
    }
    this._watching = false;
  }
}
