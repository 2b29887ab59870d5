// The hub groups from which a course takes its people.

import { commaList, field, group } from '../forms.js';
import { note, notice } from '../parts.js';

const FIELDS = /** @type {const} */ ([
  ['groups', 'Hub groups', 'Whoever is in one of these is a student.'],
  ['section_groups', 'Groups for sections', 'Students too, in a section named after the group.'],
  ['assistant_groups', 'Groups of assistants', ''],
  ['instructor_groups', 'Groups of instructors', '']
]);

/** @param {CourseTerms} terms */
export const groupFields = terms =>
  group(
    "People from the hub's groups",
    note('With commas between them. People join and leave the course as they do the group.'),
    FIELDS.map(([key, label, help]) => field(label, key, { value: terms[key].join(', '), help }))
  );

/** @param {FormValues} values */
export const groupsOf = values =>
  Object.fromEntries(FIELDS.map(([key]) => [key, commaList(values[key])]));

/**
 * Nothing, if the hub has all of the course's groups.
 * @param {{missing_groups: string[]}} course
 */
function missingGroupsText({ missing_groups: missing }) {
  const names = missing.map(name => `“${name}”`).join(' or ');
  const them = missing.length > 1 ? 'them' : 'it';
  return names && `The hub has no group ${names}, so nobody joins through ${them}.`;
}

/** @param {Course} course */
export const missingGroupsNotice = course =>
  course.missing_groups.length > 0 &&
  notice('warning', missingGroupsText(course), ' An instructor can correct that under Settings.');
