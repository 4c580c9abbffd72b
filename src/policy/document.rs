use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::PlantSection;
use crate::{
    model::{DecimalMark, Id, Name},
    time::{DateOrder, Day, Instant, SECOND},
};

/// Who is trusted, in which zone, and how their files are laid out. Any section may be left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = Policy, example = json!({
    "inventory": {"default_entity": "us"},
    "nodes": {"memphis": {"trust_rank": 30, "timezone": "America/Chicago"}, "erp": {"trust_rank": 20, "timezone": "UTC"}},
    "entities": {"us": {"fiscal_zone": "America/Chicago"}},
    "plants": {"berlin": {"timezone": "Europe/Berlin"}}
}))]
pub struct Document {
    pub inventory: InventorySection,
    pub triage: TriageSection,
    pub nodes: BTreeMap<String, NodeSection>,
    pub entities: BTreeMap<String, EntitySection>,
    pub plants: BTreeMap<String, PlantSection>,
    pub feeds: BTreeMap<String, Feed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow_clock: Vec<SlowClock>,
}

/// Batches that arrived while the service's own clock was behind. A repair judges their stamps by the true time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SlowClock {
    pub first_batch_id: Id,
    /// Inclusive.
    pub last_batch_id: Id,
    pub behind_s: u32,
}

impl Document {
    /// When a stored batch arrived, given what the service's clock said.
    pub fn true_arrival(&self, batch: Id, arrived_at: Instant) -> Instant {
        let slow = self.slow_clock.iter().find(|it| (it.first_batch_id..=it.last_batch_id).contains(&batch));
        arrived_at + slow.map_or(0, |it| i64::from(it.behind_s) * SECOND)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct InventorySection {
    /// Reports this close together can be one movement.
    #[schema(maximum = 300)]
    pub dedup_tolerance_s: u32,
    pub tie_break: TieBreak,
    /// Movements this close together with no node in common are suspected to be one. 0 turns that off.
    pub duplicate_window_s: u32,
    /// Event types that state a level, not a movement.
    pub level_event_types: Vec<String>,
    pub max_transit_days: u32,
    /// The share of dead letters, in percent, at which `systemic_drift` fires.
    #[schema(minimum = 0.1, maximum = 5)]
    pub conflict_alert_pct: f64,
    /// No key's watermark is lower than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Instant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_entity: Option<String>,
    /// The values of a report's own `location` that are places. Accounts of different places add up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locations: Vec<String>,
    /// The known event types. Without it, the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_types: Option<Vec<String>>,
}

impl Default for InventorySection {
    fn default() -> Self {
        Self {
            dedup_tolerance_s: 60,
            tie_break: TieBreak::Earliest,
            duplicate_window_s: 60 * 86_400,
            level_event_types: vec!["count".into()],
            max_transit_days: 60,
            conflict_alert_pct: 1.0,
            watermark: None,
            default_entity: None,
            locations: Vec::new(),
            event_types: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TieBreak {
    Earliest,
    Latest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TriageSection {
    /// A ruling takes effect only when a second analyst approves it.
    pub require_approval: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeSection {
    /// Higher wins.
    pub trust_rank: i32,
    /// The zone of stamps that carry no offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub trust_by_event_type: BTreeMap<String, i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiving_entity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    /// A strftime pattern, such as `%d-%b-%y`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ambiguous: Option<Ambiguous>,
    /// How long after the fact this node may stamp its report. Defaults to 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub posting_lag_s: Option<u32>,
    /// The event types of which this node is expected to confirm every movement, and never books one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub confirms: Vec<String>,
    /// Where this node's movements happen. Accounts of different places add up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// The sender ids of its X12 and EDIFACT interchanges.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edi_ids: Vec<String>,
    /// What its EPCIS business steps mean, where that is not the usual.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub epcis_steps: BTreeMap<String, StepMeaning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
pub enum StepMeaning {
    Dispatch,
    Receipt,
    /// Takes back goods that were told as dispatched.
    Void,
    Skip,
}

/// What to do with a stamp in a repeated hour. The default holds it until another node settles it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ambiguous {
    Hold,
    Earliest,
    Latest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EntitySection {
    pub fiscal_zone: String,
    /// Fiscal days up to and including this one are frozen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_through: Option<Day>,
    /// An ISO 4217 code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_transit_days: Option<u32>,
}

/// A partner's own layout, chosen with `?feed=`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Feed {
    /// The partner's column for each field.
    pub columns: BTreeMap<String, Columns>,
    /// Values for fields that the partner leaves out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub constants: BTreeMap<String, Constant>,
    /// The columns to keep as signals. Without it, all that no field takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signals: Option<Vec<String>>,
    /// For readings with a row for each tag: the column that names the signal, and the one that has its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<DecimalMark>,
    /// Columns that do not tell two rows apart, such as a row number or the time of the export.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// For a field, what each of the partner's codes stands for. A record with another code waits.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, BTreeMap<String, Constant>>,
    /// For a column, the codes of rows whose quantity and amount change sign.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub negate_when: BTreeMap<String, Vec<Constant>>,
    /// For a column, the codes of rows that are no movements. They are counted and kept.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skip_when: BTreeMap<String, Vec<Constant>>,
    /// Which sheet of a workbook. Without it, the one that has the columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// The signal `missing_feed` fires when nothing has come for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub expected_every_s: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a column name or a list of them")]
pub enum Columns {
    One(String),
    /// Joined by spaces.
    Joined(Vec<String>),
}

impl Columns {
    pub fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Joined(names) => names,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected text or a whole number")]
pub enum Constant {
    Text(String),
    Whole(i64),
}

impl Constant {
    pub fn text(&self) -> Name {
        match self {
            Self::Text(text) => text.into(),
            Self::Whole(number) => number.to_string().into(),
        }
    }
}

impl Document {
    /// Errors name the field, as in `nodes.erp.trust_rank: invalid type`.
    pub fn from_json(text: &str) -> Result<Self, String> {
        // serde would take [] for a document with every section left out.
        if !text.trim_start().starts_with('{') {
            return Err("the policy must be a JSON object".into());
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let document = serde_path_to_error::deserialize(&mut json).map_err(|error| error.to_string())?;
        json.end().map_err(|error| error.to_string())?;
        Ok(document)
    }

    pub fn from_toml(text: &str) -> Result<Self, String> {
        // It is valid TOML, but more likely a failed copy than a wish to remove every node.
        if text.trim_start_matches('\u{feff}').trim().is_empty() {
            return Err("the policy is empty".into());
        }
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| error.to_string())?;
        serde_path_to_error::deserialize(dates_as_text(table.into())).map_err(|error| error.to_string())
    }
}

/// TOML lets a date stand without quotes; the document reads dates from text.
fn dates_as_text(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(dates_as_text).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, dates_as_text(value))).collect(),
        plain => serde_json::json!(plain),
    }
}
