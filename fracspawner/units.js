// Figures as people read them, for the spawn page, the console and the Lab extension.
// It writes as units.py does and prices as spawner/form/tiles.py does: a test compares them.
// It imports nothing, since the spawn page has it inline.

const DURATION_S = Object.entries({ d: 86400, h: 3600, min: 60, s: 1 });

/**
 * With from `least` to `most` decimals. A half is rounded away from zero.
 * @param {number} value
 */
export function formatNumber(value, most = 0, least = 0, locale = 'en-US', useGrouping = true) {
  const size = Math.floor(Math.abs(value) * 10 ** most + 0.500001) / 10 ** most;
  const options = { minimumFractionDigits: least, maximumFractionDigits: most, useGrouping };
  return (value < 0 && size ? -size : size).toLocaleString(locale, options);
}

/** @param {number} mib */
export function formatSize(mib, locale = 'en-US') {
  const power = mib < 1024 ? 0 : mib < 1024 ** 2 ? 1 : 2;
  const number = formatNumber(mib / 1024 ** power, power && 2, 0, locale, false);
  return `${number} ${['MiB', 'GiB', 'TiB'][power]}`;
}

/**
 * Two decimals, or up to four where two would hide something: `0.20`, `0.125`.
 * @param {number} credits
 */
export const formatCredits = (credits, locale = 'en-US') => formatNumber(credits, 4, 2, locale);

/**
 * The two largest units, rounded down: `1 h 30 min`.
 * @param {number} seconds
 * @param {(count: number, unit: string) => string} [write] Lets the units be translated.
 */
export function formatDuration(seconds, write = (count, unit) => `${count} ${unit}`) {
  let left = Math.max(0, seconds);
  const parts = [];
  for (const [unit, length] of DURATION_S) {
    const count = Math.floor(left / length);
    left -= count * length;
    if (count || parts.length) {
      parts.push(count ? write(count, unit) : '');
    }
  }
  return parts.slice(0, 2).join(' ').trim() || write(0, 's');
}

/**
 * A time by the browser's clock, with its day unless that is today.
 * @param {string} time
 * @param {string} [locale]
 */
export function formatMoment(time, locale) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  /** @type {Intl.DateTimeFormatOptions} */
  const day = today ? {} : { weekday: 'short', day: 'numeric', month: 'short' };
  return date.toLocaleString(locale, { ...day, hour: 'numeric', minute: '2-digit' });
}

/**
 * What a profile would cost an hour with its dials at these amounts, and how long the credits would
 * last until spent or lapsed (null for no limit). The service sets the price that is charged.
 * @param {{price: number, priority_factor: number | null, lasts_s: number | null,
 *   spendable?: {left: number, drawn: number,
 *     parts: {left: number, lapses_s: number | null}[]} | null,
 *   dials: {option: string, default: number, price_each: number}[]}} offer
 * @param {Partial<Record<string, number>>} amounts By option. The others are at their defaults.
 * @param {boolean} priority
 */
export function previewPrice(offer, amounts, priority) {
  let changes = 0;
  for (const dial of offer.dials) {
    changes += ((amounts[dial.option] ?? dial.default) - dial.default) * dial.price_each;
  }
  const price = (offer.price + changes) * ((priority && offer.priority_factor) || 1);
  if (offer.lasts_s === null || price <= 0) {
    return { price, lastsS: null };
  }
  const left = offer.spendable?.left ?? (offer.lasts_s * offer.price) / 3600;
  const rate = price + (offer.spendable?.drawn ?? 0);
  let seconds = 0;
  for (const part of offer.spendable?.parts ?? [{ left, lapses_s: null }]) {
    seconds = Math.min(seconds + (part.left * 3600) / rate, part.lapses_s ?? Infinity);
  }
  return { price, lastsS: Math.floor(Math.min(seconds, (left * 3600) / rate) + 1e-6) };
}

/**
 * The percent of the card's time that a share is sure of, where shares may sum past 100%.
 * @param {number} share
 * @param {{equal_percent: number, excess_percent: number}} overcommit
 */
export const guaranteedShare = (share, { equal_percent, excess_percent }) =>
  Math.min(share, Math.max(equal_percent, share - excess_percent));
