/** The plugins: they find what Lab or Notebook offers, and connect the parts. */

import {
  ConnectionLost,
  IConnectionLost,
  ILayoutRestorer,
  JupyterFrontEnd,
  JupyterLab
} from '@jupyterlab/application';
import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';
import { ITranslator } from '@jupyterlab/translation';
import { ReactWidget } from '@jupyterlab/ui-components';
import { Token } from '@lumino/coreutils';
import React from 'react';

import { addAlerts } from './alerts';
import { addAttention } from './attention';
import { addBanners } from './banners';
import { addCommands } from './commands';
import type { Context, Preferences } from './context';
import { Documents } from './documents';
import { Farewell } from './farewell';
import { HubPages } from './hub';
import { announceJobEnds } from './jobs';
import { addMarks } from './marks';
import { SliceModel } from './model';
import { SlicePanel } from './panel';
import { squeezeToFit } from './squeeze';
import { StatusItem } from './statusbar';
import { Words } from './words';

const NAME = 'jupyterlab-fracspawner';
const PLUGIN = `${NAME}:plugin`;
const ISliceModel = new Token<SliceModel>(`${NAME}:ISliceModel`, "This server's lease and slice.");

const modelPlugin: JupyterFrontEndPlugin<SliceModel> = {
  id: `${NAME}:model`,
  description: "Follows this server's lease and slice.",
  provides: ISliceModel,
  activate: app => new SliceModel(app.serviceManager)
};

/** In place of the hub's "server unavailable" dialog, which package.json turns off. */
const connectionLostPlugin: JupyterFrontEndPlugin<IConnectionLost> = {
  id: `${NAME}:connection-lost`,
  description: 'Finds out what became of a server that does not answer.',
  provides: IConnectionLost,
  requires: [ISliceModel],
  autoStart: true,
  activate: (_, model: SliceModel) => async (manager, error, translator) => {
    if (!model.view?.lease_id && !model.disconnected) {
      await ConnectionLost(manager, error, translator);
    }
  }
};

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN,
  description: 'Shows credits, VRAM and neighbours, and warns before the server stops.',
  requires: [ISliceModel, JupyterFrontEnd.IPaths, ITranslator],
  optional: [
    IDocumentManager,
    IDefaultFileBrowser,
    IStatusBar,
    ICommandPalette,
    ISettingRegistry,
    ILayoutRestorer,
    JupyterLab.IInfo
  ],
  autoStart: true,
  activate: (
    app: JupyterFrontEnd,
    model: SliceModel,
    paths: JupyterFrontEnd.IPaths,
    translator: ITranslator,
    manager: IDocumentManager | null,
    files: IDefaultFileBrowser | null,
    statusBar: IStatusBar | null,
    palette: ICommandPalette | null,
    settings: ISettingRegistry | null,
    restorer: ILayoutRestorer | null,
    info: JupyterLab.IInfo | null
  ) => {
    const trans = translator.load(NAME);
    const context: Context = {
      app,
      model,
      trans,
      words: new Words(trans, translator.languageCode ?? 'en'),
      documents: new Documents(app, manager),
      preferences: { statusBar: true, markCells: true, explainOutOfMemory: true, pollSeconds: 3 },
      ...hubUrls(paths, model)
    };

    const panel = new SlicePanel(context);
    const farewell = new Farewell(context, connected => info && (info.isConnected = connected));
    addCommands(context, panel, farewell, palette, files);
    app.shell.add(panel, 'right', { rank: 50 });
    restorer?.add(panel, panel.id);

    const item = ReactWidget.create(<StatusItem context={context} />);
    item.id = 'fracspawner-status';
    if (statusBar) {
      statusBar.registerStatusItem(PLUGIN, { item, align: 'right', rank: 100, priority: 100 });
    } else {
      app.shell.add(item, 'top', { rank: 10_001 });
    }
    squeezeToFit(item);

    addBanners(context, farewell);
    addAttention(context);
    addMarks(context);
    // Lab shows no notification that is raised before it has started.
    void app.restored.then(() => {
      addAlerts(context);
      announceJobEnds(context);
      model.changed.emit();
    });
    settings?.load(PLUGIN).then(
      loaded => follow(loaded, context),
      error => console.warn(`${NAME} uses its default settings.`, error)
    );
  }
};

function follow(settings: ISettingRegistry.ISettings, { model, preferences }: Context): void {
  const apply = () => {
    Object.assign(preferences, settings.composite as Partial<Preferences>);
    model.pollSeconds = preferences.pollSeconds;
    model.changed.emit();
  };
  settings.changed.connect(apply);
  apply();
}

function hubUrls(
  { urls }: JupyterFrontEnd.IPaths,
  model: SliceModel
): Pick<Context, 'hub' | 'statementUrl'> {
  const { hubHost = '', hubPrefix = '', hubUser = '', hubServerName = '' } = urls;
  const server = [hubUser, hubServerName].filter(Boolean);
  const page = `${hubHost}${hubPrefix.replace(/hub\/$/, '')}services/fracspawner/`;
  return {
    hub: hubPrefix ? new HubPages(hubHost + hubPrefix, server) : null,
    statementUrl: () => model.lease?.page_url ?? page
  };
}

export default [modelPlugin, connectionLostPlugin, plugin];
