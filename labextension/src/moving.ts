/**
 * Giving the GPU back and changing slice: in place where an on-demand server allows it, and
 * otherwise by a restart. Nothing that is running is ended without asking.
 */

import { Refused, request, requestWithRetry } from './api';
import type { Offer, UserOptions } from './api';
import { askToNotify } from './attention';
import { changesInPlace, isCurrent, mustWait, optionsOf } from './choice';
import type { Choice } from './choice';
import { choose } from './chooser';
import type { Rebuff } from './chooser';
import { confirm } from './confirm';
import type { Context } from './context';
import type { Farewell } from './farewell';
import { mayEndAllWork } from './work';

export async function giveBack(context: Context, farewell: Farewell): Promise<void> {
  const { model, trans } = context;
  if (!model.onDemand) {
    const { cpu_profile: profile, course } = model.lease!;
    const options = course ? { profile, course } : { profile };
    await restart(context, farewell, options, trans.__('a server without a GPU'));
    return;
  }
  try {
    await model.send('release', 'POST', {});
  } catch (error) {
    if (!(error instanceof Refused && error.reason === 'would_end')) {
      throw error;
    }
    if (await mayEndGpuProcesses(context, error.message)) {
      await model.send('release', 'POST', { may_end: true });
    }
  }
}

export async function changeSlice(context: Context, farewell: Farewell): Promise<void> {
  let rebuff: Rebuff | null = null;
  for (;;) {
    // A refusal means that what was on offer has changed, so it is read each time.
    const offer = await request<Offer>(context.model.server, 'offer').catch(error => {
      throw rebuff ? new Error(rebuff.message) : error;
    });
    const choice = await choose(context, offer, rebuff);
    if (!choice || isCurrent(context, choice)) {
      return;
    }
    try {
      return await take(context, farewell, choice);
    } catch (error) {
      if (!(error instanceof Refused)) {
        throw error;
      }
      const waits: boolean = error.reason === 'nothing_free' && !changesInPlace(context, choice);
      rebuff = { choice: { ...choice, noneFree: waits }, message: error.message };
    }
  }
}

export async function joinLine({ model }: Context, options: UserOptions): Promise<void> {
  void askToNotify();
  await model.send('line', 'POST', options);
}

async function take(context: Context, farewell: Farewell, choice: Choice): Promise<void> {
  const options = optionsOf(choice);
  if (changesInPlace(context, choice)) {
    try {
      return await context.model.send('slice', 'PUT', options);
    } catch (error) {
      if (!(error instanceof Refused && error.reason === 'needs_restart')) {
        throw error;
      }
      if (!(await wantsRestart(context, error.message))) {
        return;
      }
    }
  }
  return mustWait(choice)
    ? joinLine(context, { ...options, start_when_ready: choice.startWhenReady })
    : restart(context, farewell, options, choice.profile.name);
}

/** Nothing is stopped unless every document was saved and the service accepts the options. */
export async function restart(
  context: Context,
  farewell: Farewell,
  options: UserOptions,
  name: string
): Promise<void> {
  const { model, documents, trans } = context;
  if (!(await mayEndAllWork(context))) {
    return;
  }
  const failed = await documents.saveEverywhere();
  if (failed.length) {
    throw new Error(trans.__('%1 could not be saved, so your server runs on.', failed.join(', ')));
  }
  await farewell.move.ask(name, () =>
    requestWithRetry(model.server, 'stop', { method: 'POST', body: { then: options } })
  );
}

function wantsRestart({ trans }: Context, why: string): Promise<boolean> {
  return confirm(
    trans.__('This change needs a restart'),
    [why, trans.__('Your documents are saved, your files come along, and kernels restart.')],
    trans.__('Restart')
  );
}

/** For when the service has said that what uses the GPU cannot be parked. */
async function mayEndGpuProcesses(context: Context, refusal: string): Promise<boolean> {
  const { model, trans, words } = context;
  await model.refresh();
  const { onDemand } = model;
  const holders = model.memory?.holders ?? [];
  const why = (onDemand && words.whyNotParked(onDemand)) || refusal;
  const what = holders.length ? [words.ending(holders)] : [];
  return confirm(
    trans.__('End what uses the GPU?'),
    [...what, why, trans.__('Your server and your files stay.')],
    trans.__('End it and give the GPU back')
  );
}
