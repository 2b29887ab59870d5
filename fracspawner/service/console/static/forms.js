// Forms. One that is refused stays as it was typed, and says what is wrong.
// A field's name is its key in the API, by which a refusal is tied to it.

import { Refusal } from './api.js';
import { byId, fill, h } from './dom.js';
import { button, problem, refresh, row, say } from './parts.js';
import { instant } from './words.js';

let serial = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} help
 */
function labelled(label, control, help) {
  control.id = `frac-field-${++serial}`;
  control.dataset.label = label;
  if (help) control.setAttribute('aria-describedby', `${control.id}-help`);
  return [
    h('label', { for: control.id }, label),
    help && h('div.form-text', { id: `${control.id}-help` }, help)
  ];
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} help
 * @param {...Child} more
 */
function wrap(label, control, help, ...more) {
  const [caption, hint] = labelled(label, control, help);
  return h('div.frac-field', caption, control, hint, more);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {FieldOptions & {suggest?: string[]}} [options]
 */
export function field(label, name, { help, suggest, ...attributes } = {}) {
  const list = suggest && `frac-list-${++serial}`;
  const input = h('input.form-control', { name, list, autocomplete: 'off', ...attributes });
  const options = suggest?.map(value => h('option', { value }));
  return wrap(label, input, help, suggest && h('datalist', { id: list }, options));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {FieldOptions} options
 */
export const amountField = (label, name, options) =>
  field(label, name, { inputmode: 'decimal', ...options });

/**
 * @param {string} label
 * @param {string} name
 * @param {FieldOptions} options
 */
export const textArea = (label, name, { help, ...attributes }) =>
  wrap(label, h('textarea.form-control', { name, ...attributes }), help);

/**
 * Each option is [value, text].
 * @param {string} label
 * @param {string} name
 * @param {(string | number)[][]} options
 * @param {FieldOptions} [fieldOptions]
 */
export function select(label, name, options, { value, help, ...attributes } = {}) {
  const items = options.map(([key, text]) =>
    h('option', { value: key, selected: String(key) === String(value) }, text)
  );
  return wrap(label, h('select.form-select', { name, ...attributes }, items), help);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {FieldOptions} [options]
 */
export function check(label, name, { help, ...attributes } = {}) {
  const input = h('input.form-check-input', { type: 'checkbox', name, ...attributes });
  return h('div.form-check', input, labelled(label, input, help));
}

/**
 * @param {string} legend
 * @param {...Child} content
 */
export const group = (legend, ...content) => h('fieldset', h('legend', legend), content);

/** @param {...Child} fields */
export const beside = (...fields) => h('div.frac-beside', fields);

/**
 * The fields in an element. A select or a text area has all that is read of them here.
 * @param {Element} element
 */
const inputsOf = element =>
  /** @type {NodeListOf<HTMLInputElement>} */ (element.querySelectorAll('[name]'));

/**
 * The field of this name, which the form must have.
 * @param {HTMLFormElement} form
 * @param {string} name
 */
export const inputOf = (form, name) =>
  /** @type {HTMLInputElement} */ (form.elements.namedItem(name));

/**
 * By name: text without spaces around it, true or false, or a list for boxes with a `value`.
 * @param {Element} element
 */
export function valuesOf(element) {
  /** @type {FormValues} */
  const values = {};
  for (const input of inputsOf(element)) {
    const { name, type, value, checked } = input;
    if (type === 'checkbox' && input.hasAttribute('value')) {
      values[name] = [...(values[name] ?? []), ...(checked ? [value] : [])];
    } else if (type === 'checkbox') values[name] = checked;
    else if (type === 'file') values[name] = input.files?.[0];
    else if (type !== 'radio' || checked) values[name] = value.trim();
  }
  return values;
}

/** @param {string} text */
export const commaList = text => text.split(/[,;]/).flatMap(item => item.trim() || []);

/**
 * The instant that a date-and-time field means in a zone.
 * @param {string} name
 * @param {string} wall
 * @param {string} zone
 */
export function instantOf(name, wall, zone) {
  const found = instant(wall, zone);
  if (!found) throw new Refusal(`${name}: clocks in ${zone} do not show that time.`);
  return found;
}

/**
 * Mark the fields that a refusal names, and call them by their labels.
 * @param {Error} error
 * @param {Element} element
 */
export function explain(error, element) {
  for (const input of inputsOf(element)) {
    const named = new RegExp(`(^|; )${input.name.replaceAll('.', '\\.')}(\\.\\d+)?: `, 'g');
    const wrong = named.test(error.message);
    input.classList.toggle('is-invalid', wrong);
    input.ariaInvalid = wrong ? 'true' : null;
    const label = input.dataset.label ?? input.ariaLabel;
    error.message = error.message.replace(named, (_, before) => `${before}${label}: `);
  }
  return problem(error);
}

/**
 * A repeat of what was done is no failure.
 * @param {unknown} error
 */
function unlessDone(error) {
  if (error instanceof Refusal && error.reason === 'already_done') return error.message;
  throw error;
}

/**
 * While one submit is under way a second is dropped, or with `queue` sent afterwards.
 * @param {Child} content
 * @param {string} verb
 * @param {Submit} submit
 * @param {{look?: string, others?: Child, done?: () => void, queue?: boolean}} [options]
 */
export function form(content, verb, submit, { look = 'primary', others, done, queue } = {}) {
  let again = false;
  const trouble = h('div');
  const main = h(`button.btn.btn-${look}`, { type: 'submit' }, verb);
  const element = h('form.frac-form', { onsubmit }, content, trouble, row(main, others));
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    again = Boolean(main.ariaDisabled);
    if (again) return;
    main.ariaDisabled = 'true';
    try {
      const said = await Promise.resolve(submit(valuesOf(element))).catch(unlessDone);
      explain(new Error(), element);
      fill(trouble);
      done?.();
      if (said) say(said);
      await refresh();
    } catch (error) {
      const alert = explain(/** @type {Error} */ (error), element);
      fill(trouble, alert);
      fill(byId('frac-said')); // It may still say that an earlier submit was saved.
      alert.scrollIntoView({ block: 'nearest' });
      ([...inputsOf(element)].find(input => input.ariaInvalid) ?? alert).focus();
      if (!(error instanceof Refusal)) throw error;
    } finally {
      main.ariaDisabled = null;
      if (again && queue) element.requestSubmit();
    }
  }
  return element;
}

/**
 * A form in a dialog, which closes once it is accepted.
 * @param {string} title
 * @param {Child} content
 * @param {string} verb
 * @param {Submit} submit
 * @param {Tone} [look]
 */
export function ask(title, content, verb, submit, look) {
  const done = () => dialog.close();
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog.frac.frac-dialog',
    { 'aria-labelledby': 'frac-dialog-title', onclose: () => dialog.remove() },
    h('h2', { id: 'frac-dialog-title' }, title),
    form(content, verb, submit, { look, done, others: button('Close', done) })
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A button's work where there is nothing to ask.
 * @param {() => Promise<string>} work
 */
export const atOnce = work => async () => {
  try {
    say(await work().catch(unlessDone));
  } catch (error) {
    const { reason, message } = /** @type {Refusal} */ (error);
    say(reason === 'no_answer' ? message : `Not done. ${message}`);
  }
  await refresh();
};

/**
 * Have the browser ask before leaving a page with edits that are not saved.
 * @param {() => boolean} isEdited
 */
export function guard(isEdited) {
  window.addEventListener('beforeunload', event => isEdited() && event.preventDefault());
}
