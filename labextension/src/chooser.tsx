/** The dialog for changing slice. Its prices are a preview; the service sets the one charged. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { previewPrice } from '../../fracspawner/units.js';
import type { CourseOffer, Dial, Offer, ProfileOffer, UserOptions } from './api';
import type { Context } from './context';
import { Warning } from './panel/parts';

export interface Choice {
  course: CourseOffer;
  profile: ProfileOffer;
  amounts: Partial<Record<Dial['option'], number>>;
  priority: boolean;
  /** For the line: move onto the slice when the turn comes, without being asked. */
  startWhenReady: boolean;
}

const UNADJUSTED = { amounts: {}, priority: false, startWhenReady: false };

/** `earlier` and `refusal` bring back a choice that was turned down, with the reason. */
export async function choose(
  context: Context,
  offer: Offer,
  earlier: Choice | null,
  refusal: string | null
): Promise<Choice | null> {
  const { trans } = context;
  const body = new Chooser(context, offer, earlier ?? firstChoice(context, offer), refusal);
  const { button } = await showDialog({
    title: trans.__('Choose a slice'),
    body,
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Continue') })]
  });
  return button.accept ? body.choice : null;
}

export function optionsOf({ course, profile, amounts, priority }: Choice): UserOptions {
  const options: UserOptions = { profile: profile.profile };
  if (course.course) {
    options.course = course.course;
  }
  if (priority) {
    options.priority = true;
  }
  for (const { option, default: usual } of adjustable(profile)) {
    const amount = amounts[option] ?? usual;
    options[option] = isSize(option) ? `${Math.round(amount)}MiB` : amount;
  }
  return options;
}

/** A guess, for what the dialog promises. The service decides. */
export function changesInPlace({ model }: Context, { profile }: Choice): boolean {
  return profile.on_demand && profile.pool === model.onDemand?.pool;
}

function firstChoice({ model }: Context, { courses }: Offer): Choice | null {
  const all = courses.flatMap(course => course.profiles.map(profile => ({ course, profile })));
  const open = all.filter(
    ({ profile }) => isOpen(profile) && profile.profile !== model.lease?.profile
  );
  const first = open.find(({ profile }) => !profile.included) ?? open[0];
  return first ? { ...first, ...UNADJUSTED } : null;
}

const isOpen = (profile: ProfileOffer) => !profile.refusal || profile.can_wait;
const isSize = (option: Dial['option']) => option === 'vram' || option === 'ram';
const adjustable = ({ dials, compute_follows_vram }: ProfileOffer) =>
  dials.filter(
    dial => dial.low < dial.high && !(compute_follows_vram && dial.option === 'compute')
  );

class Chooser extends ReactWidget {
  constructor(
    private _context: Context,
    private _offer: Offer,
    public choice: Choice | null,
    private _refusal: string | null
  ) {
    super();
    this.addClass('fs-Dialog');
    this.addClass('fs-Chooser');
  }

  protected render(): JSX.Element {
    return (
      <>
        <div role="alert">{this._refusal && <Warning>{this._refusal}</Warning>}</div>
        {this._offer.courses.map(course => (
          <fieldset key={course.course}>
            <legend>{course.name}</legend>
            {course.suggestion && <p className="fs-Hint">{course.suggestion.message}</p>}
            {course.profiles.map(profile => this._profile(course, profile))}
          </fieldset>
        ))}
        <p className="fs-Hint">{this._outcome()}</p>
      </>
    );
  }

  private _outcome(): string {
    const { trans, words } = this._context;
    if (this.choice && changesInPlace(this._context, this.choice)) {
      return trans.__('Your server carries on, with no restart.');
    }
    return this.choice?.profile.can_wait
      ? trans.__(
          'You will join the line, and can work on here until your turn comes. %1',
          words.expectedWait(this.choice.profile.estimate_s)
        )
      : trans.__('Your documents are saved, your files come along, and kernels restart.');
  }

  private _set(choice: Choice): void {
    this.choice = choice;
    this.update();
  }

  private _profile(course: CourseOffer, profile: ProfileOffer): JSX.Element {
    const { model, trans, words } = this._context;
    const chosen = this.choice?.profile === profile ? this.choice : null;
    const choice: Choice = chosen ?? { course, profile, ...UNADJUSTED };
    const { price, lastsS } = previewPrice(profile, choice.amounts, choice.priority);
    const details = [
      ...profile.dials.map(dial => this._amount(dial, choice.amounts[dial.option] ?? dial.default)),
      profile.simulated && trans.__('simulated'),
      lastsS !== null &&
        (profile.on_demand
          ? trans.__('your credits last %1 of use', words.duration(lastsS))
          : trans.__('your credits last %1', words.duration(lastsS)))
    ];
    return (
      <div key={profile.profile} className={`fs-Choice ${chosen ? 'fs-mod-chosen' : ''}`}>
        <label>
          <input
            type="radio"
            name="fracspawner-profile"
            value={profile.profile}
            checked={!!chosen}
            disabled={!isOpen(profile)}
            onChange={() => this._set(choice)}
          />
          <strong>{profile.name}</strong>
          <span className="fs-Choice-price">
            {words.price(price)}{' '}
            {profile.on_demand && price > 0 && (
              <span className="fs-Hint">{trans.__('while the GPU is in use')}</span>
            )}
          </span>
          <span className="fs-Hint">{details.filter(Boolean).join(' · ')}</span>
          {profile.refusal && <Warning>{profile.refusal}</Warning>}
        </label>
        {chosen && adjustable(profile).map(dial => this._dial(chosen, dial))}
        {chosen && profile.priority_factor && profile.can_wait && (
          <label className="fs-Choice-dial">
            <input
              type="checkbox"
              checked={chosen.priority}
              onChange={event => this._set({ ...chosen, priority: event.target.checked })}
            />
            {trans.__('Go ahead in the line, at a higher price')}
          </label>
        )}
        {chosen && profile.can_wait && !model.hasSlice && (
          <label className="fs-Choice-dial">
            <input
              type="checkbox"
              checked={chosen.startWhenReady}
              onChange={event => this._set({ ...chosen, startWhenReady: event.target.checked })}
            />
            {trans.__('Move me when my turn comes. Kernels restart, and the charge starts.')}
          </label>
        )}
      </div>
    );
  }

  private _dial(choice: Choice, dial: Dial): JSX.Element {
    const { trans } = this._context;
    const { option, low, high } = dial;
    const amount = choice.amounts[option] ?? dial.default;
    const { name, step } = {
      vram: { name: trans.__('VRAM'), step: 128 },
      compute: { name: trans.__('Compute'), step: 1 },
      cpu: { name: trans.__('CPU'), step: 0.25 },
      ram: { name: trans.__('RAM'), step: 256 }
    }[option];
    return (
      <label key={option} className="fs-Choice-dial">
        {name}
        <input
          type="range"
          {...{ min: low, max: high, step, defaultValue: amount }}
          aria-valuetext={this._amount(dial, amount)}
          onChange={({ target }) =>
            this._set({ ...choice, amounts: { ...choice.amounts, [option]: target.valueAsNumber } })
          }
        />
      </label>
    );
  }

  private _amount({ option }: Dial, amount: number): string {
    const { trans, words } = this._context;
    return {
      vram: trans.__('%1 VRAM', words.size(amount)),
      compute: trans.__('%1 of the card', words.percent(amount, 1)),
      cpu: trans.__('%1 CPU', words.number(amount, 2)),
      ram: trans.__('%1 RAM', words.size(amount))
    }[option];
  }
}
