//! A supply chain's dispatches and receipts as X12 or EDIFACT.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};

use super::supply_chain::{Report, SITES};
use crate::model::Name;

/// A node, an event type and an ASN.
type DocumentId = (&'static str, &'static str, Name);

/// A document is issued when its first line is known, and replaced whenever there is more to say.
#[derive(Default)]
pub struct Writer {
    is_edifact: bool,
    /// Each with how often it was issued.
    documents: BTreeMap<DocumentId, (u32, Vec<Report>)>,
    /// Redeliveries are no news.
    seen: foldhash::HashSet<String>,
}

/// Lists each node's sender id, and adds a feed for each entity, since a document does not name one.
pub fn policy(mut policy: Value) -> Value {
    for (name, node) in policy["nodes"].as_object_mut().into_iter().flatten() {
        node["edi_ids"] = json!([name.to_uppercase()]);
    }
    for site in SITES {
        policy["feeds"][site.entity] = json!({"constants": {"receiving_entity": site.entity}});
    }
    policy
}

/// Whether these documents can carry it.
pub fn is_carried(report: &Report) -> bool {
    matches!(report.event_type, "dispatch" | "receipt")
}

impl Writer {
    pub fn x12() -> Self {
        Self::default()
    }

    pub fn edifact() -> Self {
        Self { is_edifact: true, ..Self::default() }
    }

    /// The documents that these reports add or change, with an interchange for each node.
    pub fn file<'r>(&mut self, reports: impl IntoIterator<Item = &'r Report>) -> String {
        let mut changed = IndexSet::new();
        for report in reports.into_iter().filter(|report| self.seen.insert(json!(report).to_string())) {
            let id = (report.source_node, report.event_type, report.asn_id.clone());
            let (_, lines) = self.documents.entry(id.clone()).or_default();
            let corrected = lines.iter().position(|line| report.action.is_some() && line.event_id == report.event_id);
            match (corrected, report.action) {
                (Some(at), Some("cancel")) => drop(lines.remove(at)),
                (Some(at), _) => lines[at] = report.clone(),
                (None, _) => lines.push(report.clone()),
            }
            changed.insert(id);
        }
        let mut file = String::new();
        for (node, ids) in changed.into_iter().into_group_map_by(|id| id.0).into_iter().sorted() {
            let (sender, count) = (node.to_uppercase(), ids.len());
            let documents = ids.iter().zip(1..).map(|(id, number)| self.document(id, number)).join("");
            file += &match self.is_edifact {
                true => format!("UNA:+.? 'UNB+UNOC:3+{sender}+DATELINE+251110:1200+1'{documents}UNZ+{count}+1'\n"),
                false => format!(
                    "ISA*00*{0:10}*00*{0:10}*ZZ*{sender:15}*ZZ*DATELINE       *251110*1200*U*00401*000000001*0*P*>~\
                     GS*SH*{sender}*DATELINE*20251110*1200*1*X*004010~{documents}GE*{count}*1~IEA*1*000000001~\n",
                    ""
                ),
            };
        }
        file
    }

    fn document(&mut self, id: &DocumentId, control: u32) -> String {
        let ((issues, lines), (_, event_type, asn)) = (self.documents.get_mut(id).expect("it was changed"), id);
        *issues += 1;
        let (is_original, time) = (*issues == 1, format!("{:02}{:02}", *issues / 60, *issues % 60));
        let (purpose, function) = if is_original { ("00", "9") } else { ("05", "5") };
        let mut text = match (self.is_edifact, *event_type) {
            (false, "dispatch") => format!("ST*856*{control}~BSN*{purpose}*{asn}*20251110*{time}~HL*1**S~"),
            (false, _) => format!("ST*861*{control}~BRA*R{asn}*20251110*{purpose}*1*{time}~REF*SI*{asn}~"),
            (true, "dispatch") => {
                format!("UNH+{control}+DESADV:D:96A:UN'BGM+351+{asn}+{function}'DTM+137:20251110{time}:203'CPS+1'")
            }
            (true, _) => format!(
                "UNH+{control}+RECADV:D:96A:UN'BGM+632+R{asn}+{function}'DTM+137:20251110{time}:203'RFF+AAK:{asn}'CPS+1'"
            ),
        };
        for (line, number) in lines.iter().zip(1..) {
            text += &if self.is_edifact { edifact_line(line, number) } else { x12_line(line, number) };
        }
        let count = text.matches(if self.is_edifact { '\'' } else { '~' }).count() + 1;
        text + &if self.is_edifact { format!("UNT+{count}+{control}'") } else { format!("SE*{count}*{control}~") }
    }
}

/// The digits of its date and of its time, and its offset in hours east of UTC.
fn stamp(report: &Report) -> (String, String, Option<&str>) {
    let digits = |text: Option<&str>| text.unwrap_or_default().replace(['-', ':'], "");
    let text = &report.event_ts;
    let offset = if text.ends_with('Z') { Some("00") } else { text.get(20..22) };
    (digits(text.get(..10)), digits(text.get(11..19)), offset)
}

fn x12_line(report: &Report, number: u32) -> String {
    let (Report { sku_id, quantity, .. }, (date, time, offset)) = (report, stamp(report));
    let (uom, code) =
        (report.uom.unwrap_or_default(), offset.map_or("", |hours| if hours == "00" { "UT" } else { hours }));
    let lot = report.lot.as_ref().map(|lot| format!("*LT*{lot}")).unwrap_or_default();
    match report.event_type {
        "dispatch" => {
            let level = number + 1;
            format!("HL*{level}*1*I~LIN*{number}*BP*{sku_id}{lot}~SN1**{quantity}*{uom}~DTM*011*{date}*{time}*{code}~")
        }
        _ => format!("RCD*{number}*{quantity}*{uom}~LIN**BP*{sku_id}{lot}~DTM*050*{date}*{time}*{code}~"),
    }
}

fn edifact_line(report: &Report, number: u32) -> String {
    let (Report { sku_id, quantity, .. }, uom) = (report, report.uom.unwrap_or_default());
    let stamp = match stamp(report) {
        (date, time, Some(hours)) => format!("{date}{time}?+{hours}:304"),
        (date, time, None) if time.is_empty() => format!("{date}:102"),
        (date, time, None) => format!("{date}{time}:204"),
    };
    let (counted, dated) = if report.event_type == "dispatch" { (12, 11) } else { (194, 50) };
    let lot = report.lot.as_ref().map(|lot| format!("PIA+1+{lot}:NB'")).unwrap_or_default();
    format!("LIN+{number}++{sku_id}:IN'{lot}QTY+{counted}:{quantity}:{uom}'DTM+{dated}:{stamp}'")
}
