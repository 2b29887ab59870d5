/** Asks before work that is running is ended. The server says what runs, in any tab or none. */

import { request } from './api';
import type { Work } from './api';
import { confirm } from './confirm';
import type { Context } from './context';
import { isUnfinished } from './jobs';

const MOST_NAMED = 6;

/** True if nothing is running, or the user agrees that a move to another server ends it. */
export async function mayEndAllWork(context: Context): Promise<boolean> {
  const { model, trans } = context;
  const [work] = await Promise.all([request<Work[]>(model.server, 'work'), model.refresh()]);
  const lines = [
    ...work.map(each => describe(context, each)),
    ...model.jobs
      .filter(isUnfinished)
      .map(job => trans.__('Your job %1 has not finished.', job.name))
  ];
  if (lines.length > MOST_NAMED) {
    const more = lines.splice(MOST_NAMED - 1).length;
    lines.push(trans.__('There are %1 more.', more));
  }
  return (
    !lines.length ||
    confirm(
      trans.__('A job is still running'),
      [...lines, trans.__('Moving to another server ends all that is running. Your files stay.')],
      trans.__('End it and move')
    )
  );
}

/** True if this kernel or terminal is idle, or the user agrees to end what it is running. */
export async function mayShutDown(context: Context, kind: string, id: string): Promise<boolean> {
  const { model, trans } = context;
  const all = await request<Work[]>(model.server, 'work');
  const work = all.find(each => each.kind === kind && each.id === id);
  return (
    !work ||
    confirm(
      kind === 'kernel' ? trans.__('This kernel is busy') : trans.__('This terminal is busy'),
      [describe(context, work), trans.__('Shutting it down ends that. Your files stay.')],
      trans.__('End it and shut down')
    )
  );
}

function describe({ trans, words }: Context, work: Work): string {
  const name = words.holder(work);
  if (work.kind === 'process') {
    return trans.__('%1 is running.', name);
  }
  return work.program === null
    ? trans.__('%1 is running a cell.', name)
    : trans.__('%1 is running %2.', name, work.program);
}
