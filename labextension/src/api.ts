/** The server extension's routes, and the shapes of their answers. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

// `make lint` generates these types from the service's own description. The build needs none.
import type { Schema } from '../../lint/console/schemas';

// The service's answers, which the server extension passes on.
export type Lease = Schema<'Status'>;
export type Device = Schema<'Device'>;
export type Meter = Schema<'Meter'>;
export type Stop = Schema<'Stop'>;
export type OnDemand = Schema<'OnDemand'>;
export type Release = Schema<'ComingRelease'>;
export type Line = Schema<'LineView'>;
export type MissedTurn = Schema<'MissedTurn'>;
export type Lab = Schema<'LabView'>;
export type Offer = Schema<'Offer'>;
export type CourseOffer = Schema<'CourseOffer'>;
export type ProfileOffer = Schema<'ProfileOffer'>;
export type Dial = Schema<'Dial'>;

export type Level = Meter['level'];
export type Cause = NonNullable<Meter['cause']>;
export type UserOptions = Record<string, unknown>;

export interface Holder {
  kind: 'kernel' | 'terminal' | 'process';
  id: string;
  key: string;
  name: string;
  path: string | null;
  mib: number;
}

export interface Memory {
  limit_mib: number;
  used_mib: number;
  peak_mib: number;
  unseen_mib: number;
  /** Largest first. */
  holders: Holder[];
  /** Those whose GPU state is in RAM, with the VRAM that each had. */
  parked: Holder[];
  refusals: number;
  last_refusal: Refusal | null;
}

export interface Refusal {
  age_s: number;
  mib: number;
  /** The `id` of whatever asked. It may hold no VRAM by now. */
  holder: string;
  kind: Holder['kind'];
  /** Empty if the process ended before the server had seen it. */
  name: string;
  /** Whether the process that asked has left the GPU since. */
  ended: boolean;
}

/** A kernel, terminal or other program that is at work. */
export interface Work extends Pick<Holder, 'kind' | 'id' | 'name'> {
  /** Null for a kernel that is running a cell. */
  program: string | null;
}

export interface Job {
  id: string;
  /** What `fracspawner jobs` calls it. */
  number: number;
  name: string;
  state: 'queued' | 'waiting' | 'running' | 'done' | 'failed' | 'cancelled';
  /** Unix times. */
  started: number | null;
  ended: number | null;
  exit_status: number | null;
  /** A path that Lab can open. */
  output: string | null;
  /** Why it failed. */
  message: string | null;
}

/** The share is null where there was no GPU work. */
export type Point = [
  clock: number,
  usedMib: number,
  peakMib: number,
  sharePercent: number | null,
  mibByHolderKey: Record<string, number>,
  lastGpuWorkByHolderKey: Record<string, number>
];
export type Reading = [clock: number, level: Level, slowdown: number | null, cause: Cause | null];

export interface View {
  /** Seconds since the server started. */
  clock: number;
  /** Null outside a hub. */
  lease_id: string | null;
  away: boolean;
  lease: Lease | null;
  lease_age_s: number;
  memory: Memory | null;
  points: Point[];
  readings: Reading[];
  problems: string[];
  /** Oldest first. */
  jobs: Job[];
}

export interface Check {
  title: string;
  facts: { label: string; value: string }[];
  notes: string[];
  timing: { summary: string } | null;
}

/** The server gives the service 15 s for a change, and as long for the status after it. */
const CHANGE_MS = 35_000;

export const NEWS_EVENT = 'https://fracspawner.invalid/events/news';

/** The server extension or the service has turned a request down. */
export class Refused extends ServerConnection.ResponseError {
  constructor(
    response: Response,
    message: string,
    readonly reason: string
  ) {
    super(response, message);
  }
}

/** No answer came, so the request may or may not have been carried out. */
export class Unanswered extends Error {}

/** Throws a `ResponseError` whose message is the server's own sentence, where it gave one. */
export async function request<T>(
  settings: ServerConnection.ISettings,
  route: string,
  init: { method?: string; body?: object; signal?: AbortSignal } = {}
): Promise<T> {
  const response = await ServerConnection.makeRequest(
    URLExt.join(settings.baseUrl, 'api/fracspawner', route),
    { ...init, body: init.body && JSON.stringify(init.body) },
    settings
  );
  if (!response.ok) {
    throw await failure(response);
  }
  return (await response.json()) as T;
}

/** For a change that is safe to repeat: it is sent again if no answer comes from the server. */
export async function requestWithRetry<T>(
  settings: ServerConnection.ISettings,
  route: string,
  init: { method: string; body?: object }
): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await request<T>(settings, route, { ...init, signal: AbortSignal.timeout(CHANGE_MS) });
    } catch (error) {
      // Above 500, it is a proxy that speaks.
      if ((statusOf(error) ?? Infinity) <= 500) {
        throw error;
      }
      if (tries === 2) {
        throw new Unanswered(messageOf(error));
      }
    }
  }
}

async function failure(response: Response): Promise<ServerConnection.ResponseError> {
  const body = response.clone().json() as Promise<Partial<Schema<'Refusal'>> | null>;
  const { reason, message } = (await body.catch(() => null)) ?? {};
  return response.status === 409 && reason && message
    ? new Refused(response, message, reason)
    : ServerConnection.ResponseError.create(response);
}

export function statusOf(error: unknown): number | null {
  return error instanceof ServerConnection.ResponseError ? error.response.status : null;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
