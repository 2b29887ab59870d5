/** Everything that the user can do. Buttons and the palette both go through these. */

import { showErrorMessage } from '@jupyterlab/apputils';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { FileBrowser } from '@jupyterlab/filebrowser';
import { NotebookPanel } from '@jupyterlab/notebook';
import type { CommandRegistry } from '@lumino/commands';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import type { Widget } from '@lumino/widgets';

import { messageOf, Unanswered } from './api';
import { askToNotify, canAskToNotify } from './attention';
import { runCheck } from './check';
import { Command } from './context';
import type { Context } from './context';
import type { Farewell } from './farewell';
import { backgroundIcon } from './icons';
import { cancelJob, runInBackground } from './jobs';
import { changeSlice, giveBack, joinLine, restart } from './moving';
import type { SlicePanel } from './panel';
import { mayShutDown } from './work';

/** A narrower window has no room for two side panels. */
const BOTH_SIDES_PX = 800;

type Options = Omit<CommandRegistry.ICommandOptions, 'execute' | 'label' | 'isEnabled'> & {
  label: string | (() => string);
  when: (args: ReadonlyPartialJSONObject) => boolean;
  run: (args: ReadonlyPartialJSONObject) => unknown;
};

export function addCommands(
  context: Context,
  panel: SlicePanel,
  farewell: Farewell,
  palette: ICommandPalette | null,
  files: FileBrowser | null
): void {
  const { app, model, trans } = context;

  /** A command does nothing while it runs, and a failure is shown in the server's own words. */
  function add(id: string, { when, run, ...options }: Options, listed = true): void {
    let running = false;
    const setRunning = (value: boolean) => {
      running = value;
      model.changed.emit();
      app.commands.notifyCommandChanged(id);
    };
    app.commands.addCommand(id, {
      ...options,
      isEnabled: args => !running && when(args),
      execute: async args => {
        if (running) {
          return;
        }
        setRunning(true);
        try {
          await run(args);
        } catch (error) {
          const unanswered = trans.__(
            'No answer came, so this may or may not have been done. It is safe to try again.'
          );
          void showErrorMessage(
            app.commands.label(id, args),
            error instanceof Unanswered ? unanswered : messageOf(error)
          );
        } finally {
          setRunning(false);
        }
      }
    });
    if (listed) {
      palette?.addItem({ command: id, category: trans.__('GPU Slice') });
    }
  }

  const live = () => !!model.lease && !model.old && !model.stopping;
  const free = () => live() && !model.lease?.lab;

  add(Command.open, {
    label: trans.__('Show Credits and GPU Slice'),
    when: () => true,
    run: ({ section }) => {
      reveal(context, panel);
      void panel.scrollTo(section as string | undefined);
    }
  });
  add(Command.startAgain, {
    label: trans.__('Start My Server Again'),
    when: () => !!farewell.scene?.way,
    run: () => farewell.leave()
  });
  add(Command.keepRunning, {
    label: trans.__('Keep My Server Running'),
    when: () => live() && !!model.lease?.stop?.can_keep_running,
    run: () => {
      model.noteInput();
      return model.refresh();
    }
  });
  add(Command.giveBack, {
    label: () =>
      model.unmeasured ? trans.__('Give the Device Back') : trans.__('Give the GPU Back'),
    caption: () =>
      model.onDemand
        ? trans.__('Stops the charge now. Your code takes the GPU again when it next needs it.')
        : trans.__('Saves your documents and carries on without it. Kernels restart.'),
    when: () => free() && model.holdsSlice,
    run: () => giveBack(context, farewell)
  });
  add(Command.change, {
    label: trans.__('Change GPU Slice…'),
    when: free,
    run: () => changeSlice(context, farewell)
  });
  add(Command.takeTurn, {
    label: trans.__('Take the Slice That Is Held for Me'),
    when: () => live() && model.lease?.line?.position === 0,
    run: () => {
      const { options, profile_name } = model.lease!.line!;
      return restart(context, farewell, options, profile_name);
    }
  });
  add(Command.leaveLine, {
    label: trans.__('Leave the Waiting Line'),
    when: () => live() && !!model.lease?.line,
    run: () => model.send('line', 'DELETE')
  });
  add(Command.rejoinLine, {
    label: trans.__('Join the Waiting Line Again'),
    when: () => live() && !!model.lease?.missed_turn && !model.lease.line,
    run: () => joinLine(context, model.lease!.missed_turn!.options)
  });
  add(Command.startWhenReady, {
    label: trans.__('Move Me When My Turn Comes'),
    when: () => live() && !!model.lease?.line?.position && !model.hasSlice,
    isToggled: () => !!model.lease?.line?.start_when_ready,
    run: ({ on = !model.lease?.line?.start_when_ready }) =>
      model.send('line', 'POST', { ...model.lease!.line!.options, start_when_ready: on })
  });
  add(Command.notify, {
    label: trans.__('Notify Me When My Turn Comes'),
    caption: trans.__('Lets this page show a browser notification while you look elsewhere'),
    when: () => !!model.lease && canAskToNotify(),
    run: askToNotify
  });
  add(Command.stopAfterJob, {
    label: trans.__('Stop My Server When the Job Ends'),
    when: free,
    isToggled: () => !!model.lease?.stop_when_job_ends,
    run: ({ on = !model.lease?.stop_when_job_ends }) =>
      on ? model.send('stop', 'POST', { when: 'job_ends' }) : model.send('stop', 'DELETE')
  });
  /** Those selected in the file browser, for its menu, or else the one in front. */
  const notebooks = ({ selected }: ReadonlyPartialJSONObject): string[] => {
    if (selected) {
      const items = Array.from(files?.selectedItems() ?? []);
      return items.filter(item => item.type === 'notebook').map(item => item.path);
    }
    const current = app.shell.currentWidget;
    return current instanceof NotebookPanel ? [current.context.path] : [];
  };
  add(Command.runInBackground, {
    label: trans.__('Run Notebook in the Background'),
    caption: trans.__(
      'Run a copy of this notebook in the background, even with the browser closed'
    ),
    icon: ({ toolbar, selected }) => (toolbar || selected ? backgroundIcon : undefined),
    when: args => model.connection !== 'missing' && notebooks(args).length > 0,
    run: async args => {
      for (const notebook of notebooks(args)) {
        await runInBackground(context, notebook);
      }
      await app.commands.execute(Command.open, { section: 'Jobs' });
    }
  });
  app.shell.currentChanged?.connect(() =>
    app.commands.notifyCommandChanged(Command.runInBackground)
  );
  add(
    Command.openOutput,
    {
      label: trans.__('Open the Output'),
      when: () => !model.disconnected,
      run: ({ path }) => context.documents.openAfresh(path as string)
    },
    false
  );
  add(
    Command.cancelJob,
    {
      label: trans.__('Cancel the Job'),
      when: () => !model.disconnected,
      run: ({ id }) => cancelJob(context, id as string)
    },
    false
  );
  add(Command.check, {
    label: trans.__('Check My GPU'),
    caption: trans.__('Says what you are really running on, and times a fixed job ten times'),
    when: () => model.connection === 'ok' && !model.unmeasured,
    run: () => runCheck(context)
  });
  add(Command.statement, {
    label: trans.__('Open My Credit Statement'),
    when: () => !!model.lease,
    run: () => window.open(context.statementUrl(), '_blank', 'noopener')
  });
  add(
    Command.shutDown,
    {
      label: trans.__('Shut Down'),
      caption: trans.__('Frees its VRAM. Its variables are lost, and its files stay.'),
      when: () => !model.disconnected,
      run: ({ kind, id }) => shutDown(context, kind as string, id as string)
    },
    false
  );
}

function reveal({ app }: Context, panel: Widget): void {
  // Notebook 7 opens its side areas by a method of its own.
  const shell = app.shell as { expandRight?: (id?: string) => void; collapseLeft?: () => void };
  if (window.innerWidth < BOTH_SIDES_PX) {
    shell.collapseLeft?.();
  }
  if (app.name !== 'JupyterLab' && !panel.isVisible) {
    shell.expandRight?.(panel.id);
  } else {
    app.shell.activateById(panel.id);
  }
  panel.activate();
}

async function shutDown(context: Context, kind: string, id: string): Promise<void> {
  const { app, model } = context;
  const { kernels, sessions, terminals } = app.serviceManager;
  if (!(await mayShutDown(context, kind, id))) {
    return;
  }
  if (kind === 'terminal') {
    await terminals.shutdown(id);
  } else {
    await sessions.refreshRunning();
    const session = Array.from(sessions.running()).find(({ kernel }) => kernel?.id === id);
    await (session ? sessions.shutdown(session.id) : kernels.shutdown(id));
  }
  await model.refresh();
}
