// Every page, with the roles that its API calls need. The menu keeps this order.

import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { breaksPage } from "./breaks.js";
import { checkpointPage } from "./checkpoint.js";
import { closePage } from "./close.js";
import { completenessPage } from "./completeness.js";
import { cutOffPage } from "./cut-off.js";
import { devicePage } from "./device.js";
import { devicesPage } from "./devices.js";
import { disputePage } from "./dispute.js";
import { evidencePage } from "./evidence.js";
import { explainPage } from "./explain.js";
import { ledgerPage } from "./ledger.js";
import { linePage } from "./line.js";
import { overviewPage } from "./overview.js";
import { policyPage } from "./policy.js";
import { policyVersionsPage } from "./policy-versions.js";
import { previewPage } from "./preview.js";
import { queuePage } from "./queue.js";
import { repairPage, repairsPage } from "./repairs.js";
import { samplePage } from "./sample.js";
import { shiftsPage } from "./shifts.js";
import { signalsPage } from "./signals.js";
import { tieOutPage } from "./tie-out.js";
import { uploadPage } from "./upload.js";
import { uploadedPage, uploadsPage } from "./uploads.js";

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {string[]} roles Any one of them will do.
 * @property {(params: import("../lib/route.js").Params, left: AbortSignal) => Promise<import("../lib/dom.js").Child[]>} render
 * @property {{ group: string, key: string, icon: string }} [menu]
 * @property {string} [under] The menu item that it belongs to, if it has none of its own.
 */

const READERS = ["reader", "analyst", "auditor"];
const TRIAGE = ["analyst", "auditor"];
const AUDITORS = ["auditor"];

/** @type {Record<string, Page>} */
export const PAGES = {
  overview: {
    title: "Overview",
    roles: READERS,
    render: overviewPage,
    menu: { group: "Triage", key: "o", icon: "M3 17h14M5.5 14V9M10 14V4M14.5 14V7" },
  },
  queue: {
    title: "Queue",
    roles: TRIAGE,
    render: queuePage,
    menu: { group: "Triage", key: "q", icon: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4" },
  },
  dispute: { title: "Dispute", roles: TRIAGE, render: disputePage, under: "queue" },
  approvals: {
    title: "Approvals",
    roles: TRIAGE,
    render: approvalsPage,
    menu: { group: "Triage", key: "v", icon: "M2.5 11l3 3 7-8M9.5 13l1 1 7-8" },
  },
  breaks: {
    title: "Breaks",
    roles: READERS,
    render: breaksPage,
    menu: { group: "Triage", key: "b", icon: "M3 8h14M3 12h14M13 4l-6 12" },
  },
  signals: {
    title: "Signals",
    roles: READERS,
    render: signalsPage,
    menu: { group: "Triage", key: "s", icon: "M2.5 10.5H6L8.5 4l3 12 2.5-5.5h3.5" },
  },
  evidence: { title: "Evidence", roles: READERS, render: evidencePage, under: "signals" },
  repairs: {
    title: "Repairs",
    roles: TRIAGE,
    render: repairsPage,
    menu: { group: "Triage", key: "r", icon: "M4 10a6 6 0 1 0 2-4.5L3.5 8M3.5 4v4h4" },
  },
  repair: { title: "Repair", roles: TRIAGE, render: repairPage, under: "repairs" },
  preview: { title: "Preview a repair", roles: ["analyst"], render: previewPage, under: "repairs" },
  ledger: {
    title: "Ledger",
    roles: READERS,
    render: ledgerPage,
    menu: { group: "Records", key: "l", icon: "M4.5 3h11v14h-11zM7.5 7h5M7.5 10h5M7.5 13h3" },
  },
  line: { title: "Line", roles: TRIAGE, render: linePage, under: "ledger" },
  close: {
    title: "Close",
    roles: [...TRIAGE, "admin"],
    render: closePage,
    menu: { group: "Records", key: "x", icon: "M3.5 5h13v11.5h-13zM7 3v4M13 3v4M7 11.5l2 2 4-4" },
  },
  "cut-off": { title: "Cut-off", roles: TRIAGE, render: cutOffPage, under: "close" },
  "tie-out": { title: "Tie-out", roles: TRIAGE, render: tieOutPage, under: "close" },
  devices: {
    title: "Devices",
    roles: READERS,
    render: devicesPage,
    menu: {
      group: "Records",
      key: "d",
      icon: "M5.5 5.5h9v9h-9zM8 3v2M12 3v2M8 15v2M12 15v2M3 8h2M3 12h2M15 8h2M15 12h2",
    },
  },
  device: { title: "Device", roles: READERS, render: devicePage, under: "devices" },
  shifts: {
    title: "Shifts",
    roles: READERS,
    render: shiftsPage,
    menu: { group: "Records", key: "h", icon: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4l3 2" },
  },
  uploads: {
    title: "Uploads",
    roles: [...READERS, "ingest"],
    render: uploadsPage,
    menu: { group: "Records", key: "u", icon: "M10 13V3.5M6.5 7L10 3.5 13.5 7M3.5 12.5v4h13v-4" },
  },
  uploaded: { title: "Upload", roles: [...READERS, "ingest"], render: uploadedPage, under: "uploads" },
  upload: { title: "Send a file", roles: ["ingest"], render: uploadPage, under: "uploads" },
  policy: {
    title: "Policy",
    roles: [...TRIAGE, "admin"],
    render: policyPage,
    menu: { group: "Records", key: "p", icon: "M3 6.5h14M3 13.5h14M7 4v5M13 11v5" },
  },
  versions: { title: "Policy versions", roles: ["auditor", "admin"], render: policyVersionsPage, under: "policy" },
  audit: {
    title: "Search",
    roles: AUDITORS,
    render: auditPage,
    menu: { group: "Audit", key: "a", icon: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4" },
  },
  explain: {
    title: "Explain",
    roles: AUDITORS,
    render: explainPage,
    menu: { group: "Audit", key: "e", icon: "M3 4h14v9.5H9L5.5 17v-3.5H3z" },
  },
  completeness: {
    title: "Completeness",
    roles: AUDITORS,
    render: completenessPage,
    menu: { group: "Audit", key: "c", icon: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM7 10l2 2.5 4-5" },
  },
  sample: {
    title: "Sample",
    roles: AUDITORS,
    render: samplePage,
    menu: { group: "Audit", key: "m", icon: "M4 4h12v12H4zM7.5 7.5h.1M10 10h.1M12.5 12.5h.1" },
  },
  checkpoint: {
    title: "Checkpoint",
    roles: AUDITORS,
    render: checkpointPage,
    menu: { group: "Audit", key: "k", icon: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3" },
  },
};
