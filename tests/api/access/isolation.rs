//! A property over every write: nothing that a token confined to `us` sends changes anything of `de`.
//!
//! Each seed tells one story twice, on two lines. The confined token meddles with one of them, by any write that the
//! API has. `de` must see nothing change at any of those writes, and must end with the same bookings on both lines.

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::roles::operations;
use crate::{
    harness::{App, Client, Reply, merged, report, usual_policy},
    inventory::{ended, text},
    telemetry::reading,
};

const BATCH: &str = "POST /v1/inventory/batches";
const RULING: &str = "POST /v1/dlq/{id}/resolution";

struct Story<'a> {
    app: &'a App,
    rng: Rng,
    /// The SKU and the ASN of the line that is meddled with.
    line: String,
    /// Two people, so that one can approve what the other proposes.
    confined: [Client; 2],
    /// The unconfined sender's.
    last_batch: String,
    told: Vec<String>,
}

impl Story<'_> {
    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Few values, so that reports tie, outrank, repeat, replace, come late and skew all the time.
    fn report(&mut self, entity: &str) -> Value {
        let stamp =
            self.one_of(&["05-05T10:00:00", "05-05T10:00:20", "05-05T08:00:00", "05-01T10:00:00", "06-04T10:00:00"]);
        let event_id = self.one_of(&[None, Some("a"), Some("b")]);
        let changes = json!({
            "sku_id": self.line, "asn_id": self.line, "receiving_entity": entity, "event_id": event_id,
            "event_type": self.one_of(&["receipt", "receipt", "receipt", "dispatch", "count"]),
            "quantity": self.one_of(&[10, 10, 4, 6, -10]),
            "action": event_id.and(self.one_of(&[None, None, None, Some("correct"), Some("cancel")])),
        });
        report(self.one_of(&["memphis", "hamburg", "erp", "carrier"]), &format!("2025-{stamp}Z"), changes)
    }

    /// An unconfined sender's next report, on both lines.
    fn go_on(&mut self, entity: &str) {
        let (sent, twin) = (self.report(entity), format!("{} alone", self.line));
        self.told.push(format!("unconfined {sent}"));
        let answer = self.app.ingest(json!([merged(sent.clone(), json!({"sku_id": twin, "asn_id": twin})), sent]));
        self.last_batch = text(&answer["batch_id"]).into();
    }

    /// Any of the line's entries, whether or not the confined token can see it.
    fn entry(&mut self) -> Value {
        let entries = self.app.by("analyst").items(&format!("/v1/dlq?status=open&sku_id={}", self.line));
        self.rng.choice(entries).unwrap_or(json!({"dlq_id": "1", "revision": "1"}))
    }

    fn ruling(&mut self, entry: &Value) -> Value {
        let ruling = self.one_of(&[
            json!({"action": "pick_winner", "report_id": entry["candidates"][0]["report_id"]}),
            json!({"action": "book_separately"}),
            json!({"action": "book_in_open_period"}),
            json!({"action": "discard"}),
            json!({"action": "correct", "fields": {"quantity": "10"}}),
            json!({"action": "correct", "fields": {"event_ts": "2025-05-05T10:00:00Z"}}),
            json!({"action": "correct", "fields": {"receiving_entity": "de"}}),
        ]);
        merged(ruling, json!({"note": "checked"}))
    }

    fn meddle(&mut self, write: &str) -> Reply {
        let (method, route) = write.split_once(' ').unwrap();
        let (client, entity) =
            (self.one_of(&self.confined.clone()), self.one_of(&["us", "us", "us", "us", "de", "nowhere"]));
        let entry = if route.starts_with("/v1/dlq") { self.entry() } else { json!({"dlq_id": "1"}) };
        let proposal =
            json!({"dlq_id": entry["dlq_id"], "proposal_id": entry["proposal"]["id"].as_str().unwrap_or("1")});
        let mut path = route.replace("{id}", text(&entry["dlq_id"]));
        let body = match route {
            "/v1/inventory/batches" | "/v1/layouts" | "/v1/layouts/preview" => {
                let (report, spelling) =
                    (self.report(entity), self.one_of(&[self.line.clone(), self.line.to_uppercase()]));
                json!([merged(report, json!({"sku_id": spelling}))])
            }
            "/v1/telemetry/batches" => {
                json!([reading(
                    "2025-05-05 10:00:00",
                    json!({"plant_id": self.one_of(&["chicago", "berlin"]), "heat": 1})
                )])
            }
            "/v1/epcis/capture" => {
                path += &format!("?source_node=hamburg&receiving_entity={entity}");
                serde_json::from_str(&std::fs::read_to_string(crate::submit::example("epcis.json")).unwrap()).unwrap()
            }
            "/v1/dlq/{id}/resolution" => merged(self.ruling(&entry), json!({"revision": entry["revision"]})),
            "/v1/dlq/resolutions" => merged(
                self.ruling(&entry),
                json!({"entries": [{"dlq_id": entry["dlq_id"], "revision": entry["revision"]}]}),
            ),
            "/v1/dlq/{id}/reopening" => {
                let ruled = self.app.by("analyst").items(&format!("/v1/dlq?status=resolved&sku_id={}", self.line));
                let ruled = self.rng.choice(ruled).unwrap_or(entry);
                path = route.replace("{id}", text(&ruled["dlq_id"]));
                json!({"revision": ruled["revision"], "note": "mistaken"})
            }
            "/v1/uploads/{id}/replacement" | "/v1/batches/{id}/skipped" => {
                let [own, by] = [(); 2].map(|()| {
                    let sent = json!([self.report("us")]);
                    self.told.push(format!("confined file {sent}"));
                    let answer = client.post("/v1/inventory/batches?file_name=daily", sent);
                    if answer.status == 200 { text(&answer.ok()["batch_id"]).to_owned() } else { "1".into() }
                });
                path = route.replace("{id}", &self.one_of(&[own, self.last_batch.clone()]));
                json!({"by": by})
            }
            "/v1/inventory/breaks/acceptances" => {
                let breaks = self.app.by("reader").items(&format!("/v1/inventory/breaks?sku_id={}", self.line));
                json!({"break_ids": breaks.iter().map(|it| &it["break_id"]).collect_vec(), "note": "credited"})
            }
            "/v1/dlq/{id}/approval" => json!({"proposal_id": proposal["proposal_id"]}),
            "/v1/dlq/approvals" => json!({"proposals": [proposal]}),
            "/v1/dlq/rejections" => json!({"proposals": [proposal], "note": "no"}),
            "/v1/repairs" => {
                json!({"filter": {"sku_id": self.line}, "override_closed": self.rng.bool(), "note": "again"})
            }
            "/v1/repairs/{id}/cancel" | "/v1/repairs/{id}/approval" | "/v1/inventory/reopenings/{id}/approval" => {
                json!({})
            }
            "/v1/policy" => {
                let change = self.one_of(&[
                    json!({"entities": {entity: {"fiscal_zone": "Pacific/Honolulu"}}}),
                    json!({"entities": {"us": {"max_transit_days": 1}}}),
                    json!({"nodes": {"erp": {"trust_rank": 99}}}),
                ]);
                merged(client.get(route).ok(), change)
            }
            "/v1/inventory/closings" => json!({"entity": entity, "closed_through": "2025-05-02", "note": "closed"}),
            "/v1/inventory/reopenings" => json!({"entity": entity, "closed_through": null, "note": "opened"}),
            "/v1/fx-rates" => {
                json!({"rates": [{"from": "USD", "to": "EUR", "rate": "2", "valid_from": "2025-01-01T00:00:00Z"}]})
            }
            "/v1/products" => json!({"products": [{"sku_id": "other", "aliases": {"hamburg": [self.line]}}]}),
            "/v1/revocations" => json!({"sub": "tester"}),
            _ => panic!("say here how a confined token would use {write}"),
        };
        let reply = client.request(method, &path).json(&body).send();
        self.told.push(format!("confined {method} {path} {body}: {}", reply.status));
        if route == "/v1/repairs" && reply.status == 202 {
            ended(&client, &format!("/v1/repairs/{}", text(&reply.expect(202)["repair_id"])));
        }
        reply
    }

    /// What `de` has on a line: its bookings, and its reports that wait.
    fn outcome(&self, sku: &str) -> Vec<String> {
        let analyst = self.app.by("analyst");
        let booked = analyst.items(&format!("/v1/inventory/movements?receiving_entity=de&sku_id={sku}"));
        let booked = booked
            .iter()
            .map(|it| json!([it["event_type"], it["winner_node"], it["event_ts"], it["fiscal_day"], it["quantity"]]));
        let waiting = analyst.items(&format!("/v1/dlq?status=open&entity=de&sku_id={sku}"));
        booked.chain(waiting.iter().map(|it| it["failure_reason"].clone())).map(|it| it.to_string()).sorted().collect()
    }

    fn all_of_de(&self) -> Value {
        let (reader, policy) = (self.app.by("reader"), self.app.by("admin").get("/v1/policy").ok());
        json!([
            reader.items(&format!("/v1/inventory/movements?receiving_entity=de&sku_id={}", self.line)),
            reader.items("/v1/inventory/totals?receiving_entity=de"),
            reader.items("/v1/telemetry/readings?plant_id=berlin"),
            self.outcome(&self.line),
            [&policy["entities"]["de"], &policy["nodes"]],
        ])
    }
}

