/** Notifications. Each thing is said once, and taken back when it stops being true. */

import { Notification } from '@jupyterlab/apputils';

import type { Holder, Memory } from './api';
import { Command } from './context';
import type { Context } from './context';
import { standaloneText } from './panel';

const TOLD_KEY = 'fracspawner:told-standalone';
const FRESH_S = 60;
const PASSING_MS = 30_000;
/** A script that dies of its error has given its memory back within this time. */
const DYING_S = 10;

/** An out-of-memory notification, and the holder that it says is in the way, as it then stood. */
interface Notice {
  id: string;
  message: string;
  blamed: Holder | null;
}

export function addAlerts(context: Context): void {
  const { app, model, trans, preferences } = context;
  const details = {
    label: trans.__('Details'),
    callback: () => void app.commands.execute(Command.open)
  };
  const standing = new Map<string, { id: string; message: string }>();
  let refusals: number | null = null;
  let outOfMemory: Notice | null = null;

  function keep(messages: Map<string, string>): void {
    for (const [key, { id }] of standing) {
      if (!messages.has(key)) {
        Notification.dismiss(id);
        standing.delete(key);
      }
    }
    for (const [key, message] of messages) {
      const shown = standing.get(key);
      if (shown && shown.message !== message) {
        Notification.update({ id: shown.id, message });
      }
      const id =
        shown?.id ?? Notification.warning(message, { autoClose: false, actions: [details] });
      standing.set(key, { id, message });
    }
  }

  function takeBack(): void {
    if (outOfMemory) {
      Notification.dismiss(outOfMemory.id);
    }
    outOfMemory = null;
  }

  function explainRefusal(memory: Memory): void {
    const message = outOfMemoryText(context, memory);
    // A loop that keeps failing gets one notification.
    if (message === outOfMemory?.message && Notification.manager.has(outOfMemory.id)) {
      return;
    }
    const show = () => void app.commands.execute(Command.open, { section: 'Vram' });
    const actions: Notification.IAction[] = [{ ...details, callback: show }];
    const [largest] = memory.holders;
    const blocked = inTheWay(memory);
    if (!blockedByAnother(memory) && app.commands.isEnabled(Command.change)) {
      const callback = () => void app.commands.execute(Command.change);
      actions.unshift({ label: trans.__('Change slice…'), callback });
    }
    if (blocked && largest.kind !== 'process') {
      const { kind, id } = largest;
      const callback = (event: MouseEvent) => {
        // It stays until the memory is free, since the user may yet say no.
        event.preventDefault();
        void app.commands.execute(Command.shutDown, { kind, id });
      };
      actions.unshift({ label: trans.__('Shut it down'), callback });
    }
    takeBack();
    // With nothing in the way, no freeing of memory will take it back.
    const autoClose = !blocked && PASSING_MS;
    const id = Notification.warning(message, { autoClose, actions });
    outOfMemory = { id, message, blamed: blocked ? largest : null };
  }

  model.changed.connect(() => {
    const { view, lease, memory } = model;
    if (model.standalone && !memory && firstTime()) {
      Notification.info(standaloneText(context), { autoClose: 8000 });
    }
    if (model.stopped) {
      keep(new Map());
      return takeBack();
    }
    const messages = new Map<string, string>(
      lease?.notices.map(({ kind, message }) => [kind, message])
    );
    view?.problems.forEach(problem => messages.set(problem, problem));
    if (model.setback) {
      messages.set(model.setback, model.setback);
    }
    if (view?.away) {
      const text = trans.__(
        'The fracspawner service is not answering, so credit figures are old. Your work goes on.'
      );
      messages.set('away', text);
    }
    keep(messages);
    if (memory && memory.refusals !== refusals) {
      const news = refusals !== null || (memory.last_refusal?.age_s ?? Infinity) < FRESH_S;
      refusals = memory.refusals;
      if (news && refusals && preferences.explainOutOfMemory) {
        explainRefusal(memory);
      }
    } else if (memory && outOfMemory?.blamed && hasMadeRoom(outOfMemory.blamed, memory)) {
      // A script that has just died still needs the advice. After a shutdown, it has no holder.
      const refusal = memory.last_refusal;
      const ranOutItself = refusal?.holder === outOfMemory.blamed.id;
      takeBack();
      if (ranOutItself && refusal.ended && refusal.age_s < DYING_S) {
        explainRefusal(memory);
      }
    }
  });
}

/** It has been shut down or parked, or has freed most of what it held, whatever the others hold. */
function hasMadeRoom(blamed: Holder, { holders }: Memory): boolean {
  return (holders.find(({ key }) => key === blamed.key)?.mib ?? 0) < blamed.mib / 2;
}

/** Not if the request could never fit, or if whatever kept it out has been freed since. */
function inTheWay({ holders, last_refusal: refusal, used_mib, limit_mib }: Memory): boolean {
  const asked = refusal?.mib ?? 0;
  return holders.length > 0 && asked <= limit_mib && used_mib + asked >= 0.9 * limit_mib;
}

function blockedByAnother(memory: Memory): boolean {
  return inTheWay(memory) && memory.holders[0].id !== memory.last_refusal?.holder;
}

function outOfMemoryText({ trans, words }: Context, memory: Memory): string {
  const { holders, last_refusal: refusal } = memory;
  const limit = words.size(memory.limit_mib);
  if (inTheWay(memory)) {
    const name = words.shortened(words.holder(holders[0]));
    const held = words.size(holders[0].mib);
    return blockedByAnother(memory)
      ? trans.__(
          'Out of GPU memory: %1 holds %2 of your %3. Shut it down if you are done with it.',
          name,
          held,
          limit
        )
      : trans.__(
          'Out of GPU memory: %1 holds %2 of your %3. Free some, or use smaller batches or a larger slice.',
          name,
          held,
          limit
        );
  }
  const asked = words.size(refusal?.mib ?? 0);
  return refusal?.name
    ? trans.__(
        'Out of GPU memory in %1: %2 more did not fit in your %3. Use smaller batches or a larger slice.',
        words.shortened(words.holder({ ...refusal, id: refusal.holder })),
        asked,
        limit
      )
    : trans.__(
        'Out of GPU memory: %1 more did not fit in your %2. Use smaller batches or a larger slice.',
        asked,
        limit
      );
}

let told = false;

/** Once for this browser, or for this page where nothing can be stored. */
function firstTime(): boolean {
  const before = told;
  told = true;
  try {
    const stored = localStorage.getItem(TOLD_KEY);
    localStorage.setItem(TOLD_KEY, 'true');
    return !before && !stored;
  } catch {
    return !before;
  }
}
