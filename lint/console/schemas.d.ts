// The service's messages by name, for the console and the Lab extension.

import type { components } from './build/openapi';

/** The description calls a field with a default optional, but the service always sends it. */
export type Complete<T> = T extends object
  ? { [K in keyof T]-?: Complete<Exclude<T[K], undefined>> }
  : T;

export type Schema<Name extends keyof components['schemas']> = Complete<
  components['schemas'][Name]
>;
