import assert from "node:assert/strict";
import { test } from "node:test";
import {
  DAY,
  HOUR,
  MINUTE,
  SECOND,
  number,
  percent,
  signed,
  span,
  utcOffset,
} from "../../../src/console/web/lib/format.js";
import { href, parseRoute } from "../../../src/console/web/lib/route.js";

test("a quantity keeps every digit", () => {
  assert.deepEqual(["12345678901234567890.123456", "-1234", "999", 0].map(number), [
    "12,345,678,901,234,567,890.123456",
    "-1,234",
    "999",
    "0",
  ]);
  assert.deepEqual(["1200", "-0.5", "0"].map(signed), ["+1,200", "−0.5", "0"]);
});

test("only none is 0% and only all is 100%", () => {
  assert.deepEqual([0, 0.00001, 0.125, 0.99999, 1].map(percent), ["0%", "<0.1%", "12.5%", ">99.9%", "100%"]);
});

test("a length of time has its two largest units", () => {
  const lengths = [0, 250, 59_990, 90 * SECOND, -7 * HOUR, HOUR + 5 * SECOND, 3 * DAY + 2 * HOUR + MINUTE];
  assert.deepEqual(lengths.map(span), ["0 s", "0.25 s", "1 min", "1 min 30 s", "7 h", "1 h", "3 d 2 h"]);
});

test("an offset is named as the service names it", () => {
  assert.deepEqual([0, 32400, 20700, -12600].map(utcOffset), ["UTC", "UTC+9", "UTC+5:45", "UTC−3:30"]);
});

test("any id survives a link, and empty filters are left out", () => {
  const sku_id = " a&b=c#/d?e+%20\n日本 ";
  assert.deepEqual(parseRoute(href("line", { sku_id, empty: "", none: null, zero: 0 })), {
    page: "line",
    params: { sku_id, zero: "0" },
  });
  assert.deepEqual(parseRoute("#token=x"), { page: "", params: {} });
});
