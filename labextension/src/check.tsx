/** Runs `fracspawner check` on the server, and shows its report. */

import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import { request } from './api';
import type { Check } from './api';
import type { Context } from './context';
import { Facts, Warning } from './panel/parts';

export async function runCheck({ model, trans }: Context): Promise<void> {
  const progress = Notification.emit(trans.__('Timing a fixed job on your GPU…'), 'in-progress', {
    autoClose: false
  });
  let report: Check;
  try {
    report = await request<Check>(model.server, 'check', { method: 'POST' });
  } finally {
    Notification.dismiss(progress);
  }
  void showDialog({
    title: report.title,
    body: (
      <div className="fs-Dialog fs-Check" role="group" aria-label={report.title} tabIndex={0}>
        {report.timing && <p>{report.timing.summary}</p>}
        {report.notes.map(note => (
          <Warning key={note}>{note}</Warning>
        ))}
        <Facts rows={report.facts.map(({ label, value }) => [label, value])} />
      </div>
    ),
    buttons: [Dialog.okButton({ label: trans.__('Close') })]
  });
}
