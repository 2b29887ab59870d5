// A course's settings. Only what was edited is sent.

import { get } from '../api.js';
import { h } from '../dom.js';
import { amountField, beside, check, field, form, group } from '../forms.js';
import { guard, select, valuesOf } from '../forms.js';
import { go, note } from '../parts.js';
import { saveTerms } from '../terms.js';
import { duration } from '../words.js';
import { groupFields, groupsOf } from './hub-groups.js';

/** @typedef {{funds: Fund[], courses: CourseSummary[]}} Hubwide What an admin can choose from. */

const STOPS = {
  idle: 'When idle for',
  max_runtime: 'After running for',
  gpu_idle: 'Unused GPU reminder',
  notice: 'Notice before a stop',
  grace: 'Time to write a checkpoint'
};

/**
 * `5400s` as `1 h 30 min`, unless that would drop a part of it.
 * @param {string | null} [text]
 */
function readable(text) {
  const seconds = parseInt(text ?? '', 10);
  return seconds % (seconds < 86_400 ? 60 : 3600) === 0 ? duration(seconds) : (text ?? '');
}

/** @param {string} value */
export function zoneField(value) {
  const suggest = ['UTC', ...Intl.supportedValuesOf('timeZone')];
  const help = 'Where quota days end, and weekly labs keep their hour.';
  return field('Time zone', 'time_zone', { value, suggest, help, required: true });
}

/**
 * @param {Partial<CourseTerms>} terms
 * @param {Hubwide} hubwide
 */
export function moneyFields(terms, { funds, courses }) {
  const suggest = [...new Set(courses.flatMap(course => course.settings.department || []))].sort();
  const options = [['', 'None'], ...funds.map(fund => [fund.id, fund.id])];
  return [
    field('Department', 'department', { value: terms.department, suggest }),
    beside(
      amountField('Budget', 'budget', { value: terms.budget, placeholder: 'No limit' }),
      select('Fund', 'fund', options, { value: terms.fund })
    )
  ];
}

/**
 * @param {Me} me
 * @param {string[] | null} chosen
 */
function profiles(me, chosen) {
  const boxes = me.profiles.map(({ id, name, restricted, included }) => {
    const checked = chosen ? chosen.includes(id) : !restricted;
    const open = included && !restricted;
    const help = open ? 'Free, and open to everyone.' : restricted && 'Only an admin can add it.';
    const disabled = open || (restricted && !checked && !me.admin);
    return check(name, 'profiles', { value: id, checked: checked || open, disabled, help });
  });
  return group('Profiles that it pays for', boxes);
}

/**
 * @param {Me} me
 * @param {CourseTerms} terms
 * @param {Hubwide} hubwide
 */
function fields(me, terms, hubwide) {
  /** @type {(label: string, name: FieldOf<CourseTerms, boolean>, help?: string) => Child} */
  const box = (label, name, help) => check(label, name, { checked: terms[name], help });
  /** @type {(label: string, key: 'repo' | 'branch' | 'folder', more?: FieldOptions) => Child} */
  const material = (label, key, more) =>
    field(label, `materials.${key}`, { value: terms.materials?.[key], ...more });
  const stops = Object.entries(STOPS).map(([key, label]) =>
    field(label, `autostop.${key}`, {
      value: readable(terms.autostop?.[/** @type {keyof STOPS} */ (key)] || null),
      placeholder: readable(me.autostop[key])
    })
  );
  return [
    group(
      'Course',
      beside(field('Title', 'name', { value: terms.name }), zoneField(terms.time_zone)),
      box('Labs only', 'lab_only', 'Students get a slice in scheduled labs, and at no other time.'),
      box('Let servers run through a reset', 'run_through_reset', 'If the new quota can pay.'),
      amountField('Most that an assistant may grant', 'assistant_grant_limit', {
        value: terms.assistant_grant_limit,
        placeholder: 'No limit',
        help: "Credits in all, counting each assistant's grants since the course began."
      })
    ),
    groupFields(terms),
    profiles(me, terms.profiles),
    group(
      'Starter materials',
      material('Git repository', 'repo', { help: "It is pulled into each student's home." }),
      beside(material('Branch', 'branch'), material('Folder', 'folder')),
      field('Container image', 'image', { value: terms.image, help: 'With Docker or Kubernetes.' })
    ),
    group(
      'Stopping servers',
      note("Such as 45 min, 2 h or never. An empty field has the hub's value."),
      note('A server that is running keeps the values that it started with.'),
      beside(stops.slice(0, 2)),
      beside(stops.slice(2))
    ),
    me.admin &&
      group(
        'For admins',
        moneyFields(terms, hubwide),
        box('Charge credits', 'credits', 'Without it, neither quota nor budget applies.'),
        box('Every user of the hub is a student', 'everyone'),
        box('Its instructors may schedule labs for the whole hub', 'hub_wide_labs')
      )
  ];
}

/**
 * The form's values as the API's keys, with null for what is empty.
 * @param {FormValues} values
 * @returns {FormValues}
 */
function termsOf(values) {
  /** @type {FormValues} */
  const terms = { materials: null, autostop: null };
  for (const [name, value] of Object.entries(values)) {
    const [key, part] = name.split('.');
    if (!part) terms[key] = value === '' ? null : value;
    else if (value) terms[key] = { ...terms[key], [part]: value };
  }
  return { ...terms, ...groupsOf(values) };
}

/**
 * @param {Me} me
 * @param {Course} course
 */
export default async function settings(me, course) {
  const [funds, courses] = me.admin ? await Promise.all([get('funds'), get('courses')]) : [[], []];
  const element = form(
    fields(me, course.settings, { funds, courses }),
    'Save the settings',
    async () => {
      await saveTerms(course, Object.fromEntries(edits()));
      before = termsOf(valuesOf(element));
      go(`${course.route}/settings`, 'The settings were saved.');
    }
  );
  let before = termsOf(valuesOf(element));
  const edits = () =>
    Object.entries(termsOf(valuesOf(element))).filter(
      ([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key])
    );
  guard(() => edits().length > 0);
  return h('div.frac-narrow', element);
}
