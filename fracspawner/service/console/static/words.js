// Numbers and times as people read them. Numbers are written as the service's messages are.

import { formatCredits, formatNumber as number } from './units.js';

export { formatCredits as price, formatDuration as duration, formatSize as size } from './units.js';
export { number };

export const DAY_MS = 86_400_000;

/**
 * A sum of credits, rounded as on the spawn page and in Lab.
 * @param {number} value
 */
export const credits = value => formatCredits(value).replace('-', '−');

/** @param {number | null} value */
export const limit = value => (value === null ? 'No limit' : credits(value));

/** @param {number} value */
export const hours = value => number(value, Math.abs(value) < 1 ? 3 : 1);

/** @param {number | null} value */
export const percent = value => (value === null ? '–' : `${number(value)}%`);

/**
 * @param {number} n
 * @param {string} one
 * @param {string} [many]
 */
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

/** @param {string} text */
export const capital = text => text.charAt(0).toUpperCase() + text.slice(1);

/** @type {Map<string, Intl.DateTimeFormat>} */
const formats = new Map();

/**
 * @param {string | number} time
 * @param {Intl.DateTimeFormatOptions} options
 * @param {string} [locale]
 */
function format(time, options, locale) {
  const key = JSON.stringify([options, locale]);
  const formatter = formats.get(key) ?? new Intl.DateTimeFormat(locale, options);
  formats.set(key, formatter);
  return formatter.format(new Date(time));
}

/**
 * @param {string | number} time
 * @returns {Intl.DateTimeFormatOptions}
 */
function dayParts(time) {
  const year = new Date(time).getFullYear() === new Date().getFullYear() ? undefined : 'numeric';
  return { weekday: 'short', day: 'numeric', month: 'short', year };
}

export const ownZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

/**
 * With no zone, times are in the browser's.
 * @type {Intl.DateTimeFormatOptions}
 */
const CLOCK = { hour: '2-digit', minute: '2-digit' };

/** @type {(time: string, timeZone?: string) => string} */
export const clock = (time, timeZone) => format(time, { ...CLOCK, timeZone });

/** @type {(time: string | number, timeZone?: string) => string} */
export const day = (time, timeZone) => format(time, { ...dayParts(time), timeZone });

/** @type {(time: string, timeZone?: string) => string} */
export const when = (time, timeZone) => `${day(time, timeZone)}, ${clock(time, timeZone)}`;

/** @type {(start: string, end: string, zone?: string) => string} */
export const span = (start, end, zone) => `${when(start, zone)}–${clock(end, zone)}`;

/**
 * The last day before a midnight.
 * @param {string} time
 * @param {string} zone
 */
export const lastDay = (time, zone) => day(Date.parse(time) - 1000, zone);

/** @param {string} date */
export const shortDate = date => format(date, { day: 'numeric', month: 'short', timeZone: 'UTC' });

/**
 * `2027-09-15T10:05`, as a clock in that zone shows the time.
 * @param {string | number} time
 * @param {string} [timeZone]
 */
export function wallTime(time, timeZone) {
  return format(time, { dateStyle: 'short', timeStyle: 'short', timeZone }, 'sv-SE').replace(
    ' ',
    'T'
  );
}

/** @param {string} [zone] */
export const today = zone => wallTime(Date.now(), zone).slice(0, 10);

/**
 * @param {string} date
 * @param {number} days
 */
export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);

/**
 * The first instant at which a zone's clocks show a time; null if they skip it.
 * @param {string} wall
 * @param {string} zone
 */
export function instant(wall, zone) {
  const naive = Date.parse(`${wall}Z`);
  for (const near of Number.isNaN(naive) ? [] : [naive - DAY_MS, naive + DAY_MS]) {
    const time = naive - (Date.parse(`${wallTime(near, zone)}Z`) - near);
    if (wallTime(time, zone) === wall) return new Date(time).toISOString();
  }
  return null;
}
