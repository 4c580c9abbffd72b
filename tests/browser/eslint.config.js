// Run from the project's root, so that it reaches the console's source too.

import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...MARKUP_SINKS.map((property) => ({ property, message: "Use h()." }))],
    },
  },
  { files: ["src/**"], rules: { "no-console": "error" } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
