/** Figures and findings in words, in the user's language. */

import type { TranslationBundle } from '@jupyterlab/translation';

import type { Cause, Holder, Level, Meter } from './api';

export class Words {
  constructor(
    readonly trans: TranslationBundle,
    private _language: string
  ) {}

  number(value: number, most: number, least = 0): string {
    const digits = { minimumFractionDigits: least, maximumFractionDigits: most };
    return value.toLocaleString(this._locale, digits);
  }

  size(mib: number): string {
    return mib < 1024
      ? this.trans.__('%1 MiB', this.number(mib, 0))
      : this.trans.__('%1 GiB', this.number(mib / 1024, 2));
  }

  percent(value: number, digits = 0): string {
    return (value / 100).toLocaleString(this._locale, {
      style: 'percent',
      maximumFractionDigits: digits
    });
  }

  /** Rounded down, so that nobody is shown more than they have. */
  balance(credits: number): string {
    const scale = credits < 0.1 ? 1000 : 100;
    return this.number(Math.floor(credits * scale + 1e-6) / scale, 3, 2);
  }

  price(credits: number): string {
    return credits
      ? this.trans.__('%1 credits an hour', this.number(credits, 3, 2))
      : this.trans.__('Free');
  }

  duration(seconds: number): string {
    const { trans } = this;
    const minutes = Math.floor(seconds / 60);
    const hours = Math.floor(minutes / 60);
    if (hours >= 100) {
      return trans.__('%1 days', this.number(Math.floor(hours / 24), 0));
    }
    if (hours) {
      return minutes % 60 ? trans.__('%1 h %2 min', hours, minutes % 60) : trans.__('%1 h', hours);
    }
    return minutes
      ? trans.__('%1 min', minutes)
      : trans.__('%1 s', Math.max(0, Math.floor(seconds)));
  }

  /** With its day, unless that is today. */
  moment(time: string): string {
    const date = new Date(time);
    const today = date.toDateString() === new Date().toDateString();
    const day = today ? {} : ({ weekday: 'short', day: 'numeric', month: 'short' } as const);
    return date.toLocaleString(this._locale, { ...day, hour: 'numeric', minute: '2-digit' });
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
