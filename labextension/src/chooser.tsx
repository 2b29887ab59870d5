/** The dialog for changing slice. Its prices are a preview; the service sets the one charged. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { guaranteedShare, previewPrice } from '../../fracspawner/units.js';
import type { CourseOffer, Dial, Offer, ProfileOffer } from './api';
import {
  adjustable,
  amountOf,
  changesInPlace,
  choiceOf,
  firstChoice,
  isCurrent,
  isOpen,
  mustWait,
  payerKey,
  payers,
  renewed,
  resized
} from './choice';
import type { Choice } from './choice';
import type { Context } from './context';
import { Warning } from './panel/parts';

/** A choice that was turned down, and why. */
export interface Rebuff {
  choice: Choice;
  message: string;
}

export async function choose(
  context: Context,
  offer: Offer,
  rebuff: Rebuff | null
): Promise<Choice | null> {
  const { trans } = context;
  const first = rebuff ? renewed(rebuff.choice, offer) : firstChoice(context, offer);
  const body = new Chooser(context, offer, first, rebuff?.message ?? null);
  const { button } = await showDialog({
    title: trans.__('Choose a slice'),
    body,
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Continue') })]
  });
  return button.accept ? body.choice : null;
}

/** React calls it when an element becomes the chosen one, which in a long list may be out of sight. */
const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: 'nearest' });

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
    const { model, trans } = this._context;
    const isOwn = ({ course }: CourseOffer) => Number(course === model.lease?.course);
    const courses = payers(this._offer).sort((a, b) => isOwn(b) - isOwn(a));
    return (
      <>
        <div role="alert">{this._refusal && <Warning>{this._refusal}</Warning>}</div>
        {courses.map(course => (
          <fieldset key={payerKey(course)}>
            <legend>
              {course.team
                ? trans.__('%1, paid by your team %2', course.name, course.team)
                : course.name}
            </legend>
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
    if (!this.choice) {
      return trans.__('Nothing is chosen.');
    }
    if (isCurrent(this._context, this.choice)) {
      return trans.__('This is what you have now, so nothing changes.');
    }
    if (changesInPlace(this._context, this.choice)) {
      return trans.__('Your server carries on, with no restart.');
    }
    return mustWait(this.choice)
      ? trans.__(
          'You will join the line, and can work on here until your turn comes. %1',
          words.expectedWait(this.choice.profile.estimate_s)
        )
      : trans.__('Your documents are saved, your files come along, and kernels restart.');
  }

  private _set(choice: Choice): void {
    if (choice.profile !== this.choice?.profile || choice.amounts !== this.choice.amounts) {
      this._refusal = null;
    }
    this.choice = choice;
    this.update();
  }

  private _profile(course: CourseOffer, profile: ProfileOffer): JSX.Element {
    const { model, trans, words } = this._context;
    const chosen = this.choice?.profile === profile ? this.choice : null;
    const choice: Choice = chosen ?? choiceOf(course, profile);
    const { price, lastsS } = previewPrice(profile, choice.amounts, choice.priority);
    const warning = profile.refusal ?? profile.attach_refusal;
    const details = [
      this._device(profile),
      ...profile.dials.map(dial => this._amount(choice, dial)),
      profile.simulated && !profile.device?.name.includes('simulated') && trans.__('simulated'),
      lastsS !== null && isOpen(profile) && !profile.attach_refusal && this._lasts(choice, lastsS)
    ];
    return (
      <div
        key={profile.profile}
        ref={chosen && reveal}
        className={`fs-Choice ${chosen ? 'fs-mod-chosen' : ''}`}
      >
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
            {choice.priority && !profile.burst
              ? trans.__('At most %1', words.price(price))
              : words.price(price)}{' '}
            {profile.on_demand && price > 0 && (
              <span className="fs-Hint">{trans.__('while the GPU is in use')}</span>
            )}
          </span>
          <span className="fs-Hint">{details.filter(Boolean).join(' · ')}</span>
          {warning && <Warning>{warning}</Warning>}
        </label>
        {chosen && adjustable(profile).map(dial => this._dial(chosen, dial))}
        {chosen && profile.priority_factor && mustWait(chosen) && (
          <label className="fs-Choice-dial">
            <input
              type="checkbox"
              checked={chosen.priority}
              onChange={event => this._set({ ...chosen, priority: event.target.checked })}
            />
            {trans.__('Go ahead in the line, at a higher price')}
          </label>
        )}
        {chosen && mustWait(chosen) && !model.hasSlice && (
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

  private _device({ device, other_devices: others = [] }: ProfileOffer): string | null {
    const { trans, words } = this._context;
    if (!device) {
      return null;
    }
    return others.length
      ? trans.__('%1 now, or else %2', words.device(device), others.join(', '))
      : words.device(device);
  }

  private _lasts({ course, profile }: Choice, seconds: number): string {
    const { trans, words } = this._context;
    const duration = words.duration(seconds);
    const time = profile.on_demand ? trans.__('%1 of use', duration) : duration;
    return course.team
      ? trans.__("the team's credits last %1", time)
      : trans.__('your credits last %1', time);
  }

  private _dial(choice: Choice, dial: Dial): JSX.Element {
    const { trans } = this._context;
    const { option, low, high } = dial;
    const amount = amountOf(choice, dial);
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
          aria-valuetext={this._amount(choice, dial)}
          onChange={({ target }) => this._set(resized(choice, option, target.valueAsNumber))}
        />
      </label>
    );
  }

  private _amount(choice: Choice, dial: Dial): string {
    const { trans, words } = this._context;
    const { overcommit, device } = choice.profile;
    const { option } = dial;
    const amount = amountOf(choice, dial);
    const sure = overcommit ? guaranteedShare(amount, overcommit) : amount;
    const share = words.percent(amount, 1);
    return {
      vram:
        (device?.count ?? 1) > 1 && choice.profile.dedicated
          ? trans.__('%1 VRAM each', words.size(amount))
          : trans.__('%1 VRAM', words.size(amount)),
      compute:
        sure < amount
          ? trans.__('up to %1 of the card, %2 guaranteed', share, words.percent(sure, 1))
          : words.share(amount, device),
      cpu: trans.__('%1 CPU', words.number(amount, 2)),
      ram: trans.__('%1 RAM', words.size(amount))
    }[option];
  }
}
