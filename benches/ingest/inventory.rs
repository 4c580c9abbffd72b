//! The supply chain, and the usual recipe for it: round to the minute and keep the most trusted report.

use std::collections::HashSet;

use dateline::simulation::supply_chain::{Movement, Scenario, SupplyChain};
use serde::Serialize;
use serde_json::Value;

use crate::{
    Options,
    contenders::{Accuracy, Workload},
    harness::{App, Database},
};

pub fn workload(options: &Options) -> SupplyChain {
    SupplyChain::simulate(Scenario {
        fault_rate: options.fault_rate,
        ..Scenario::new(options.size.get(), options.seed)
    })
}

impl Workload for SupplyChain {
    const STREAM: &str = "inventory";
    const COLUMNS: &[&str] = &[
        "event_id",
        "sku_id",
        "asn_id",
        "event_type",
        "source_node",
        "receiving_entity",
        "event_ts",
        "quantity",
        "amount",
        "currency",
    ];
    const KEY: &str = "sku_id, asn_id";
    const SCHEMA: &str = "
        CREATE TABLE nodes AS SELECT key AS source_node, (value -> 'trust_rank')::int AS trust, value ->> 'timezone' AS zone
            FROM policy, jsonb_each(doc -> 'nodes');
        CREATE TABLE entities AS SELECT key AS receiving_entity, value ->> 'fiscal_zone' AS fiscal_zone
            FROM policy, jsonb_each(doc -> 'entities');
        ANALYZE nodes, entities;
        CREATE TABLE ledger (
            sku_id text, asn_id text, event_type text, minute timestamptz, event_ts timestamptz, fiscal_day date,
            source_node text, trust int, receiving_entity text, quantity numeric, amount numeric, currency text,
            PRIMARY KEY (sku_id, asn_id, event_type, minute));
        CREATE INDEX ON ledger (fiscal_day);
        CREATE TABLE history (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, received_at timestamptz DEFAULT now(), event_id text,
            sku_id text, asn_id text, event_type text, source_node text, stamp text, quantity numeric, fiscal_day date);
        CREATE INDEX ON history (sku_id, asn_id)";
    const LOAD: &str = "
        WITH timed AS MATERIALIZED (
            SELECT stage.*, trust, fiscal_zone,
                   CASE WHEN length(event_ts) = 19 THEN event_ts::timestamp AT TIME ZONE zone
                        ELSE event_ts::timestamptz END AS instant
            FROM stage JOIN nodes USING (source_node) JOIN entities USING (receiving_entity)
        ), logged AS (
            INSERT INTO history (event_id, sku_id, asn_id, event_type, source_node, stamp, quantity, fiscal_day)
            SELECT event_id, sku_id, asn_id, event_type, source_node, event_ts, quantity::numeric,
                   (instant AT TIME ZONE fiscal_zone)::date
            FROM timed
        )
        INSERT INTO ledger
        SELECT DISTINCT ON (1, 2, 3, 4)
               sku_id, asn_id, event_type, date_bin('1 minute', instant, 'epoch'), instant,
               (instant AT TIME ZONE fiscal_zone)::date, source_node, trust, receiving_entity, quantity::numeric,
               amount::numeric, currency
        FROM timed ORDER BY 1, 2, 3, 4, trust DESC
        ON CONFLICT (sku_id, asn_id, event_type, minute) DO UPDATE
        SET (event_ts, fiscal_day, source_node, trust, quantity, amount) =
            (excluded.event_ts, excluded.fiscal_day, excluded.source_node, excluded.trust, excluded.quantity, excluded.amount)
        WHERE ledger.trust < excluded.trust";

    fn records(&self) -> &[impl Serialize] {
        &self.reports
    }

    fn policy(&self) -> Value {
        Self::policy()
    }

    fn judge_sql(&self, db: &Database) -> Accuracy {
        let rows = db.sql(
            "SELECT to_json(m) FROM (SELECT sku_id, asn_id, event_type, quantity::text, fiscal_day FROM ledger) m",
        );
        let difference = self.compare(rows.into_iter().map(|row| serde_json::from_str(&row[0]).unwrap()));
        Accuracy { wrong: difference.wrong, lost: difference.missing.len(), held: 0 }
    }

    fn judge_service(&self, app: &App) -> Accuracy {
        let analyst = app.by("analyst");
        let booked = analyst.walk("/v1/inventory/movements").map(|item| serde_json::from_value(item).unwrap());
        let difference = self.compare(booked);
        let key_of =
            |entry: Value| ["sku_id", "asn_id", "event_type"].map(|field| entry[field].as_str().unwrap().into());
        let disputed: HashSet<_> = analyst.walk("/v1/dlq?status=open").map(key_of).collect();
        let is_held =
            |it: &&&Movement| disputed.contains(&[it.sku_id.clone(), it.asn_id.clone(), it.event_type.clone()]);
        let held = difference.missing.iter().filter(is_held).count();
        Accuracy { wrong: difference.wrong, lost: difference.missing.len() - held, held }
    }
}
