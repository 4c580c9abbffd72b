//! The supply chain, and the usual recipe for it: convert ids and units, round to the minute and keep the most
//! trusted report.

use dateline::simulation::supply_chain::{Habits, Report, Scenario, Score, SupplyChain};
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Options, World,
    contenders::{Accuracy, Workload},
    harness::{App, Database},
};

pub struct Inventory {
    chain: SupplyChain,
    is_set_up: bool,
}

pub fn workload(options: &Options) -> Inventory {
    let (size, seed) = (options.size.get(), options.seed);
    let scenario = match options.world {
        World::SetUp => Scenario::realistic(size, seed),
        World::NotSetUp => Scenario { habits: Habits::WITHOUT_OWN_CODES, ..Scenario::realistic(size, seed) },
        World::Plain => Scenario::new(size, seed),
    };
    let chain = SupplyChain::simulate(Scenario { fault_rate: options.fault_rate, ..scenario });
    Inventory { chain, is_set_up: options.world == World::SetUp }
}

fn accuracy(Score { silently_wrong, overbooked, missed_disputes, lost, .. }: Score, held: usize) -> Accuracy {
    let wrong = [silently_wrong, overbooked, missed_disputes].into_iter().flatten().unique();
    Accuracy { wrong: wrong.filter(|key| lost.binary_search(key).is_err()).count(), lost: lost.len(), held }
}

impl Workload for Inventory {
    const STREAM: &str = "inventory";
    const COLUMNS: &[&str] = Report::COLUMNS;
    const KEY: &str = "sku_id, asn_id";
    const SCHEMA: &str = "
        CREATE TABLE nodes AS SELECT key AS source_node, (value -> 'trust_rank')::int AS trust, value ->> 'timezone' AS zone
            FROM policy, jsonb_each(doc -> 'nodes');
        CREATE TABLE entities AS SELECT key AS receiving_entity, value ->> 'fiscal_zone' AS fiscal_zone
            FROM policy, jsonb_each(doc -> 'entities');
        CREATE TABLE products AS
            SELECT spelling, product ->> 'sku_id' AS product_id, (product #>> '{units,CS}')::numeric AS case_size
            FROM policy, jsonb_array_elements(catalog -> 'products') product, jsonb_array_elements_text(
                jsonb_path_query_array(product, '$.aliases.*[*]') || (product -> 'sku_id')) spelling;
        CREATE INDEX ON products (spelling);
        ANALYZE nodes, entities, products;
        CREATE TABLE ledger (
            sku_id text, asn_id text, event_type text, minute timestamptz, event_ts timestamptz, fiscal_day date,
            source_node text, trust int, receiving_entity text, quantity numeric, uom text, amount numeric,
            currency text, PRIMARY KEY (sku_id, asn_id, event_type, minute));
        CREATE INDEX ON ledger (fiscal_day);
        CREATE TABLE history (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, received_at timestamptz DEFAULT now(), event_id text,
            sku_id text, asn_id text, event_type text, source_node text, stamp text, quantity numeric, fiscal_day date);
        CREATE INDEX ON history (sku_id, asn_id)";
    const LOAD: &str = "
        WITH timed AS MATERIALIZED (
            SELECT event_id, coalesce(product_id, upper(ltrim(sku_id, '0'))) AS sku_id, upper(asn_id) AS asn_id,
                   event_type, source_node, receiving_entity, event_ts, amount, currency, action, trust, fiscal_zone,
                   quantity::numeric * CASE WHEN uom = 'CS' THEN coalesce(case_size, 1) ELSE 1 END AS quantity,
                   CASE WHEN uom = 'CS' AND case_size IS NULL THEN uom END AS uom,
                   CASE length(event_ts) WHEN 19 THEN event_ts::timestamp AT TIME ZONE zone
                        WHEN 10 THEN event_ts::timestamp AT TIME ZONE fiscal_zone
                        ELSE event_ts::timestamptz END AS instant
            FROM stage JOIN nodes USING (source_node) JOIN entities USING (receiving_entity)
                 LEFT JOIN products ON spelling = upper(ltrim(sku_id, '0'))
        ), logged AS (
            INSERT INTO history (event_id, sku_id, asn_id, event_type, source_node, stamp, quantity, fiscal_day)
            SELECT event_id, sku_id, asn_id, event_type, source_node, event_ts, quantity,
                   (instant AT TIME ZONE fiscal_zone)::date
            FROM timed
        )
        INSERT INTO ledger
        SELECT DISTINCT ON (1, 2, 3, 4)
               sku_id, asn_id, event_type, date_bin('1 minute', instant, 'epoch'), instant,
               (instant AT TIME ZONE fiscal_zone)::date, source_node, trust, receiving_entity, quantity, uom,
               amount::numeric, currency
        FROM timed WHERE action IS DISTINCT FROM 'cancel' ORDER BY 1, 2, 3, 4, trust DESC
        ON CONFLICT (sku_id, asn_id, event_type, minute) DO UPDATE
        SET (event_ts, fiscal_day, source_node, trust, quantity, uom, amount) =
            (excluded.event_ts, excluded.fiscal_day, excluded.source_node, excluded.trust, excluded.quantity,
             excluded.uom, excluded.amount)
        WHERE ledger.trust < excluded.trust";

    fn records(&self) -> &[impl Serialize] {
        &self.chain.reports
    }

    fn policy(&self) -> Value {
        if self.is_set_up { SupplyChain::set_up_policy() } else { SupplyChain::policy() }
    }

    fn catalog(&self) -> Option<Value> {
        self.is_set_up.then(|| self.chain.catalog())
    }

    fn judge_sql(&self, db: &Database) -> Accuracy {
        let rows = db.sql(
            "SELECT to_json(m) FROM (SELECT sku_id, asn_id, event_type, quantity::text, uom, fiscal_day FROM ledger) m",
        );
        let score = self.chain.score(rows.into_iter().map(|row| serde_json::from_str(&row[0]).unwrap()), []);
        // It has no queue to put a dispute in, so it is judged by its figures alone.
        accuracy(Score { missed_disputes: Vec::new(), ..score }, 0)
    }

    fn judge_service(&self, app: &App) -> Accuracy {
        let (analyst, mut held) = (app.by("analyst"), std::collections::HashSet::new());
        let open = analyst.walk("/v1/dlq?status=open").inspect(|entry| {
            held.insert(["sku_id", "asn_id", "event_type"].map(|field| entry[field].to_string()));
        });
        let score = self.chain.score(analyst.walk("/v1/inventory/movements"), open);
        accuracy(score, held.len())
    }
}
