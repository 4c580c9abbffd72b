import assert from "node:assert/strict";
import { test } from "node:test";
import { exactSum } from "../../../src/console/web/lib/format.js";
import { plainly } from "../../../src/console/web/lib/wording.js";

test("a total keeps every digit", () => {
  assert.equal(exactSum(["0.1", "0.2"]), "0.3");
  assert.equal(exactSum(["60", "40.00"]), "100");
  assert.equal(exactSum(["-0.5", "0.25"]), "-0.25");
  assert.equal(exactSum(["9007199254740993", "1.000000001"]), "9007199254740994.000000001");
  assert.equal(exactSum(["5", "-5"]), "0");
});

test("the API's terms do not reach people", () => {
  const cases = {
    "If-Match: the policy is now at version 7; read it again": "The policy has moved on to version 7",
    "dead letter 3: this would change a closed period; set override_closed to do so":
      "Entry 3: this would change a closed period. That takes the override for closed periods",
    "query parameter fiscal_day_from: expected a date": "Fiscal day from: expected a date",
    "nodes.erp: missing field `trust_rank`": "nodes.erp: trust rank is needed",
  };
  for (const [detail, shown] of Object.entries(cases)) assert.equal(plainly(detail), shown);
});
