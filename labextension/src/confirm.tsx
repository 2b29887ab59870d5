/** Asks before something that cannot be undone. Enter and Escape both say no. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

export async function confirm(title: string, lines: string[], accept: string): Promise<boolean> {
  const { button } = await showDialog({
    title,
    body: (
      <div className="fs-Dialog">
        {lines.map(line => (
          <p key={line}>{line}</p>
        ))}
      </div>
    ),
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: accept })],
    defaultButton: 0
  });
  return button.accept;
}
