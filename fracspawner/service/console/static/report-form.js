// The form above a report. What is shown and what is downloaded are both what the form says now,
// and the choice is kept in the address, so that a report can be linked to.

import { fill, h } from './dom.js';
import { downloadLink } from './download.js';
import { explain, field, form, inputOf, valuesOf } from './forms.js';
import { button, empty, muted } from './parts.js';
import { addDays, today } from './words.js';

/**
 * The defaults, with what the address gives in their place.
 * @param {Record<string, string>} defaults
 */
export function fromAddress(defaults) {
  const given = [...new URLSearchParams(location.search)].filter(([key]) => key in defaults);
  return { ...defaults, ...Object.fromEntries(given) };
}

/**
 * @param {Record<string, string>} chosen
 */
export const dayFields = ({ start, end }) => [
  field('First day', 'start', { type: 'date', value: start }),
  field('Last day', 'end', { type: 'date', value: end })
];

/** @typedef {[text: string, start: string, end: string]} Period */

/**
 * @param {string} zone
 * @param {number} days
 * @returns {Period}
 */
export const lastDays = (zone, days) => [
  `Last ${days} days`,
  addDays(today(zone), 1 - days),
  today(zone)
];

/** @type {(zone: string) => Period} */
export const allTime = zone => ['All time', '', today(zone)];

/** @param {string} date */
const fullDate = date =>
  new Date(date).toLocaleDateString(undefined, { dateStyle: 'medium', timeZone: 'UTC' });

/**
 * Names the days that a report is of.
 * @param {FormValues} values
 */
export function daysText({ start, end }) {
  const last = end ? fullDate(end) : 'today';
  if (!start) return `All days up to ${last}`;
  return start === end ? last : `${fullDate(start)} to ${last}`;
}

/** @typedef {(route: string, more?: Query) => HTMLElement} Download */

/**
 * Gives the form, and the place of the results.
 * @param {object} parts
 * @param {Child} parts.fields
 * @param {Period[]} parts.periods
 * @param {Query & {time_zone: string}} parts.scope What is asked for beside the form's values.
 * @param {(query: FormValues, download: Download) => Promise<Child>} parts.render
 */
export function reportForm({ fields, periods, scope, render }) {
  const results = h('div');
  /** @type {Download} */
  const download = (route, more) =>
    downloadLink(
      route,
      () => ({ ...valuesOf(element), ...scope, ...more, format: 'csv' }),
      error => explain(error, element)
    );
  /** @param {FormValues} values */
  const show = async values => {
    fill(results, empty('Working it out…'));
    history.replaceState(null, '', `?${new URLSearchParams(values)}`);
    try {
      fill(results, await render({ ...values, ...scope }, download));
    } catch (error) {
      fill(results);
      throw error;
    }
  };
  /** @param {Period} period */
  const choice = ([text, start, end]) =>
    button(text, () => {
      inputOf(element, 'start').value = start;
      inputOf(element, 'end').value = end;
      element.requestSubmit();
    });
  const others = [periods.map(choice), muted(`Days are in ${scope.time_zone}.`)];
  const element = form(fields, 'Show', show, { others, queue: true });
  for (const each of element.querySelectorAll('select')) {
    each.onchange = () => element.requestSubmit();
  }
  // As an event, since the form is not on the page yet.
  element.dispatchEvent(new SubmitEvent('submit', { cancelable: true }));
  return [h('div.frac-narrow', element), results];
}
