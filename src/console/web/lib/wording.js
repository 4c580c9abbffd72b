// The service words its refusals for programmers. This says the same in the terms that the pages use.

import { sentence, words } from "./format.js";

/** @type {[RegExp, (...groups: string[]) => string][]} */
const REWORDINGS = [
  [/^If-Match: the policy is now at version (\d+).*/s, (version) => `The policy has moved on to version ${version}`],
  [/; set override_closed to do so/, () => ". That takes the override for closed periods"],
  [/; read it again$/, () => ""],
  [/^query parameter (\w+):/, (name) => `${words(name)}:`],
  [/^query parameter /, () => ""],
  [/^(?:report_id|winner_node|preview_id|proposal_id|action|fields|entries|note): /, () => ""],
  [/^dead letter (\d+):/, (id) => `Entry ${id}:`],
  [/\(dead letter (\d+)\)$/, (id) => `(entry ${id})`],
  [/missing field `(\w+)`/, (name) => `${words(name).toLowerCase()} is needed`],
  [/invalid (?:type|value): .*, expected [iu]\d+$/, () => "that is not a whole number in the range that it takes"],
  [/an entities claim/, () => "a limit to some entities"],
];

/** @param {string} detail */
export function plainly(detail) {
  const reworded = REWORDINGS.reduce(
    (text, [pattern, reword]) => text.replace(pattern, (_, ...groups) => reword(...groups)),
    detail,
  );
  // A setting's path, such as `nodes.erp.timezone`, keeps its case.
  return /^\w+[.:]/.test(reworded) ? reworded : sentence(reworded);
}
