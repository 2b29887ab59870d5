// The types that the console's modules share for building pages.

/** What `condition && item` gives when the condition fails. Lists of items leave these out. */
type Absent = false | null | undefined | '' | 0;
type Child = Node | string | number | false | null | undefined | Child[];
type Tone = 'primary' | 'secondary' | 'info' | 'warning' | 'danger';
type Attributes = Record<
  string,
  string | number | boolean | null | undefined | Record<string, string> | ((event: any) => unknown)
>;

/** The element that `h('a.btn')` makes. */
type ElementFor<Name extends string> = Name extends `${infer Tag}.${string}`
  ? ElementFor<Tag>
  : Name extends 'svg' | 'g' | 'rect' | 'line' | 'text' | 'title'
    ? SVGElement
    : Name extends keyof HTMLElementTagNameMap
      ? HTMLElementTagNameMap[Name]
      : never;

/** By the fields' names. A value is text, true or false, a list or a file, as its field decides. */
type FormValues = Record<string, any>;
/** Any other key is an attribute of the control. */
type FieldOptions = { help?: Child; [attribute: string]: any };
/** It may give a sentence that confirms what was done. */
type Submit = (values: FormValues) => Promise<string | void> | void;

type SortKey = string | number | null;
/** Without `cell`, a column shows what it sorts by. */
type Column<Row> = {
  title: string;
  numeric?: boolean;
  /** It is left out on a phone. */
  minor?: boolean;
  cell?: (row: Row) => Child;
  sort?: (row: Row) => SortKey;
};
type Columns<Row> = (Column<Row> | Absent)[];
/** The names of a row's fields that have this type. */
type FieldOf<Row, Value> = { [K in keyof Row]: Row[K] extends Value ? K : never }[keyof Row];

interface Array<T> {
  filter(keep: BooleanConstructor): Exclude<T, Absent>[];
}

interface Element {
  /** The event handlers that `h` set, so that `morph` can move them. */
  handlers?: Record<string, unknown>;
}

interface Window {
  /** Set by JupyterHub's page template. */
  jhdata: { xsrf_token: string };
}