#[test]
fn no_write_of_a_confined_token_adds_changes_withdraws_or_delays_anything_of_another_entity() {
    let seeds = std::env::var("DATELINE_ISOLATION_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let app = App::with_usual_policy();
    app.ingest_readings(json!([reading("2025-05-05 10:00:00", json!({"heat": 60}))]));
    let writes = operations(&app).into_keys().filter(|(method, _)| !["GET", "OPTIONS"].contains(&method.as_str()));
    let writes = writes.map(|(method, path)| format!("{method} {path}")).collect_vec();
    let claims = |sub| json!({"sub": sub, "entities": ["us", "chicago"]});
    let mut taken = Vec::new();
    for seed in 0..seeds {
        app.set_policy(merged(usual_policy(), json!({"triage": {"require_approval": seed % 4 == 3}})));
        let confined = ["first", "second"].map(|sub| app.by_claims("ingest analyst admin", claims(sub)));
        let mut story = Story {
            app: &app,
            rng: Rng::with_seed(seed),
            line: format!("line{seed}"),
            confined,
            last_batch: "1".into(),
            told: Vec::new(),
        };
        let usual = [BATCH; 14].into_iter().chain([RULING; 6]);
        let mut steps = writes.iter().map(String::as_str).chain(usual).map(Some).chain([None; 8]).collect_vec();
        story.rng.shuffle(&mut steps);
        let mut before = None;
        for step in steps {
            let Some(write) = step else {
                // In every other story the two entities also share the line through senders who reach both.
                let entity = if seed % 2 == 1 { story.one_of(&["de", "de", "us"]) } else { "de" };
                story.go_on(entity);
                before = None;
                continue;
            };
            let before = before.get_or_insert_with(|| story.all_of_de());
            let status = story.meddle(write).status;
            assert!(
                status < 500 && story.all_of_de() == *before,
                "seed {seed}:\n{}\n{before}\n{}",
                story.told.join("\n"),
                story.all_of_de()
            );
            taken.extend((status < 300).then_some(write));
        }
        let alone = story.outcome(&format!("{} alone", story.line));
        assert_eq!(story.outcome(&story.line), alone, "seed {seed}:\n{}", story.told.join("\n"));
    }
    for write in [BATCH, RULING, "POST /v1/repairs", "PUT /v1/policy"] {
        assert!(taken.contains(&write), "no {write} was ever taken");
    }
}
