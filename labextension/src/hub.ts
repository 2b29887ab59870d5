/**
 * Asks the hub what has become of a server that no longer answers.
 *
 * The page's token ends with its server, so the REST API is closed to it. The hub's own pages still
 * accept the login, and their status codes say enough. Asking for them starts nothing.
 */

import { URLExt } from '@jupyterlab/coreutils';

const TIMEOUT_MS = 10_000;

/** `pending`: stopping or starting. `unknown`: offline, or the hub is on another origin. */
export type ServerState = 'running' | 'pending' | 'stopped' | 'failed' | 'unknown';

export class HubPages {
  /** `server` is the user's name and, for a named server, its own. */
  constructor(
    private _hubUrl: string,
    private _server: string[]
  ) {}

  get spawnUrl(): string {
    return this._url('spawn');
  }

  async serverState(): Promise<ServerState> {
    try {
      const notRunning = await this._get(`${this._url('user')}/`);
      if (notRunning.type !== 'opaqueredirect') {
        return notRunning.status === 424 ? 'stopped' : 'unknown';
      }
      const progress = await this._get(this._url('spawn-pending'));
      if (progress.type === 'opaqueredirect') {
        return 'running';
      }
      return progress.ok ? 'pending' : 'failed';
    } catch {
      return 'unknown';
    }
  }

  private _url(page: string): string {
    return URLExt.join(this._hubUrl, page, ...this._server.map(encodeURIComponent));
  }

  private _get(url: string): Promise<Response> {
    return fetch(url, {
      headers: { Accept: 'text/html' },
      redirect: 'manual',
      cache: 'no-store',
      signal: AbortSignal.timeout(TIMEOUT_MS)
    });
  }
}
