//! Machines in three plants round Berlin's fall-back, and the usual recipe for them: let Postgres convert each
//! stamp, and keep each counter value once.

use std::collections::HashSet;

use dateline::{
    model::Name,
    simulation::plants::{self, FALL_BACK, Machine, PLANTS, Reading},
    time::{Instant, SECOND},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Options,
    contenders::{Accuracy, Workload},
    harness::{App, Database},
};

const PERIOD: i64 = 10 * SECOND;

pub struct Fleet {
    machines: Vec<Machine>,
    readings: Vec<Reading>,
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct Placed {
    device_id: Name,
    sequence_id: Option<u64>,
    utc_ts: Instant,
}

pub fn workload(options: &Options) -> Fleet {
    let half = options.size.get().div_ceil(options.devices.get()) as i64 * PERIOD / 2;
    let machine = |number: usize| {
        let middle = FALL_BACK + number as i64 * SECOND % PERIOD;
        let healthy =
            Machine::new(PLANTS[number % PLANTS.len()], &format!("press-{number}"), middle - half..middle + half);
        Machine { period: PERIOD, ..healthy }
    };
    let machines: Vec<_> = (0..options.devices.get()).map(machine).collect();
    Fleet { readings: plants::deliver(&machines, options.seed), machines }
}

impl Fleet {
    fn judge(&self, stored: impl Iterator<Item = Placed>) -> Accuracy {
        let truly =
            |it: &Reading| Placed { device_id: it.device_id.clone(), sequence_id: it.sequence_id, utc_ts: it.true_ts };
        let mut unseen: HashSet<_> = self.readings.iter().map(truly).collect();
        let wrong = stored.filter(|placed| !unseen.remove(placed)).count();
        Accuracy { wrong, lost: unseen.len(), held: 0 }
    }
}

impl Workload for Fleet {
    const STREAM: &str = "telemetry";
    const COLUMNS: &[&str] = &["plant_id", "device_id", "sequence_id", "local_ts", "machine_state", "spindle_temp_c"];
    const KEY: &str = "plant_id, device_id, local_ts";
    const SCHEMA: &str = "
        CREATE TABLE plants AS SELECT key AS plant_id, value ->> 'timezone' AS zone FROM policy, jsonb_each(doc -> 'plants');
        ANALYZE plants;
        CREATE TABLE samples (
            plant_id text, device_id text, sequence_id bigint, utc_ts timestamptz, local_ts timestamp,
            machine_state text, spindle_temp_c float8,
            PRIMARY KEY (plant_id, device_id, sequence_id));
        CREATE INDEX ON samples (plant_id, device_id, utc_ts)";
    const LOAD: &str = "
        INSERT INTO samples
        SELECT plant_id, device_id, sequence_id::bigint, local_ts::timestamp AT TIME ZONE zone, local_ts::timestamp,
               machine_state, spindle_temp_c::float8
        FROM stage JOIN plants USING (plant_id) ORDER BY 1, 2, 3
        ON CONFLICT DO NOTHING";

    fn records(&self) -> &[impl Serialize] {
        &self.readings
    }

    fn policy(&self) -> Value {
        json!({"plants": plants::policy()})
    }

    fn judge_sql(&self, db: &Database) -> Accuracy {
        let rows = db.sql("SELECT device_id, sequence_id, (extract(epoch FROM utc_ts) * 1e6)::bigint FROM samples");
        self.judge(rows.into_iter().map(|row| Placed {
            device_id: row[0].as_str().into(),
            sequence_id: row[1].parse().ok(),
            utc_ts: Instant(row[2].parse().unwrap()),
        }))
    }

    fn judge_service(&self, app: &App) -> Accuracy {
        let reader = app.by("reader");
        self.judge(self.machines.iter().flat_map(|Machine { plant, device, .. }| {
            let items = reader.walk(&format!("/v1/telemetry/readings?plant_id={plant}&device_id={device}"));
            items.map(|mut item| {
                item["device_id"] = device.as_str().into();
                serde_json::from_value(item).unwrap()
            })
        }))
    }
}
