/** The panel's section on background jobs: those to come in their order, then the latest to end. */

import React from 'react';

import type { Job } from '../api';
import { Command } from '../context';
import type { Context, Props } from '../context';
import { isUnfinished } from '../jobs';
import { Action, Section } from './parts';

const ENDED_SHOWN = 5;

export function Jobs({ context }: Props): JSX.Element | null {
  const { model, trans } = context;
  if (!model.jobs.length) {
    return null;
  }
  const unfinished = model.jobs.filter(isUnfinished);
  const ended = model.jobs.filter(job => !isUnfinished(job)).reverse();
  return (
    <Section name="Jobs" title={trans.__('Background jobs')}>
      <ul>
        {[...unfinished, ...ended.slice(0, ENDED_SHOWN)].map(job => (
          <JobRow key={job.id} {...{ context, job }} />
        ))}
      </ul>
      {unfinished.length > 0 && (
        <p className="fs-Hint">
          {trans.__('You can close this page. Your server stays up for them.')}
        </p>
      )}
      {ended.length > ENDED_SHOWN && (
        <p className="fs-Hint">
          {trans.__('For older ones, run %1 in a terminal.', '“fracspawner jobs”')}
        </p>
      )}
    </Section>
  );
}

function JobRow({ context, job }: Props & { job: Job }): JSX.Element {
  const { trans } = context;
  return (
    <li>
      <span className="fs-Jobs-name">
        {job.number}. {job.name}
      </span>
      <span className="fs-Hint">{progress(context, job)}</span>
      <span className="fs-Actions">
        {job.output && job.started !== null && (
          <Action
            context={context}
            command={Command.openOutput}
            args={{ path: job.output }}
            name={trans.__('Output of job %1', job.number)}
          >
            {trans.__('Output')}
          </Action>
        )}
        {isUnfinished(job) && (
          <Action
            context={context}
            command={Command.cancelJob}
            args={{ id: job.id }}
            name={trans.__('Cancel job %1', job.number)}
          >
            {trans.__('Cancel')}
          </Action>
        )}
      </span>
    </li>
  );
}

function progress({ trans, words }: Context, job: Job): string {
  const moment = (time: number | null) => words.moment(new Date((time ?? 0) * 1000).toISOString());
  switch (job.state) {
    case 'queued':
      return trans.__('Queued');
    case 'waiting':
      return trans.__('Waiting for the GPU');
    case 'running':
      return trans.__('Running since %1', moment(job.started));
    case 'done':
      return trans.__('Done at %1', moment(job.ended));
    case 'cancelled':
      return trans.__('Cancelled');
    case 'failed':
      return job.message
        ? trans.__('Failed. %1', job.message)
        : trans.__('Failed, with exit status %1', job.exit_status);
  }
}
