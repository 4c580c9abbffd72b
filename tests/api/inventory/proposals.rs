use serde_json::{Value, json};

use super::{
    at, miscount, open_entries, rule,
    rulings::{pick_held, selection},
    text,
};
use crate::harness::{App, Client, column, merged, usual_policy};

/// With these SKUs in dispute, and two analysts.
fn under_approval(skus: &[&str]) -> (App, [Client; 2]) {
    let app = App::with_policy(merged(usual_policy(), json!({"triage": {"require_approval": true}})));
    app.ingest(skus.iter().copied().flat_map(miscount).collect());
    let analysts = ["first", "second"].map(|sub| app.by_claims("analyst", json!({"sub": sub})));
    (app, analysts)
}

fn proposals(entries: &[Value]) -> Value {
    let named = entries.iter().map(|it| json!({"dlq_id": it["dlq_id"], "proposal_id": it["proposal"]["id"]}));
    json!({"proposals": named.collect::<Value>()})
}

#[test]
fn the_policy_can_ask_for_a_second_person() {
    let (app, [first, second]) = under_approval(&["S1", "S2"]);
    let proposed: Vec<_> = open_entries(&app).iter().map(|it| rule(&first, it, pick_held(it)).expect(202)).collect();
    let approve = |analyst: &Client, entry: &Value| {
        analyst.post(
            &format!("/v1/dlq/{}/approval", text(&entry["dlq_id"])),
            json!({"proposal_id": entry["proposal"]["id"]}),
        )
    };
    approve(&first, &proposed[0]).problem(403);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "10"]));

    let ruling = approve(&second, &proposed[0]).ok()["ruling"].take();
    assert_eq!([&ruling["actor"], &ruling["approved_by"]], ["first", "second"]);
    approve(&second, &proposed[0]).problem(409);
    app.ingest(json!([at("erp", "10:00:09", "S2", json!({"quantity": 2}))]));
    approve(&second, &proposed[1]).problem(409);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "11"]));
}

#[test]
fn a_proposal_is_not_replaced_by_another_analysts_until_it_is_rejected_or_withdrawn() {
    let (app, [first, second]) = under_approval(&["S1"]);
    let entry = open_entries(&app).remove(0);
    let proposed = rule(&first, &entry, pick_held(&entry)).expect(202);
    assert!(rule(&second, &entry, json!({"action": "discard"})).problem(409).contains("a proposal of first waits"));

    let reject = |entry, note| second.post("/v1/dlq/rejections", merged(proposals(&[entry]), json!({"note": note})));
    reject(proposed.clone(), " ").problem(422);
    assert_eq!(reject(proposed.clone(), "miscounted").ok(), json!({"rejected": 1, "withdrawn": 0}));
    second.post("/v1/dlq/approvals", proposals(&[proposed])).problem(409);
    let own = rule(&second, &entry, json!({"action": "discard"})).expect(202);
    assert_eq!(reject(own, "wrong entry").ok(), json!({"rejected": 0, "withdrawn": 1}));

    assert_eq!((open_entries(&app), first.items("/v1/dlq/proposals")), (vec![entry], vec![]));
    let audited = app.by("auditor").items("/v1/audit?kind=proposal");
    assert_eq!(column(&audited, "rule"), json!(["pick_winner", "rejected", "discard", "withdrawn"]));
}

#[test]
fn waiting_proposals_are_listed_previewed_and_approved_together() {
    let (app, [first, second]) = under_approval(&["S1", "S2", "S3", "S4"]);
    let pick_erp = json!({"action": "pick_winner", "winner_node": "erp"});
    first.post("/v1/dlq/resolutions", selection(&open_entries(&app)[..3], pick_erp)).expect(202);
    app.ingest(json!([at("erp", "10:00:09", "S1", json!({"quantity": 2}))]));
    let waiting = second.items("/v1/dlq/proposals?limit=1");
    assert_eq!(column(&waiting, "sku_id"), json!(["S2", "S3"]));
    assert_eq!(app.by_claims("analyst", json!({"entities": ["de"]})).items("/v1/dlq/proposals").len(), 0);

    let preview = first.post("/v1/dlq/approvals?dry_run=true", proposals(&waiting)).ok();
    first.post("/v1/dlq/approvals", proposals(&waiting)).problem(403);
    assert_eq!(second.post("/v1/dlq/approvals", proposals(&waiting)).ok(), preview);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10", "10", "11", "11"]));
    assert_eq!(second.items("/v1/dlq/proposals").len(), 0);
}

#[test]
fn what_is_sent_as_a_proposal_stays_one_when_approval_is_switched_off() {
    let (app, [first, _]) = under_approval(&["S1"]);
    app.set_policy(usual_policy());
    let entry = open_entries(&app).remove(0);
    rule(&first, &entry, merged(pick_held(&entry), json!({"propose": true}))).expect(202);
    assert_eq!(column(&app.movements(), "quantity"), json!(["10"]));
}
