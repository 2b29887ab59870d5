// `make lint` runs this from the repository's root, with the Lab extension's copy of ESLint.

import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

const require = createRequire(new URL('../../labextension/', import.meta.url));
const js = require('@eslint/js');
const ts = require('typescript-eslint');
const project = fileURLToPath(new URL('tsconfig.json', import.meta.url));

export default ts.config(js.configs.recommended, ts.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { project } },
  rules: {
    curly: ['error', 'multi-line'],
    eqeqeq: 'error',
    'no-var': 'error',
    'prefer-const': ['error', { destructuring: 'all' }],
    // tsc finds these, and knows the browser's names.
    'no-undef': 'off',
    // What users typed must stay text.
    'no-restricted-properties': [
      'error',
      ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map(property => ({
        property,
        message: 'Build elements with h().'
      }))
    ],
    // A form's values have the type `any`, since each field decides the type of its own.
    '@typescript-eslint/no-unsafe-argument': 'off',
    '@typescript-eslint/no-unsafe-assignment': 'off',
    '@typescript-eslint/no-unsafe-call': 'off',
    '@typescript-eslint/no-unsafe-member-access': 'off',
    '@typescript-eslint/no-unsafe-return': 'off'
  }
});
