/**
 * What is known of this server's lease and slice, kept fresh by one request every few seconds.
 *
 * A hidden tab asks for nothing. News that cannot wait reaches it on Lab's own event socket.
 */

import type { ServerConnection, ServiceManager } from '@jupyterlab/services';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { NEWS_EVENT, request, requestWithRetry, statusOf } from './api';
import type { Device, Job, Lease, Memory, OnDemand, Point, Reading, View } from './api';

export const HISTORY_S = 15 * 60;
/** A free server without a GPU shows its time left only when this little remains. */
const NEAR_S = 3600;
const TIMEOUT_MS = 20_000;
const INPUT_EVENTS = ['keydown', 'pointerdown', 'wheel', 'input'];

/**
 * `missing`: the server has no extension. `stopped`: the hub says that it is not running.
 * `replaced`: a server answers, but not to this page's login.
 */
export type Connection = 'starting' | 'ok' | 'missing' | 'unreachable' | 'stopped' | 'replaced';

export class SliceModel {
  readonly changed = new Signal<this, void>(this);
  readonly server: ServerConnection.ISettings;
  view: View | null = null;
  points: Point[] = [];
  readings: Reading[] = [];
  connection: Connection = 'starting';

  private _poll: Poll;
  private _receivedAt = 0;
  private _inputAt: number | null = Date.now();
  private _failures = 0;
  private _since = 0;

  constructor(services: ServiceManager.IManager) {
    this.server = services.serverSettings;
    this._poll = new Poll({
      name: 'fracspawner:status',
      factory: () => this.refresh(),
      frequency: { interval: 3000, backoff: false },
      standby: () => document.hidden
    });
    document.addEventListener('visibilitychange', () => void this._poll.refresh());
    for (const type of INPUT_EVENTS) {
      const note = (event: Event) => event.isTrusted && this.noteInput();
      document.addEventListener(type, note, { capture: true, passive: true });
    }
    services.events.stream.connect((_, event) => {
      if (event.schema_id === NEWS_EVENT) {
        this._accept(event.view as unknown as View);
      }
    });
  }

  get lease(): Lease | null {
    return this.view?.lease ?? null;
  }

  get memory(): Memory | null {
    return this.view?.memory ?? null;
  }

  get jobs(): Job[] {
    return this.view?.jobs ?? [];
  }

  get hasSlice(): boolean {
    return !!this.memory || !!this.lease?.vram_mib || !!this.device;
  }

  /** Null with no slice, and from a service of an earlier release. */
  get device(): Device | null {
    return this.lease?.device ?? null;
  }

  /** False where interference cannot be measured, so that the meter is always unknown. */
  get hasMeter(): boolean {
    return this.device?.has_meter ?? true;
  }

  /** Such a server has no neighbours, and runs without the library that reads memory and use. */
  get hasSeveralCards(): boolean {
    return !!this.lease?.card && (this.device?.count ?? 1) > 1;
  }

  /** True for an NPU, or another device whose memory and use nothing reads. */
  get unmeasured(): boolean {
    return this.device?.measured === false;
  }

  /** Null unless the server takes its slice only while code uses the GPU. */
  get onDemand(): OnDemand | null {
    return this.lease?.on_demand ?? null;
  }

  /** False for an on-demand server that has no place on its card just now. */
  get holdsSlice(): boolean {
    return this.onDemand ? this.onDemand.state === 'attached' : this.hasSlice;
  }

  /** Why an on-demand server was refused its slice or lost it, unless it has asked again since. */
  get setback(): string | null {
    const { state, message = null } = this.onDemand ?? {};
    return state === 'waiting' || state === 'attached' ? null : message;
  }

  /** The turn has come, and the user asked to be moved onto the slice without a question. */
  get movesOntoTurn(): boolean {
    return this.lease?.line?.position === 0 && this.lease.line.start_when_ready;
  }

  /** Until the credits run out at the price that is being paid now. */
  get paidUntil(): string | null {
    return (this.onDemand && !this.holdsSlice ? null : this.lease?.paid_until) ?? null;
  }

  /** Not started by a hub with fracspawner. */
  get standalone(): boolean {
    return this.connection === 'missing' || this.view?.lease_id === null;
  }

  get disconnected(): boolean {
    return ['unreachable', 'stopped', 'replaced'].includes(this.connection);
  }

  get stopping(): boolean {
    return this.lease?.state === 'stopping' || this.lease?.state === 'ended';
  }

