// What a course adds to its servers: variables, and datasets to read.

import { get, Refusal } from '../api.js';
import { h } from '../dom.js';
import { ask, field, select } from '../forms.js';
import { action, badge, button, live, note, row, section } from '../parts.js';
import { table } from '../table.js';
import { saveTerms } from '../terms.js';
import { more } from './leases.js';

/** @typedef {'environment' | 'datasets'} Key */
/** @typedef {Got<'courses/{}/datasets'>} Datasets */

const FROM_NEXT_START = 'Servers that start from now on';

/**
 * Set one entry, or with `null` remove it. A refusal is tied to the dialog's fields.
 * @param {Course} course
 * @param {Key} key
 * @param {string} name
 * @param {string | null} value
 */
async function save(course, key, name, value) {
  const others = Object.entries(course.settings[key]).filter(([each]) => each !== name);
  const entries = value === null ? others : [...others, [name, value]];
  try {
    await saveTerms(course, { [key]: Object.fromEntries(entries) });
  } catch (error) {
    if (error instanceof Refusal && error.reason === 'bad_course') {
      const which = error.message.includes(`got '${name.slice(0, 20)}`) ? 'name' : 'value';
      error.message = error.message.replace(/^(environment|datasets)\..*?: /, `${which}: `);
    }
    throw error;
  }
}

/**
 * @param {Course} course
 * @param {Key} key
 * @param {string} name
 */
function checkIsNew(course, key, name) {
  if (Object.hasOwn(course.settings[key], name)) {
    throw new Refusal(`name: the course has ${name} already. Edit that one.`);
  }
}

/**
 * @param {Course} course
 * @param {Key} key
 * @param {string} name
 * @param {() => void} edit
 */
function actions(course, key, name, edit) {
  const remove = async () => {
    await save(course, key, name, null);
    return `${FROM_NEXT_START} are without ${name}.`;
  };
  const warning = h('p', 'Servers that are running keep it until they stop.');
  return row(
    action('Edit', name, edit),
    action('Remove', name, () => ask(`Remove ${name}`, warning, 'Remove', remove, 'danger'))
  );
}

/**
 * @param {Course} course
 * @param {string} [name] Of the one to edit.
 */
function editVariable(course, name) {
  const fields = [
    !name && field('Name', 'name', { required: true, placeholder: 'OMP_NUM_THREADS' }),
    field('Value', 'value', {
      value: name && course.settings.environment[name],
      help: 'Every student can read it.'
    })
  ];
  ask(name ? `Edit ${name}` : 'Add a variable', fields, 'Save', async values => {
    if (!name) checkIsNew(course, 'environment', values.name);
    await save(course, 'environment', name ?? values.name, values.value);
    return `${FROM_NEXT_START} have ${name ?? values.name}.`;
  });
}

/**
 * @param {Course} course
 * @param {Datasets} found
 * @param {string} [name] Of the one to edit.
 */
function editDataset(course, found, name) {
  const [location, ...folder] = (name ? course.settings.datasets[name] : '').split('/');
  const options = found.locations.map(each => [
    each.name,
    [each.name, each.description].filter(Boolean).join(': ')
  ]);
  const help = 'Inside the location. Leave it empty for all of the location.';
  const unchecked = 'It is not checked, and one that is missing can keep servers from starting.';
  const fields = [
    !name && field('Name', 'name', { required: true, help: 'What students find it under.' }),
    select('Location', 'location', options, { value: location, required: true }),
    field('Folder', 'value', {
      value: folder.join('/'),
      help: found.folders_checked ? help : `${help} ${unchecked}`
    })
  ];
  ask(name ? `Edit ${name}` : 'Add a dataset', fields, 'Save', async values => {
    if (!name) checkIsNew(course, 'datasets', values.name);
    const saved = name ?? values.name;
    await save(course, 'datasets', saved, `${values.location}/${values.value}`);
    const { datasets } = await get(`${course.route}/datasets`);
    const problem = datasets.find(each => each.name === saved)?.problem;
    if (problem) return `Saved, but servers cannot have ${saved} yet. ${problem}`;
    return `${FROM_NEXT_START} have ${saved}.`;
  });
}

/** @param {Course} course */
function variables(course) {
  /** @type {Columns<[string, string]>} */
  const columns = [
    { title: 'Name', cell: ([name]) => h('span.font-monospace.text-break', name) },
    { title: 'Value', cell: ([, value]) => h('span.font-monospace.text-break', value) },
    course.editable && {
      title: 'Actions',
      cell: ([name]) => actions(course, 'environment', name, () => editVariable(course, name))
    }
  ];
  const entries = Object.entries(course.settings.environment);
  return section(
    'Variables',
    [
      note('Where the hub or a profile sets the same variable, its value wins.'),
      table('Variables', columns, entries, { key: ([name]) => name, none: 'It sets none.' })
    ],
    course.editable && button('Add a variable', () => editVariable(course))
  );
}

/**
 * @param {Course} course
 * @param {Datasets} found
 */
function datasets(course, found) {
  const fine = () => (found.folders_checked ? badge('Found', 'primary') : badge('Not checked'));
  /** @type {Columns<Datasets['datasets'][number]>} */
  const columns = [
    { title: 'Name', cell: each => each.name },
    { title: 'From', cell: each => h('span.text-break', each.source) },
    {
      title: 'State',
      cell: each => (each.problem ? [badge('Left out', 'danger'), more(each.problem)] : fine())
    },
    course.editable && {
      title: 'Actions',
      cell: ({ name }) => actions(course, 'datasets', name, () => editDataset(course, found, name))
    }
  ];
  const allowed = found.locations.length > 0;
  const none = allowed
    ? 'It has none.'
    : 'This course may use no location yet. An admin allows one with the setting dataset_locations.';
  return section(
    'Datasets',
    [
      note('Students find each at ', h('span.font-monospace', '$FRACSPAWNER_DATASETS/NAME'), '.'),
      table('Datasets', columns, found.datasets, { key: each => each.name, none })
    ],
    course.editable && allowed && button('Add a dataset', () => editDataset(course, found))
  );
}

/**
 * @param {Me} _me
 * @param {Course} opened
 */
export default function environment(_me, opened) {
  return live(async () => {
    const [course, found] = await Promise.all([opened.reload(), get(`${opened.route}/datasets`)]);
    return [
      note("For every server of this course, labs' seats included, from its next start."),
      variables(course),
      datasets(course, found)
    ];
  });
}
