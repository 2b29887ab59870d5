/** Background jobs: running a notebook as one, cancelling one, and saying when one has ended. */

import { Notification } from '@jupyterlab/apputils';
import { UUID } from '@lumino/coreutils';

import type { Job } from './api';
import { confirm } from './confirm';
import { Command } from './context';
import type { Context } from './context';

export function isUnfinished({ state }: Job): boolean {
  return state === 'queued' || state === 'waiting' || state === 'running';
}

/** By notebook, the id of a submission that got no answer. A repeat of it makes no second job. */
const unanswered = new Map<string, string>();

/** The job reads the file, so nothing is submitted unless its latest changes are in it. */
export async function runInBackground(context: Context, notebook: string): Promise<void> {
  const { model, documents, trans } = context;
  if ((await documents.saveEverywhere()).includes(notebook)) {
    throw new Error(trans.__('%1 could not be saved, so it was not run.', notebook));
  }
  const earlier = unanswered.get(notebook);
  const isOver = model.jobs.some(job => job.id === earlier && !isUnfinished(job));
  const id = earlier && !isOver ? earlier : UUID.uuid4();
  unanswered.set(notebook, id);
  await model.send('jobs', 'POST', { notebook, id });
  unanswered.delete(notebook);
}

export async function cancelJob({ model, trans }: Context, id: string): Promise<void> {
  const job = model.jobs.find(each => each.id === id);
  const agreed =
    job?.state !== 'running' ||
    (await confirm(
      trans.__('Cancel %1?', job.name),
      [trans.__('It is running. The files that it has written stay.')],
      trans.__('End the job')
    ));
  if (agreed) {
    await model.send(`jobs/${encodeURIComponent(id)}`, 'DELETE');
  }
}

/** Only of jobs that this page saw unfinished, so that a reload repeats nothing. */
export function announceJobEnds({ app, model, trans, words }: Context): void {
  let watched = new Set<string>();
  model.changed.connect(() => {
    for (const job of model.jobs) {
      if (watched.has(job.id) && (job.state === 'done' || job.state === 'failed')) {
        const callback = () => void app.commands.execute(Command.openOutput, { path: job.output });
        const actions = job.output ? [{ label: trans.__('Open its output'), callback }] : [];
        const name = words.shortened(job.name);
        if (job.state === 'done') {
          Notification.success(trans.__('Your job %1 is done.', name), {
            autoClose: false,
            actions
          });
        } else {
          Notification.error(trans.__('Your job %1 has failed.', name), {
            autoClose: false,
            actions
          });
        }
      }
    }
    watched = new Set(model.jobs.filter(isUnfinished).map(job => job.id));
  });
}
