//! Topic filters whose levels can name fields, as in `plants/{plant_id}/{device_id}`.

use std::str::FromStr;

use itertools::Itertools;

#[derive(Clone, Debug)]
pub struct Template {
    /// `$share/NAME/`, which the topics of the messages lack.
    share: String,
    levels: Vec<String>,
}

fn field(level: &str) -> Option<&str> {
    level.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.is_empty() && !name.contains(['{', '}']))
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let group = text.strip_prefix("$share/").and_then(|rest| rest.find('/'));
        let (share, filter) = text.split_at(group.map_or(0, |length| "$share/".len() + length + 1));
        let levels = filter.split('/').map(String::from).collect_vec();
        let template = Self { share: share.into(), levels };
        let is_partial = |level: &&String| field(level).is_none() && level.contains(['{', '}']);
        if let Some(level) = template.levels.iter().find(is_partial) {
            Err(format!("{level}: a field takes a whole level, as in plants/{{plant_id}}/{{device_id}}"))
        } else if let Some(name) = template.levels.iter().filter_map(|level| field(level)).duplicates().next() {
            Err(format!("the field {name} is named twice"))
        } else if filter.is_empty() || !rumqttc::valid_filter(&template.filter()) {
            Err("+ takes a whole level, and # the whole last one".into())
        } else {
            Ok(template)
        }
    }
}

impl Template {
    pub fn filter(&self) -> String {
        let mut levels = self.levels.iter().map(|level| if field(level).is_some() { "+" } else { level });
        format!("{}{}", self.share, levels.join("/"))
    }

    /// Each field with its value. `None` if the topic does not match.
    pub fn fields<'t>(&'t self, topic: &'t str) -> Option<Vec<(&'t str, &'t str)>> {
        let (mut parts, mut fields) = (topic.split('/'), Vec::new());
        for level in &self.levels {
            match (level.as_str(), parts.next()) {
                ("#", _) => return Some(fields),
                (_, Some(part)) if let Some(name) = field(level) => fields.push((name, part)),
                (_, Some(part)) if level == "+" || level == part => {}
                _ => return None,
            }
        }
        parts.next().is_none().then_some(fields)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_fill_fields() {
        for (template, filter, topic, fields) in [
            (
                "plants/{plant_id}/{device_id}",
                "plants/+/+",
                "plants/a/b",
                Some(vec![("plant_id", "a"), ("device_id", "b")]),
            ),
            ("$share/g/+/{site}/#", "$share/g/+/+/#", "x/a/b/c", Some(vec![("site", "a")])),
            ("plants/{site}/#", "plants/+/#", "plants/a", Some(vec![("site", "a")])),
            ("plants/{site}", "plants/+", "plants/a/b", None),
            ("plants/{site}", "plants/+", "other/a", None),
        ] {
            let template: Template = template.parse().unwrap();
            assert_eq!((template.filter().as_str(), template.fields(topic)), (filter, fields));
        }
        for refused in ["", "a/#/b", "a/b+", "a/line-{id}", "{a}/{a}", "a/{}"] {
            assert!(refused.parse::<Template>().is_err(), "{refused}");
        }
    }
}
