/** Opens documents, and saves those that are open, in this tab and in the server's other tabs. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { IDocumentManager } from '@jupyterlab/docmanager';
import type { DocumentRegistry } from '@jupyterlab/docregistry';

const ANSWER_MS = 300;
const SAVE_MS = 30_000;

type Message = { kind: 'save' } | { kind: 'saving' } | { kind: 'saved'; failed: string[] };

export class Documents {
  private _channel: BroadcastChannel;

  constructor(
    private _app: JupyterFrontEnd,
    private _manager: IDocumentManager | null
  ) {
    this._channel = new BroadcastChannel(
      `fracspawner:${_app.serviceManager.serverSettings.baseUrl}`
    );
    this._channel.addEventListener('message', ({ data }: MessageEvent<Message>) => {
      if (data.kind === 'save' && this._dirty.length) {
        this._send({ kind: 'saving' });
        void this.save().then(failed => this._send({ kind: 'saved', failed }));
      }
    });
  }

  /** The paths of this tab's documents with unsaved changes. */
  get unsaved(): string[] {
    return this._dirty.map(context => context.path);
  }

  /** Gives the paths that could not be saved. */
  async save(except: string[] = []): Promise<string[]> {
    const contexts = this._dirty.filter(context => !except.includes(context.path));
    const results = await Promise.allSettled(contexts.map(context => context.save()));
    return contexts.filter((_, i) => results[i].status === 'rejected').map(({ path }) => path);
  }

  /** In Notebook 7, each document has a tab of its own. */
  async saveEverywhere(): Promise<string[]> {
    const failed: string[] = [];
    let pending = 0;
    const listen = ({ data }: MessageEvent<Message>) => {
      if (data.kind === 'saving') {
        pending++;
      } else if (data.kind === 'saved') {
        pending--;
        failed.push(...data.failed);
      }
    };
    this._channel.addEventListener('message', listen);
    this._send({ kind: 'save' });
    failed.push(...(await this.save()));
    const deadline = Date.now() + SAVE_MS;
    do {
      await new Promise(resolve => setTimeout(resolve, ANSWER_MS));
    } while (pending > 0 && Date.now() < deadline);
    this._channel.removeEventListener('message', listen);
    return failed;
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
