/** The pieces that the panel's sections are made of. */

import type { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import React from 'react';
import type { ReactNode } from 'react';

import { canAskToNotify } from '../attention';
import { Command } from '../context';
import type { Props } from '../context';
import { Shape } from '../icons';

export function Section(props: { name: string; title: string; children: ReactNode }): JSX.Element {
  return (
    <section className={`fs-Section fs-${props.name}`}>
      <h3>{props.title}</h3>
      {props.children}
    </section>
  );
}

/** A row with no value is left out. */
export function Facts({ rows }: { rows: [string, string | null | undefined][] }): JSX.Element {
  return (
    <dl className="fs-Facts">
      {rows
        .filter(([, value]) => value)
        .map(([label, value], index) => (
          <div key={index}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function Warning({ children }: { children: ReactNode }): JSX.Element {
  return (
    <p className="fs-Warning">
      <Shape of="warning" />
      <span>{children}</span>
    </p>
  );
}

interface ActionProps extends Props {
  command: string;
  args?: ReadonlyPartialJSONObject;
  main?: boolean;
  /** For a screen reader, where the label needs its surroundings. */
  name?: string;
  children: ReactNode;
}

/**
 * It stays focusable while its command is off, so that a keyboard does not lose its place. It ignores
 * the second click of a double click, which may have been meant for a button that was there before.
 */
export function Action({ context, command, args, main, name, children }: ActionProps): JSX.Element {
  const { commands } = context.app;
  const enabled = commands.isEnabled(command, args);
  return (
    <button
      className={`fs-Button ${main ? 'fs-mod-main' : ''}`}
      title={commands.caption(command, args)}
      aria-label={name}
      aria-disabled={!enabled}
      onClick={({ detail: clicks }) =>
        enabled && clicks < 2 && void commands.execute(command, args)
      }
    >
      {children}
    </button>
  );
}

/** Shown until the user has told the browser whether this page may notify them. */
export function NotifyAction({ context }: Props): JSX.Element | null {
  return canAskToNotify() ? (
    <Action context={context} command={Command.notify}>
      {context.trans.__('Notify me')}
    </Action>
  ) : null;
}
