//! Whatever is sent, ruled, repaired or configured, a closed period stays as it is until two people override it.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    assert_verifies,
    closing::{close, person},
    ended, open_entries, rule, start_repair, text,
};
use crate::harness::{App, Client, merged, report, usual_policy};

struct World<'a> {
    app: &'a App,
    random: fastrand::Rng,
    ann: Client,
    bob: Client,
    sent: Vec<Value>,
    /// Whether an override was approved in the last step.
    is_overridden: bool,
}

impl World<'_> {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Few lines, and stamps around the end of May in several zones, so that reports meet.
    fn send(&mut self) {
        let mut batch = Vec::new();
        for _ in 0..self.random.usize(1..5) {
            let stamp = self.one_of(&[
                "05-20 10:00",
                "05-31 20:00",
                "05-31 23:30",
                "06-01 02:00",
                "06-01 04:30",
                "06-02 09:00",
            ]);
            let fields = json!({
                "sku_id": self.one_of(&["7", "007", "M-7"]),
                "asn_id": self.one_of(&["A", "B", "C"]),
                "event_type": self.one_of(&["receipt", "receipt", "dispatch"]),
                "quantity": self.one_of(&[10, 10, 20, 120, -10]),
                "uom": self.one_of(&["EA", "EA", "CS"]),
                "amount": self.one_of(&[None, Some(5)]),
                "event_id": self.sent.len().to_string(),
            });
            let new = report(self.one_of(&["memphis", "hamburg", "erp", "carrier"]), &format!("2025-{stamp}"), fields);
            let earlier = self.random.choice(&self.sent).cloned().unwrap_or(new.clone());
            batch.push(match self.random.u8(..8) {
                0 => merged(earlier, json!({"action": "cancel"})),
                1 => merged(
                    earlier,
                    json!({"action": "correct", "quantity": new["quantity"], "event_ts": new["event_ts"]}),
                ),
                _ => new,
            });
            self.sent.extend(batch.last().cloned());
        }
        self.app.ingest(json!(batch));
    }

    fn policy(&mut self) -> Value {
        let zone = self.one_of(&["America/Chicago", "Asia/Tokyo"]);
        let erp = json!({"trust_rank": self.one_of(&[20, 40]), "posting_lag_s": self.one_of(&[0, 259_200])});
        let changes = json!({
            "triage": {"require_approval": true},
            "inventory": {"default_entity": self.one_of(&["us", "us", "us", "de"]), "dedup_tolerance_s": self.one_of(&[60, 300])},
            "nodes": {"erp": erp, "memphis": {"timezone": self.one_of(&["America/Chicago", "UTC"])}},
            "entities": {"us": {"fiscal_zone": zone, "closed_through": self.one_of(&[None, Some("2025-03-31")])}},
        });
        merged(usual_policy(), changes)
    }

    fn rule(&mut self) {
        let Some(entry) = self.random.choice(open_entries(self.app)) else { return };
        let action = self.one_of(&["pick_winner", "book_separately", "discard", "book_in_open_period", "correct"]);
        let chosen = self.random.choice(entry["candidates"].as_array().unwrap()).unwrap()["report_id"].clone();
        let overrides = self.random.u8(..5) == 0;
        let ruling = json!({
            "action": action,
            "report_id": matches!(action, "pick_winner" | "correct").then_some(chosen),
            "fields": (action == "correct").then(|| json!({"event_ts": self.one_of(&["2025-05-21 10:00", "2025-06-03 10:00"])})),
            "override_closed": overrides,
        });
        let proposed = rule(&self.ann, &entry, ruling);
        assert!(matches!(proposed.status, 202 | 409 | 422), "{proposed:?}");
        if proposed.status == 202 && self.random.u8(..4) > 0 {
            let approval = json!({"proposal_id": proposed.expect(202)["proposal"]["id"]});
            self.bob.post(&format!("/v1/dlq/{}/approval", text(&entry["dlq_id"])), approval).ok();
            self.is_overridden = overrides;
        }
    }

    fn step(&mut self) {
        self.is_overridden = false;
        match self.random.u8(..16) {
            0..6 => self.send(),
            6..11 => self.rule(),
            11 => _ = self.app.set_policy(self.policy()),
            12 => {
                let product = json!({"sku_id": "7", "uom": "EA", "units": {"CS": self.one_of(&[12, 2])}, "aliases": {"memphis": ["M-7"]}});
                self.ann.post("/v1/products", json!({"products": [product]})).ok();
            }
            13 | 14 => _ = ended(&self.ann, &start_repair(&self.ann, json!({"filter": {}}))),
            _ => {
                let reopening = json!({"entity": "us", "closed_through": null, "note": "nobody approves it"});
                self.ann.post("/v1/inventory/reopenings", reopening).expect(202);
                let repair = start_repair(&self.ann, json!({"filter": {}, "override_closed": true}));
                self.is_overridden = self.random.bool();
                if self.is_overridden {
                    self.bob.request("POST", &format!("{repair}/approval")).send().ok();
                    ended(&self.ann, &repair);
                }
            }
        }
    }

    fn closed_totals(&self) -> Vec<String> {
        let path = "/v1/inventory/totals?receiving_entity=us&fiscal_day_to=2025-05-31&group_by=fiscal_day,sku_id";
        let booked = self.ann.items(path).into_iter().filter(|row| row["movements"] != 0);
        booked
            .map(|row| merged(row, json!({"disputes": null, "disputed_quantity": null})).to_string())
            .sorted()
            .collect()
    }
}

#[test]
fn a_closed_periods_totals_change_only_with_an_approved_override() {
    let seeds = std::env::var("DATELINE_TEST_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let app = App::with_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
        let (ann, bob, random) = (person(&app, "ann"), person(&app, "bob"), fastrand::Rng::with_seed(seed));
        let mut world = World { app: &app, random, ann, bob, sent: Vec::new(), is_overridden: false };
        (0..8).for_each(|_| world.send());
        let open = app.by("admin").get("/v1/inventory/closings/preview?entity=us&closed_through=2025-05-31").ok();
        close(&app, "2025-05-31", json!({"accept_open": open["open_disputes"]})).ok();
        let mut signed = world.closed_totals();
        assert!(!signed.is_empty());
        for step in 0..60 {
            world.step();
            let now = world.closed_totals();
            assert!(world.is_overridden || now == signed, "seed {seed}, step {step}: {signed:#?} became {now:#?}");
            signed = now;
        }
        assert_verifies(&app);
    }
}
