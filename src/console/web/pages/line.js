import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, sentence } from "../lib/format.js";
import { may } from "../lib/session.js";
import { badge, card, heading, id, link, reasonLabel, statusBadge, subject, time } from "../parts/basics.js";
import { bookedCard, quantity } from "../parts/movements.js";
import { story } from "../parts/story.js";

/** @param {Api<"LineReport">} report */
function step(report) {
  if (report.redacted) return { status: "hidden", title: "A report outside your entities", notes: [] };
  const { resolve_status: status, failure_reason: reason, dlq_id, movement_id } = report;
  const corrections = Object.entries(report.corrections).map(([name, value]) => `${name} = ${value}`);
  return {
    status,
    title: [
      h("strong", {}, id(report.source_node)),
      " reports ",
      id(report.event_type),
      " of ",
      ...quantity(report),
      " at ",
      id(report.raw_ts),
      " ",
      status && statusBadge(status),
      " ",
      report.ruled && badge("Ruled on", "violet"),
    ],
    notes: [
      [
        sentence(report.detail),
        ". ",
        reason && reasonLabel(reason),
        " ",
        dlq_id && link(`Entry ${dlq_id}`, "dispute", { id: dlq_id }),
      ],
      report.event_ts && [
        time(report.event_ts),
        ` UTC · fiscal day ${report.fiscal_day}`,
        movement_id && ` · movement ${movement_id}`,
        ` · arrived ${report.arrival_day} in batch ${report.batch_id}`,
      ],
      corrections.length > 0 && `Corrected: ${corrections.join(", ")}`,
    ],
    record: report,
  };
}

/** @param {import("../lib/route.js").Params} params */
export async function linePage({ sku_id, asn_id }) {
  const line = await get("/v1/inventory/lines", { sku_id, asn_id });
  return [
    heading(
      subject(line),
      `A line's history. It keeps the settings of policy version ${line.policy_version}.`,
      link("Its dead letters", "queue", { sku_id, asn_id, status: "any" }, { class: "button" }),
      may("auditor") && link("Explain", "explain", { sku_id, asn_id }, { class: "button", "data-key": "e" }),
    ),
    bookedCard(line.movements),
    card(
      { title: counted(line.reports.length, "report"), hint: "In order of arrival, each as it stands now" },
      story(line.reports.map(step)),
    ),
  ];
}
