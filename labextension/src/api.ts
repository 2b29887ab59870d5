/** The server extension's routes, and the shapes of their answers. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export type Level = 'steady' | 'noticeable' | 'noisy' | 'unknown';
export type Cause = 'cap' | 'slices' | 'outside' | 'throttled';
export type UserOptions = Record<string, unknown>;

export interface Meter {
  level: Level;
  slowdown_percent: number | null;
  spread_percent: number | null;
  window_s: number;
  cause: Cause | null;
  causes: Partial<Record<Cause, number>>;
  received_percent: number | null;
}

export interface Stop {
  at: string;
  reason: string;
  message: string;
  warn: boolean;
  can_keep_running: boolean;
}

export interface Line {
  lease_id: string;
  profile_name: string;
  options: UserOptions;
  price: number;
  /** From 1; 0 once the turn has come. */
  position: number;
  held_until: string | null;
}

export interface Lab {
  title: string;
  start: string;
  end: string;
}

/** `Status` in fracspawner/messages/server.py. */
export interface Lease {
  now: string;
  state: string;
  end_reason: string | null;
  end_message: string | null;
  profile: string;
  profile_name: string;
  course: string | null;
  course_name: string | null;
  vram_mib: number;
  compute_percent: number | null;
  paced: boolean;
  burst: boolean;
  price: number;
  charged: number;
  remaining: number | null;
  paid_until: string | null;
  next_reset: string | null;
  stop: Stop | null;
  stops: Stop[];
  /** A lab will start this server again, on the user's seat. */
  restarts: boolean;
  stop_when_job_ends: boolean;
  idle_limit_s: number | null;
  notices: { kind: string; message: string }[];
  card: { model: string | null; slices: number; simulated: boolean } | null;
  meter: Meter | null;
  line: Line | null;
  lab: Lab | null;
  next_lab: Lab | null;
  cpu_profile: string;
  page_url?: string | null;
}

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

/** The share is null where there was no GPU work. */
export type Point = [
  clock: number,
  usedMib: number,
  peakMib: number,
  sharePercent: number | null,
  mibByHolderKey: Record<string, number>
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
}

export interface Dial {
  option: 'vram' | 'compute' | 'cpu' | 'ram';
  low: number;
  high: number;
  default: number;
  price_each: number;
}

export interface ProfileOffer {
  profile: string;
  name: string;
  included: boolean;
  simulated: boolean;
  dials: Dial[];
  compute_follows_vram: boolean;
  price: number;
  priority_factor: number | null;
  lasts_s: number | null;
  refusal: string | null;
  can_wait: boolean;
}

export interface CourseOffer {
  course: string | null;
  name: string;
  profiles: ProfileOffer[];
  suggestion: { message: string } | null;
}

export interface Offer {
  courses: CourseOffer[];
}

export interface Check {
  title: string;
  facts: { label: string; value: string }[];
  notes: string[];
  timing: { summary: string } | null;
}

export const NEWS_EVENT = 'https://fracspawner.invalid/events/news';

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
    throw await ServerConnection.ResponseError.create(response);
  }
  return (await response.json()) as T;
}

export function statusOf(error: unknown): number | null {
  return error instanceof ServerConnection.ResponseError ? error.response.status : null;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
