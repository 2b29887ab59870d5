/** Figures and findings in words, in the user's language. */

import type { TranslationBundle } from '@jupyterlab/translation';

import * as units from '../../fracspawner/units.js';
import type { Cause, Device, Holder, Level, Meter, MissedTurn, OnDemand } from './api';

/** Lab cuts a notification at 140 characters. */
const NAME_LENGTH = 32;

export class Words {
  constructor(
    readonly trans: TranslationBundle,
    private _language: string
  ) {}

  number(value: number, most: number, least = 0): string {
    return units.formatNumber(value, most, least, this._locale);
  }

  size(mib: number): string {
    return units.formatSize(mib, this._locale);
  }

  percent(value: number, digits = 0): string {
    return (value / 100).toLocaleString(this._locale, {
      style: 'percent',
      maximumFractionDigits: digits
    });
  }

  /** Short, for the status bar. It is rounded down, so that nobody is shown more than they have. */
  balance(credits: number): string {
    const scale = credits < 0.1 ? 1000 : 100;
    return this.number(Math.floor(credits * scale + 1e-6) / scale, 3, 2);
  }

  credits(credits: number): string {
    return units.formatCredits(credits, this._locale);
  }

  price(credits: number): string {
    const { trans } = this;
    return credits ? trans.__('%1 credits an hour', this.credits(credits)) : trans.__('Free');
  }

  duration(seconds: number): string {
    return units.formatDuration(seconds, (count, unit) => this.trans.__(`%1 ${unit}`, count));
  }

  /** For a time that is running: whole minutes until the last one, so that it does not flicker. */
  runningTime(seconds: number): string {
    return this.duration(seconds < 60 ? seconds : seconds - (seconds % 60));
  }

  moment(time: string): string {
    return units.formatMoment(time, this._locale);
  }

  device({ name, count }: Device): string {
    return count > 1 ? `${this.number(count, 0)} × ${name}` : name;
  }

  /** On AMD's cards a share is of the compute units, and on others it is of the time. */
  share(percent: number, device: Device | null): string {
    return device?.vendor === 'amd'
      ? this.trans.__('%1 of the compute units', this.percent(percent, 1))
      : this.trans.__('%1 of the card', this.percent(percent, 1));
  }

  noMeter(): string {
    return this.trans.__('Whether neighbours slow your work cannot be measured on this card.');
  }

  level(level: Level): string {
    return {
      steady: this.trans.__('Steady'),
      noticeable: this.trans.__('Noticeable'),
      noisy: this.trans.__('Noisy'),
      unknown: this.trans.__('No reading')
    }[level];
  }

  cause(cause: Cause): string {
    return {
      cap: this.trans.__('Your own share'),
      slices: this.trans.__('Neighbours'),
      outside: this.trans.__('A program outside any slice'),
      throttled: this.trans.__('A throttled card')
    }[cause];
  }

  holder({ kind, id, name }: Pick<Holder, 'kind' | 'id' | 'name'>): string {
    if (kind === 'terminal') {
      return this.trans.__('Terminal %1', name);
    }
    return kind === 'kernel' ? name : this.trans.__('%1 (process %2)', name, id);
  }

  /** For a notification. */
  shortened(name: string): string {
    return name.length > NAME_LENGTH ? `…${name.slice(1 - NAME_LENGTH)}` : name;
  }

  demandState(state: OnDemand['state']): string {
    return {
      detached: this.trans.__('GPU not in use'),
      waiting: this.trans.__('Waiting for the GPU'),
      attached: this.trans.__('GPU attached'),
      leaving: this.trans.__('Giving the GPU back'),
      parked: this.trans.__('GPU parked')
    }[state];
  }

  /** No more exact than a guess deserves. */
  estimate(seconds: number): string {
    return seconds < 60
      ? this.trans.__('under a minute')
      : this.trans.__('about %1', this.duration(Math.round(seconds / 60) * 60));
  }

  expectedWait(seconds: number | null): string {
    return seconds === null
      ? this.trans.__('Waiting is free.')
      : this.trans.__('The wait may be %1, and is free.', this.estimate(seconds));
  }

  waitForGpu(position: number | null, estimateS: number | null): string {
    const wait = this.expectedWait(estimateS);
    return position ? this.trans.__('You are number %1 in line. %2', position, wait) : wait;
  }

  missedTurn({ profile_name, at }: MissedTurn): string {
    return this.trans.__(
      '%1 was held for you until %2, and not taken.',
      profile_name,
      this.moment(at)
    );
  }

  /** Null if what holds the slice can be parked. */
  whyNotParked({ parks_after_s, declines }: OnDemand): string | null {
    if (parks_after_s === null) {
      return this.trans.__('Parking is off here.');
    }
    return declines && this.trans.__('It cannot be parked: %1.', declines.replace(/\.$/, ''));
  }

  ending(holders: Holder[]): string {
    const names = holders.map(holder => this.holder(holder)).join(', ');
    return names
      ? this.trans.__('What uses the GPU will be ended and lose its variables: %1.', names)
      : this.trans.__('What uses the GPU will be ended and lose its variables.');
  }

  /** The meter, as one plain sentence. */
  verdict(meter: Meter | null): string {
    const { trans } = this;
    if (!meter || meter.level === 'unknown') {
      return trans.__('You have run too little GPU work lately to tell.');
    }
    const minutes = Math.max(1, Math.round(meter.window_s / 60));
    const span = trans._n('the last minute', 'the last %1 minutes', minutes);
    if (meter.level === 'steady') {
      return trans.__('Neighbours hardly touched your GPU work in %1; timings are sound.', span);
    }
    const who = this.cause(culprit(meter));
    if (meter.slowdown_percent === null || meter.slowdown_percent < 5) {
      return trans.__("%1 disturbed your GPU work in %2; don't compare these timings.", who, span);
    }
    return trans.__(
      "%1 slowed your GPU work by about %2 in %3; don't compare these timings.",
      who,
      this.percent(Math.round(meter.slowdown_percent / 5) * 5),
      span
    );
  }

  /** With Lab in English, dates follow the browser's own region. */
  private get _locale(): string | undefined {
    try {
      return this._language === 'en'
        ? new Intl.DateTimeFormat().resolvedOptions().locale
        : Intl.getCanonicalLocales(this._language.replace('_', '-'))[0];
    } catch {
      return undefined;
    }
  }
}

/** The largest cause that is not the slice's own cap. */
function culprit({ causes, cause }: Meter): Cause {
  const others: Cause[] = ['slices', 'outside', 'throttled'];
  const first = cause && cause !== 'cap' ? cause : 'slices';
  return others.reduce((a, b) => ((causes[b] ?? 0) > (causes[a] ?? 0) ? b : a), first);
}

export function countdown(seconds: number): string {
  const whole = Math.max(0, Math.ceil(seconds));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, '0')}`;
}
