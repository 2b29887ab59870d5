// The types of the service's answers. `make lint` generates build/openapi.d.ts from the service's
// own description, so the console fails to check when it uses a route or a field that is not there.

import type { paths } from './build/openapi';
import type { Complete } from './schemas';

/** `courses/{course_id}` as `courses/{}`, which is the type that `escaped` gives a route. */
type Blanked<Path> = Path extends `${infer Before}{${string}}${infer After}`
  ? `${Before}{}${Blanked<After>}`
  : Path;
type Routes = {
  [Path in keyof paths as Path extends `/${infer Rest}` ? Blanked<Rest> : never]: paths[Path];
};
type Operation<M extends Method, R> = Routes[R & keyof Routes][Lowercase<M>];
type Json<Response> = Response extends { content: { 'application/json': infer T } } ? T : null;

declare global {
  type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  type Route<M extends Method> = {
    [R in keyof Routes]: Operation<M, R> extends undefined ? never : R;
  }[keyof Routes];
  type Answer<M extends Method, R extends Route<M>> = R extends unknown
    ? Operation<M, R> extends { responses: infer All }
      ? Complete<Json<All[keyof All & number]>>
      : never
    : never;
  type Got<R extends Route<'GET'>> = Answer<'GET', R>;
  type Item<List> = List extends (infer T)[] ? T : never;
  type Query = Record<string, string | number | boolean | null | undefined>;

  type Alert = Item<Got<'alerts'>>;
  type Balance = Got<'users/{}'>['balances'][string];
  type Card = Item<Got<'cards'>>;
  type Pool = Item<Got<'pools'>>;
  type ClassListChanges = Answer<'POST', 'courses/{}/class-list/preview'>;
  type CourseSummary = Got<'courses/{}'>;
  type CourseTerms = CourseSummary['settings'];
  type Entry = Item<Got<'courses/{}/entries'>['entries']>;
  type Fund = Item<Got<'funds'>>;
  type Grant = Item<Got<'courses/{}/grants'>>;
  type Lab = Got<'courses/{}/labs/{}'>;
  type LabPreview = Answer<'POST', 'courses/{}/labs/preview'>;
  type Lease = Item<Got<'courses/{}/leases'>>;
  type LiveLab = Got<'courses/{}/labs/{}/seats'>;
  type Member = Item<Got<'courses/{}/members'>>;
  type Outlook = Got<'courses/{}/outlook'>;
  type Seat = Item<LiveLab['seats']>;
  type Statement = Got<'users/{}/statements/{}'>;
  type Usage = Item<Got<'usage'>>;

  /** The person who is logged in, with what main.js adds. */
  type Me = Got<'me'> & {
    staff: boolean;
    courseName: (id: string) => string;
    profileName: (id: string) => string;
  };
  /** A course, with what views/course.js adds. */
  type Course = CourseSummary & {
    route: 'courses/{}';
    zone: string;
    hasQuota: boolean;
    editable: boolean;
    reload: () => Promise<Course>;
  };
}
