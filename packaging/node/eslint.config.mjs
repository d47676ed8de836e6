import js from "@eslint/js";
import globals from "globals";

// It runs from the repository's root, since ESLint checks nothing above the folder that it runs in.
export default [
  js.configs.recommended,
  { files: ["packaging/node/**"], languageOptions: { globals: globals.node } },
  { files: ["src/view/page/*.js", "packaging/node/views/*"], languageOptions: { globals: globals.browser } },
];
