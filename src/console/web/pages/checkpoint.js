import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { button, card, facts, heading, raw, time } from "../parts/basics.js";
import { saveJson } from "../parts/download.js";

export async function checkpointPage() {
  const checkpoint = await get("/v1/audit/checkpoint");
  const name = `checkpoint-${checkpoint.seq}`;
  const download = button("Download the checkpoint", () => saveJson(name, checkpoint), {
    class: "primary",
    "data-key": "d",
  });
  const commands = [
    `curl --fail -H "Authorization: Bearer $TOKEN" -o export.ndjson ${location.origin}/v1/audit/export`,
    `dateline audit verify --checkpoint ${name}.json --export export.ndjson`,
  ];
  return [
    heading("Checkpoint", "The signed head of the audit's hash chain.", download),
    card(
      {
        title: `Through entry ${number(checkpoint.seq)}`,
        hint: "Keep it where the service's operators cannot change it.",
      },
      facts([
        ["Signed", [time(checkpoint.signed_at), " UTC"]],
        ["SHA-256", h("code", {}, checkpoint.hash)],
        ["Ed25519 key", h("code", {}, checkpoint.public_key)],
        ["Signature", h("code", {}, checkpoint.signature)],
      ]),
    ),
    card(
      {
        title: "Check a later export against it",
        hint: "That proves that nothing up to this entry was lost or changed, and decides every report again from its raw record. The export needs an auditor's token with no entities claim.",
      },
      raw(commands.join("\n")),
    ),
  ];
}
