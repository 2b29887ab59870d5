/** Opens documents, and saves those that are open, in this tab and in the server's other tabs. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { IDocumentManager } from '@jupyterlab/docmanager';
import type { DocumentRegistry } from '@jupyterlab/docregistry';
import { UUID } from '@lumino/coreutils';

const ANSWER_MS = 300;
const SAVE_MS = 30_000;

type Message =
  | { kind: 'save' }
  | { kind: 'saving'; tab: string; paths: string[] }
  | { kind: 'saved'; tab: string; failed: string[] };

export class Documents {
  private _channel: BroadcastChannel;
  private _tab = UUID.uuid4();

  constructor(
    private _app: JupyterFrontEnd,
    private _manager: IDocumentManager | null
  ) {
    this._channel = new BroadcastChannel(
      `fracspawner:${_app.serviceManager.serverSettings.baseUrl}`
    );
    this._channel.addEventListener('message', ({ data }: MessageEvent<Message>) => {
      if (data.kind === 'save' && this._dirty.length) {
        const tab = this._tab;
        this._send({ kind: 'saving', tab, paths: this.unsaved });
        void this.save().then(failed => this._send({ kind: 'saved', tab, failed }));
      }
    });
  }

  /** The paths of this tab's documents with unsaved changes. */
  get unsaved(): string[] {
    return this._dirty.map(context => context.path);
  }

  /** Gives the paths that could not be saved. It waits while Lab asks about a changed file. */
  async save(paths = this.unsaved): Promise<string[]> {
    const contexts = this._dirty.filter(context => paths.includes(context.path));
    const results = await Promise.allSettled(contexts.map(context => context.save()));
    return contexts.filter((_, i) => results[i].status === 'rejected').map(({ path }) => path);
  }

  /**
   * In Notebook 7, each document has a tab of its own. A save that another tab has not finished in
   * time has failed: that tab may be showing a question that nobody sees.
   */
  async saveEverywhere(): Promise<string[]> {
    const failed: string[] = [];
    const pending = new Map<string, string[]>();
    const listen = ({ data }: MessageEvent<Message>) => {
      if (data.kind === 'saving') {
        pending.set(data.tab, data.paths);
      } else if (data.kind === 'saved') {
        pending.delete(data.tab);
        failed.push(...data.failed);
      }
    };
    this._channel.addEventListener('message', listen);
    this._send({ kind: 'save' });
    failed.push(...(await this.save()));
    const deadline = Date.now() + SAVE_MS;
    do {
      await new Promise(resolve => setTimeout(resolve, ANSWER_MS));
    } while (pending.size > 0 && Date.now() < deadline);
    this._channel.removeEventListener('message', listen);
    return [...new Set([...failed, ...[...pending.values()].flat()])];
  }

  /** For a file that a program writes. If it is open and unchanged, it is read again. */
  async openAfresh(path: string): Promise<void> {
    const open = this._manager?.findWidget(path)?.context;
    if (open && !open.model.dirty) {
      await open.revert();
    }
    await this._app.commands.execute('docmanager:open', { path });
  }

  private get _dirty(): DocumentRegistry.Context[] {
    const widgets = Array.from(this._app.shell.widgets('main'));
    const contexts = widgets.flatMap(widget => this._manager?.contextForWidget(widget) ?? []);
    return [...new Set(contexts)].filter(
      ({ model, contentsModel }) => model.dirty && !model.readOnly && contentsModel?.writable
    );
  }

  private _send(message: Message): void {
    this._channel.postMessage(message);
  }
}
