// Numbers and times as people read them. Numbers are written as the service's messages are.

export const DAY_MS = 86_400_000;

export const number = (value, digits = 0) =>
  value.toLocaleString('en-US', { maximumFractionDigits: digits });

/** Two decimals, or up to four for a small amount. */
export function credits(value, most = Math.abs(value) < 0.1 ? 4 : 2) {
  const options = { minimumFractionDigits: 2, maximumFractionDigits: most };
  return (value || 0).toLocaleString('en-US', options).replace('-', '−');
}

export const limit = value => (value === null ? 'No limit' : credits(value));
export const hours = value => number(value, Math.abs(value) < 1 ? 3 : 1);
export const percent = value => (value === null ? '–' : `${number(value)}%`);
export const size = mib => (mib < 1024 ? `${number(mib)} MiB` : `${number(mib / 1024, 1)} GiB`);
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const capital = text => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  const minutes = Math.floor(Math.max(0, seconds) / 60);
  if (!minutes) return `${Math.max(0, Math.round(seconds))} s`;
  if (minutes >= 48 * 60) return `${Math.floor(minutes / 1440)} days`;
  const parts = [
    [Math.floor(minutes / 60), 'h'],
    [minutes % 60, 'min']
  ];
  return parts.flatMap(part => (part[0] ? part : [])).join(' ');
}

const formats = new Map();

function format(time, options, locale) {
  const key = JSON.stringify([options, locale]);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(locale, options));
  return formats.get(key).format(new Date(time));
}

function dayParts(time) {
  const year = new Date(time).getFullYear() === new Date().getFullYear() ? undefined : 'numeric';
  return { weekday: 'short', day: 'numeric', month: 'short', year };
}

export const ownZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

// With no zone, times are in the browser's.
const CLOCK = { hour: '2-digit', minute: '2-digit' };
export const clock = (time, timeZone) => format(time, { ...CLOCK, timeZone });
export const day = (time, timeZone) => format(time, { ...dayParts(time), timeZone });
export const when = (time, timeZone) => `${day(time, timeZone)}, ${clock(time, timeZone)}`;
export const span = (start, end, zone) => `${when(start, zone)}–${clock(end, zone)}`;
/** The last day before a midnight. */
export const lastDay = (time, zone) => day(Date.parse(time) - 1000, zone);
export const shortDate = date => format(date, { day: 'numeric', month: 'short', timeZone: 'UTC' });

/** `2027-09-15T10:05`, as a clock in that zone shows the time. */
export function wallTime(time, timeZone) {
  const options = { dateStyle: 'short', timeStyle: 'short', timeZone };
  return format(time, options, 'sv-SE').replace(' ', 'T');
}

export const today = zone => wallTime(Date.now(), zone).slice(0, 10);
export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);

/** The first instant at which a zone's clocks show a time; null if they skip it. */
export function instant(wall, zone) {
  const naive = Date.parse(`${wall}Z`);
  for (const near of Number.isNaN(naive) ? [] : [naive - DAY_MS, naive + DAY_MS]) {
    const time = naive - (Date.parse(`${wallTime(near, zone)}Z`) - near);
    if (wallTime(time, zone) === wall) return new Date(time).toISOString();
  }
  return null;
}
