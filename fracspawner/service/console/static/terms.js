// Saves changes to a course's settings, from whichever page they are edited on.

import { get, Refusal, send } from './api.js';

/**
 * Goes through if others have changed other keys meanwhile, and is refused if they changed these.
 * @param {Pick<Course, 'route' | 'settings' | 'version'>} course As it was when its form was filled in.
 * @param {Record<string, unknown>} changes
 */
export async function saveTerms(course, changes) {
  try {
    return await send('PATCH', course.route, changes, undefined, course.version);
  } catch (error) {
    if (!(error instanceof Refusal) || error.reason !== 'stale') throw error;
    const now = await get(course.route);
    /** @param {Record<string, unknown>} terms */
    const edited = terms => JSON.stringify(Object.keys(changes).map(key => terms[key]));
    if (edited(now.settings) !== edited(course.settings)) throw error;
    return send('PATCH', course.route, changes, undefined, now.version);
  }
}
