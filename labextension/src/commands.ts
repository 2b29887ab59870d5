/** Everything that the user can do. Buttons and the palette both go through these. */

import { Dialog, showDialog, showErrorMessage } from '@jupyterlab/apputils';
import type { ICommandPalette } from '@jupyterlab/apputils';
import type { CommandRegistry } from '@lumino/commands';
import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import type { Widget } from '@lumino/widgets';

import { messageOf, request } from './api';
import type { Offer, UserOptions } from './api';
import { runCheck } from './check';
import { choose, optionsOf } from './chooser';
import type { Choice } from './chooser';
import { Command } from './context';
import type { Context } from './context';
import type { Farewell } from './farewell';
import type { SlicePanel } from './panel';

/** A narrower window has no room for two side panels. */
const BOTH_SIDES_PX = 800;

type Options = Omit<CommandRegistry.ICommandOptions, 'execute' | 'label' | 'isEnabled'> & {
  label: string;
  when: () => boolean;
  run: (args: ReadonlyPartialJSONObject) => unknown;
};

export function addCommands(
  context: Context,
  panel: SlicePanel,
  farewell: Farewell,
  palette: ICommandPalette | null
): void {
  const { app, model, trans } = context;

  /** A command is off while it runs, and a failure is shown with the server's own sentence. */
  function add(id: string, { when, run, ...options }: Options, listed = true): void {
    let running = false;
    const setRunning = (value: boolean) => {
      running = value;
      model.changed.emit();
    };
    app.commands.addCommand(id, {
      ...options,
      isEnabled: () => !running && when(),
      execute: async args => {
        setRunning(true);
        try {
          await run(args);
        } catch (error) {
          void showErrorMessage(options.label, messageOf(error));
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
  const send = async (route: string, method: string, body?: object) => {
    await request(model.server, route, { method, body });
    await model.refresh();
  };

  add(Command.open, {
    label: trans.__('Show Credits and GPU Slice'),
    when: () => true,
    run: ({ section }) => {
      reveal(context, panel);
      return panel.scrollTo(section as string | undefined);
    }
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
    label: trans.__('Give the GPU Back'),
    caption: trans.__('Saves your documents and carries on without a GPU. Kernels restart.'),
    when: () => free() && model.hasSlice,
    run: () => {
      const { cpu_profile: profile, course } = model.lease!;
      const options = course ? { profile, course } : { profile };
      return restart(context, farewell, options, trans.__('a server without a GPU'));
    }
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
    run: () => send('line', 'DELETE')
  });
  add(Command.stopAfterJob, {
    label: trans.__('Stop My Server When the Job Ends'),
    when: free,
    isToggled: () => !!model.lease?.stop_when_job_ends,
    run: () =>
      model.lease?.stop_when_job_ends
        ? send('stop', 'DELETE')
        : send('stop', 'POST', { when: 'job_ends' })
  });
  add(Command.check, {
    label: trans.__('Check My GPU'),
    caption: trans.__('Says what you are really running on, and times a fixed job ten times'),
    when: () => model.connection === 'ok',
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
      run: ({ kind, id }) => shutDown(context, kind === 'terminal', id as string)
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

async function shutDown({ app, model }: Context, terminal: boolean, id: string): Promise<void> {
  const { kernels, sessions, terminals } = app.serviceManager;
  if (terminal) {
    await terminals.shutdown(id);
  } else {
    await sessions.refreshRunning();
    const session = Array.from(sessions.running()).find(({ kernel }) => kernel?.id === id);
    await (session ? sessions.shutdown(session.id) : kernels.shutdown(id));
  }
  await model.refresh();
}

/** Nothing is stopped unless every document was saved and the service accepts the options. */
async function restart(
  context: Context,
  farewell: Farewell,
  options: UserOptions,
  name: string
): Promise<void> {
  const { model, documents, trans } = context;
  if (!(await mayEndJobs(context))) {
    return;
  }
  const failed = await documents.saveEverywhere();
  if (failed.length) {
    throw new Error(trans.__('%1 could not be saved, so your server runs on.', failed.join(', ')));
  }
  await farewell.restartAs(name, () =>
    request(model.server, 'stop', { method: 'POST', body: { then: options } })
  );
}

async function mayEndJobs({ app, model, trans }: Context): Promise<boolean> {
  const { kernels } = app.serviceManager;
  await kernels.refreshRunning();
  const busy = Array.from(kernels.running()).some(kernel => kernel.execution_state === 'busy');
  if (!busy && !model.memory?.holders.some(holder => holder.kind !== 'kernel')) {
    return true;
  }
  const { button } = await showDialog({
    title: trans.__('A job is still running'),
    body: trans.__('Moving to another server ends it. Your files stay.'),
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: trans.__('End it and move') })],
    defaultButton: 0
  });
  return button.accept;
}

async function changeSlice(context: Context, farewell: Farewell): Promise<void> {
  const { model } = context;
  const offer = await request<Offer>(model.server, 'offer');
  let choice: Choice | null = null;
  let refusal: string | null = null;
  while ((choice = await choose(context, offer, choice, refusal))) {
    try {
      if (!choice.profile.can_wait) {
        return await restart(context, farewell, optionsOf(choice), choice.profile.name);
      }
      await request(model.server, 'line', { method: 'POST', body: optionsOf(choice) });
      return await model.refresh();
    } catch (error) {
      refusal = messageOf(error);
    }
  }
}
