// For admins: the labs for the whole hub, and those that all courses have booked.

import { escaped, get, getAll, pageUrl, Refusal } from '../api.js';
import { h } from '../dom.js';
import { ask, select } from '../forms.js';
import { button, heading, live, section } from '../parts.js';
import { limit } from '../words.js';
import { labTable } from './labs.js';

/** @param {Me} me */
export default async function hubLabs(me) {
  if (!me.admin) throw new Refusal("Only an admin may see all courses' labs.", 403);
  /** @type {(title: string, labs: Lab[], ...actions: Child[]) => Child} */
  const list = (title, labs, ...actions) =>
    section(title, labTable(title, me, labs, me.courseName), actions);
  return [
    heading('Labs'),
    await live(async () => {
      const [coming, past] = await Promise.all([
        getAll('labs'),
        getAll('labs', { when: 'past', hub_wide: true })
      ]);
      const schedule = button('Schedule a lab for the whole hub', askWhoPays, 'primary');
      return [
        list(
          'For the whole hub',
          coming.filter(lab => lab.hub_wide),
          schedule
        ),
        list(
          "Courses' own labs",
          coming.filter(lab => !lab.hub_wide)
        ),
        past.length > 0 && list('Past and cancelled labs for the whole hub', past)
      ];
    }, 30)
  ];
}

async function askWhoPays() {
  const courses = await get('courses');
  const options = courses.map(({ id, name, remaining }) => [
    id,
    `${name} (${remaining === null ? 'no limit' : `${limit(remaining)} credits left`})`
  ]);
  const content = [
    h('p', 'Every user of the hub gets a seat. One course pays for all, and no quota is touched.'),
    select('Course that pays', 'course', options, {
      required: true,
      help: 'To keep this spending apart, first make a course for it under Courses and funds.'
    })
  ];
  ask('A lab for the whole hub', content, 'Go on', ({ course }) => {
    location.assign(pageUrl(`courses/${escaped(course)}/labs/new?for=hub`));
  });
}
