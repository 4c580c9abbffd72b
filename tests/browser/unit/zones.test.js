import assert from "node:assert/strict";
import { test } from "node:test";
import { HOUR, isoDay } from "../../../src/console/web/lib/format.js";
import { clockAsRead, localDays, zoneClock, zonesThatFit } from "../../../src/console/web/lib/zones.js";

test("a local day starts at its true midnight and has its true length", () => {
  for (const [zone, noon, start, hours] of /** @type {const} */ ([
    ["UTC", "2025-07-01T12:00Z", "2025-07-01T00:00Z", 24],
    ["Asia/Kathmandu", "2025-07-01T06:00Z", "2025-06-30T18:15Z", 24],
    ["Europe/Berlin", "2025-03-30T10:00Z", "2025-03-29T23:00Z", 23],
    ["Europe/Berlin", "2025-10-26T11:00Z", "2025-10-25T22:00Z", 25],
    // Midnight is skipped, then comes twice, then the hour before it does.
    ["America/Havana", "2025-03-09T16:00Z", "2025-03-09T05:00Z", 23],
    ["America/Havana", "2025-11-02T17:00Z", "2025-11-02T04:00Z", 25],
    ["America/Santiago", "2025-04-06T16:00Z", "2025-04-06T04:00Z", 24],
  ])) {
    const days = localDays(zoneClock(zone) ?? assert.fail(zone), Date.parse(noon), Date.parse(noon));
    const found = days.map((day) => [isoDay(day.date), day.start, (day.end - day.start) / HOUR]);
    assert.deepEqual(found, [[noon.slice(0, 10), Date.parse(start), hours]], `${zone} ${noon}`);
  }
});

test("a lane keeps the offset that its stamp was read with, whatever the policy says now", () => {
  const [july, january] = [Date.parse("2025-07-01"), Date.parse("2026-01-01")];
  assert.equal(clockAsRead("Europe/Berlin", july, 7200)(january), 3600);
  assert.equal(clockAsRead("Asia/Tokyo", july, 7200)(january), 7200);
  assert.equal(clockAsRead("Tokyo Standard Time", july, 32400)(january), 32400);
});

test("suggested zones fit the offset at that instant, in the order given", () => {
  const zones = [undefined, "Europe/London", "Europe/Berlin", "Africa/Lagos", "Europe/London", "Nowhere"];
  assert.deepEqual(zonesThatFit(zones, 3600, Date.parse("2025-07-01")), ["Europe/London", "Africa/Lagos"]);
});