  /** It is known to be stopping or stopped, and not just silent. */
  get stopped(): boolean {
    return this.stopping || this.connection === 'stopped';
  }

  /** The service's figures are no longer being renewed. */
  get old(): boolean {
    return this.disconnected || !!this.view?.away;
  }

  /** The server's clock, now. */
  get clock(): number {
    return (this.view?.clock ?? 0) + this._elapsedS;
  }

  get leaseAgeS(): number {
    return (this.view?.lease_age_s ?? 0) + this._elapsedS;
  }

  /** By the service's clock, so that a laptop's wrong one does no harm. */
  secondsUntil(time: string): number {
    const now = this.lease ? Date.parse(this.lease.now) + this.leaseAgeS * 1000 : Date.now();
    return (Date.parse(time) - now) / 1000;
  }

  /**
   * Until the server stops: when the credits or the lab end, or at a stop that nothing can put off.
   * An on-demand server outlasts its credits.
   */
  get timeLeftS(): number | null {
    const { lab, stops = [] } = this.lease ?? {};
    const paidUntil = this.onDemand ? null : this.paidUntil;
    const alwaysOn = this.hasSlice && !this.onDemand;
    // A running job keeps putting off the stop that its user asked for.
    const certain = stops.filter(stop => !stop.can_keep_running && stop.reason !== 'user');
    const left = [paidUntil, lab?.end, ...certain.map(stop => stop.at)]
      .flatMap(end => (end ? [this.secondsUntil(end)] : []))
      .filter(seconds => alwaysOn || paidUntil || lab || seconds < NEAR_S);
    return left.length ? Math.max(0, Math.min(...left)) : null;
  }

  set pollSeconds(seconds: number) {
    this._poll.frequency = { ...this._poll.frequency, interval: seconds * 1000, max: 60_000 };
  }

  noteInput(): void {
    this._inputAt = Date.now();
  }

  /** Asks the server for a change that is safe to repeat, and then for how things stand. */
  async send(route: string, method: string, body?: object): Promise<void> {
    try {
      await requestWithRetry(this.server, route, { method, body });
    } finally {
      await this.refresh();
    }
  }

  async refresh(): Promise<void> {
    const inputAt = this._inputAt;
    const since = this._since;
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    try {
      // Only for a GET does the hub say what has become of a server.
      if (inputAt === null || this._failures || !this.view) {
        this._acceptPolled(await request(this.server, `status?since=${since}`, { signal }));
      } else {
        const body = { since, input_age_s: Math.max(0, Date.now() - inputAt) / 1000 };
        const view = await request<View>(this.server, 'status', { method: 'POST', body, signal });
        this._inputAt = this._inputAt === inputAt ? null : this._inputAt;
        this._acceptPolled(view);
      }
    } catch (error) {
      this._fail(statusOf(error));
    }
    if (this.standalone && !this.memory) {
      void this._poll.stop();
    }
  }

  private get _elapsedS(): number {
    return this.view ? Math.max(0, Date.now() - this._receivedAt) / 1000 : 0;
  }

  private _acceptPolled(view: View): void {
    if (this.view && view.lease_id !== this.view.lease_id) {
      this.points = [];
      this.readings = [];
      this._since = 0;
    } else {
      this.points = extend(this.points, view.points, view.clock);
      this.readings = extend(this.readings, view.readings, view.clock);
      this._since = Math.max(0, Math.floor(view.clock - 1));
    }
    this._failures = 0;
    this.connection = 'ok';
    this._accept(view);
  }

  private _accept(view: View): void {
    const overtaken =
      !!view.lease_id && view.lease_id === this.view?.lease_id && view.clock < this.view.clock;
    if (!overtaken) {
      this.view = view;
      this._receivedAt = Date.now();
    }
    this.changed.emit();
  }

  private _fail(status: number | null): void {
    this._failures++;
    if (status === 404 && !this.view) {
      this.connection = 'missing';
    } else if (status === 424) {
      this.connection = 'stopped';
    } else if (this._failures >= 2) {
      this.connection = status === 403 ? 'replaced' : 'unreachable';
    }
    this.changed.emit();
  }
}

function extend<T extends Point | Reading>(known: T[], more: T[], now: number): T[] {
  const last = known.at(-1)?.[0] ?? -1;
  return [...known, ...more.filter(([at]) => at > last)].filter(([at]) => at >= now - HISTORY_S);
}
