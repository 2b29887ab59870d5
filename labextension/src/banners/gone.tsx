/** The banner that stays while the server is moving or has gone, with the way on. */

import React from 'react';

import { Command } from '../context';
import type { Props } from '../context';
import type { Scene } from '../farewell';
import { Shape } from '../icons';
import { Action } from '../panel/parts';

export function GoneBanner({ context, scene }: Props & { scene: Scene }): JSX.Element {
  return (
    <div className="fs-Banner fs-mod-gone">
      <Shape of="warning" />
      <div className="fs-Banner-text">
        <strong>{scene.title}</strong>
        <span>{scene.lines.join(' ')}</span>
      </div>
      {scene.way && (
        <div className="fs-Actions">
          <Action context={context} command={Command.startAgain} main>
            {scene.way.label}
          </Action>
        </div>
      )}
    </div>
  );
}
