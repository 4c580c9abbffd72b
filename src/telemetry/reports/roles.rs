//! What a signal means to the reports, going by its name and the plant's policy.

use foldhash::HashMap;

use crate::{
    intake::{is_space, means_nothing, same_column},
    model::Name,
    policy::Plant,
    telemetry::{
        row::{members, text_of},
        signals::{number_in, padded_number_in},
    },
};

/// Names are remembered up to this many, for a device that makes up new ones all the time.
const MOST_NAMES: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    State,
    /// A running total: 0 for parts, 1 for rejects.
    Total(usize),
    Quality,
    /// A code, also where it is a number.
    Discrete,
    Other,
}

/// What one row says that its neighbours' marks depend on.
#[derive(Default)]
pub struct Said<'t> {
    pub state: Option<&'t str>,
    pub totals: [Option<f64>; 2],
    pub is_bad: bool,
    /// The name of its first number or state.
    pub tag: Option<&'t str>,
}

pub struct Roles {
    named: Vec<(String, Role)>,
    known: HashMap<Name, Role>,
}

impl Roles {
    pub fn new(plant: &Plant) -> Self {
        let totals = plant.total_signals.iter().enumerate();
        let mut named = vec![(plant.state_signal.clone(), Role::State)];
        named.extend(totals.filter_map(|(total, name)| Some((name.clone()?, Role::Total(total)))));
        named.extend(["quality", "status_code"].map(|name| (name.into(), Role::Quality)));
        named.extend(plant.discrete_signals.iter().map(|name| (name.clone(), Role::Discrete)));
        Self { named, known: HashMap::default() }
    }

    /// `name` is JSON, as `members` gives it.
    pub fn of(&mut self, name: &str) -> Role {
        if let Some(role) = self.known.get(name) {
            return *role;
        }
        let text = text_of(name);
        let role = self.named.iter().find(|(named, _)| same_column(named, &text)).map_or(Role::Other, |it| it.1);
        if self.known.len() < MOST_NAMES {
            self.known.insert(name.into(), role);
        }
        role
    }

    /// `last` has the names and roles of the row before, which most rows repeat in the same order.
    #[inline]
    pub fn read<'t>(&mut self, signals: &'t str, last: &mut Vec<(&'t str, Role)>) -> Said<'t> {
        let (mut said, mut members) = (Said::default(), members(signals));
        for place in 0.. {
            let known = last.get(place).and_then(|(name, _)| members.next_if_named(name));
            let Some(value) = known.or_else(|| {
                let (name, value) = members.next()?;
                last.truncate(place);
                last.push((name, self.of(name)));
                Some(value)
            }) else {
                break;
            };
            let (name, role) = last[place];
            match role {
                Role::State => said.state = Some(value).filter(|value| !is_blank(value)),
                Role::Total(total) => {
                    said.totals[total] = number_in(value).or_else(|| padded_number_in(value)).or(said.totals[total])
                }
                Role::Quality => said.is_bad |= is_bad_quality(value),
                Role::Discrete | Role::Other => {}
            }
            if said.tag.is_none() && role != Role::Quality && (role != Role::Other || !value.starts_with('"')) {
                said.tag = Some(name);
            }
        }
        said
    }

    /// The value of a signal that may be interpolated and averaged.
    pub fn continuous(&mut self, name: &str, value: &str) -> Option<f64> {
        number_in(value).filter(|_| !matches!(self.of(name), Role::State | Role::Discrete))
    }

    pub fn has_bad_quality(&mut self, signals: &str) -> bool {
        members(signals).any(|(name, value)| self.of(name) == Role::Quality && is_bad_quality(value))
    }
}

/// JSON keeps the text `""` or `"NA"` that a table leaves out. It is no state, and so no stop.
pub fn is_blank(value: &str) -> bool {
    let text = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    text.is_some_and(|text| is_space(text) || means_nothing(text))
}

/// Whether it is an OPC UA status that is bad or uncertain: by name (`BadTimeout`), by number, or as Telegraf writes
/// it, with the number last (`… StatusBadTimeout (0x800A0000)`).
fn is_bad_quality(value: &str) -> bool {
    let text = text_of(value);
    let text = text.trim();
    let in_hex = text.rsplit_once("0x").and_then(|(_, hex)| u32::from_str_radix(hex.trim_end_matches(')'), 16).ok());
    if let Some(code) = in_hex.or_else(|| text.parse().ok()) {
        // The two highest bits are the severity.
        return code >> 30 != 0;
    }
    let name = text.strip_prefix("Status").unwrap_or(text);
    ["bad", "uncertain"].iter().any(|bad| name.get(..bad.len()).is_some_and(|start| start.eq_ignore_ascii_case(bad)))
}

#[cfg(test)]
mod tests {
    use super::is_bad_quality;

    #[test]
    fn a_quality_flag_is_bad_by_name_or_by_severity() {
        let bad = [
            r#""Bad""#,
            r#""bad_no_communication""#,
            r#""UncertainLastUsableValue""#,
            r#""The operation timed out. StatusBadTimeout (0x800A0000)""#,
            r#""0x80000000""#,
            "2147483648",
        ];
        let good = [r#""Good""#, r#""OK (0x0)""#, r#""The operation succeeded. StatusGood (0x0)""#, "0", "192", "0.98"];
        assert_eq!((bad.map(is_bad_quality), good.map(is_bad_quality)), ([true; 6], [false; 6]));
    }
}
