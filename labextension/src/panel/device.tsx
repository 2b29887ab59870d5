/** The panel's section for an NPU or several whole cards. It stands in for all the gauges. */

import React from 'react';

import type { Props } from '../context';
import { Facts, Section } from './parts';

export function Device({ context }: Props): JSX.Element | null {
  const { model, trans, words } = context;
  const { device, lease } = model;
  if (!device || !(model.unmeasured || model.hasSeveralCards)) {
    return null;
  }
  return (
    <Section name="Device" title={trans.__('Device')}>
      <Facts
        rows={[
          [trans.__('You have'), words.device(device)],
          [trans.__('VRAM of each'), lease?.vram_mib ? words.size(lease.vram_mib) : null],
          [trans.__('Memory and use'), trans.__('Not measured')]
        ]}
      />
      {model.unmeasured && !!lease?.idle_limit_s && (
        <p className="fs-Hint">
          {trans.__(
            'Your server counts as idle only while no cell or program runs, nobody types, and nothing has the device open. A notebook that has used it keeps it open, so stop your server when you are done.'
          )}
        </p>
      )}
    </Section>
  );
}
