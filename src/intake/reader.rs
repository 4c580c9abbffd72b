//! Reads one raw record into named fields, through its feed's mapping.

mod signals;

use smallvec::SmallVec;

use self::signals::{Metric, join_tag};
use super::{
    HOLD_KEY, Layout, MAX_DEPTH, MAX_RECORD_BYTES, NumberColumns, Numbers, Record, SKIP_KEY, Value,
    codes::Codes,
    edi, json,
    number::has_two_readings,
    rows::{Cells, has_stray_quote},
};
use crate::{
    model::{MAX_ID_BYTES, Name, Shape, quoted},
    policy::{Constant, Feed},
};

/// Column names match whatever their letter case, spaces, hyphens and underscores.
pub fn same_column(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !c.is_whitespace() && !"_-\u{feff}".contains(*c)).flat_map(char::to_lowercase)
    }
    one == other || letters(one).eq(letters(other))
}

/// Where the value of one column or key goes.
#[derive(Clone, Default)]
struct Route {
    key: Name,
    /// Indexes into the mapping's sources.
    sources: SmallVec<[usize; 2]>,
    signal: Option<Name>,
    /// Nothing reads it, and the feed does not say to ignore it.
    is_unread: bool,
    /// The feed's conditions that look at it.
    conditions: SmallVec<[usize; 2]>,
}

/// A column that some field is made from.
struct Source {
    column: Name,
    field: usize,
}

struct Mapping {
    shape: &'static Shape,
    sources: Vec<Source>,
    constants: Vec<(usize, Value)>,
    only_signals: Option<Vec<String>>,
    /// The columns with a signal's name and its value.
    tag_columns: Option<[String; 2]>,
    ignored: Vec<String>,
    codes: Codes,
}

impl Mapping {
    fn new(shape: &'static Shape, feed: Option<&Feed>) -> Self {
        let (mut sources, mut constants) = (Vec::new(), Vec::new());
        for (field, name) in shape.fields.iter().enumerate() {
            match feed.and_then(|feed| feed.columns.get(*name)) {
                Some(columns) => {
                    sources.extend(columns.names().iter().map(|name| Source { column: name.into(), field }))
                }
                None => sources.push(Source { column: Name::const_new(name), field }),
            }
            match feed.and_then(|feed| feed.constants.get(*name)) {
                Some(Constant::Text(text)) => constants.push((field, Value::Text(text.into()))),
                Some(Constant::Whole(number)) => constants.push((field, Value::Number(number.to_string().into()))),
                None => {}
            }
        }
        let ignored = feed.map(|feed| feed.ignore.clone()).unwrap_or_default();
        let codes = feed.map(|feed| Codes::new(shape, feed)).unwrap_or_default();
        let tag_columns = feed.filter(|_| shape.has_signals);
        let tag_columns = tag_columns.and_then(|feed| Some([feed.signal_name.clone()?, feed.signal_value.clone()?]));
        let mut only_signals = feed.and_then(|feed| feed.signals.clone());
        only_signals.iter_mut().for_each(|listed| listed.extend(tag_columns.iter().flatten().cloned()));
        Self { shape, sources, constants, ignored, codes, only_signals, tag_columns }
    }

    fn route(&self, key: &str) -> Route {
        let sources: SmallVec<_> = match self.sources.iter().any(|source| source.column == key) {
            true => (0..self.sources.len()).filter(|at| self.sources[*at].column == key).collect(),
            false => (0..self.sources.len()).filter(|at| same_column(&self.sources[*at].column, key)).collect(),
        };
        let signal = self.signal_name(key).filter(|_| sources.is_empty() || self.only_signals.is_some());
        let is_unread =
            sources.is_empty() && !self.shape.has_signals && !self.ignored.iter().any(|name| same_column(name, key));
        Route { key: key.into(), sources, signal, is_unread, conditions: self.codes.conditions_on(key).collect() }
    }

    fn signal_name(&self, key: &str) -> Option<Name> {
        match &self.only_signals {
            _ if !self.shape.has_signals || key.is_empty() => None,
            Some(listed) => listed.iter().find(|name| same_column(name, key)).map(Name::from),
            None => Some(key.into()),
        }
    }

    fn holds_numbers(&self, route: &Route) -> bool {
        route.signal.is_some() || route.sources.iter().any(|at| self.is_numeric(&self.sources[*at]))
    }

    fn is_numeric(&self, source: &Source) -> bool {
        self.shape.numeric.contains(&self.shape.fields[source.field])
    }
}

pub struct Reader {
    mapping: Mapping,
    /// A CSV file's columns, or the keys of the last JSON record, which the next one most likely repeats.
    routes: Vec<Route>,
    cells: Option<Cells>,
    is_edi: bool,
    values: Vec<Value>,
    record: Record,
    met_two_readings: bool,
}

impl Reader {
    pub fn new(shape: &'static Shape, layout: &Layout, feed: Option<&Feed>) -> Self {
        let mapping = Mapping::new(shape, feed);
        let numbers = Numbers {
            declared: feed.and_then(|feed| feed.decimal_mark),
            evidence: layout.decimal_marks,
            point_is_usual: layout.csv.as_ref().is_none_or(|csv| csv.delimiter == ','),
        };
        let named = vec![Value::Missing; shape.fields.len()];
        Self {
            routes: layout.csv.iter().flat_map(|csv| &csv.columns).map(|column| mapping.route(column)).collect(),
            cells: layout.csv.as_ref().map(|csv| Cells::new(csv.delimiter as u8)),
            is_edi: layout.edi,
            values: vec![Value::Missing; mapping.sources.len()],
            record: Record {
                shape,
                named,
                signals: Vec::new(),
                unread: Vec::new(),
                metric: None,
                flaw: None,
                skip: None,
                edi: None,
                numbers,
            },
            met_two_readings: false,
            mapping,
        }
    }

    pub fn read(&mut self, raw: &str) -> &mut Record {
        self.record.named.fill(Value::Missing);
        self.record.signals.clear();
        self.record.unread.clear();
        (self.record.flaw, self.record.skip, self.record.metric) = (None, None, None);
        self.record.edi = None;
        if raw.len() > MAX_RECORD_BYTES {
            self.record.spoil(format!("the record is {} bytes long; the limit is 64 KiB", raw.len()));
        } else if self.is_edi {
            edi::read(raw, &mut self.record);
        } else if self.cells.is_some() {
            self.read_row(raw);
        } else {
            self.read_object(raw, &mut 0, true);
        }
        self.mapping.tag_columns.iter().for_each(|columns| join_tag(&mut self.record, columns));
        self.assemble();
        edi::name_sender(&mut self.record);
        &mut self.record
    }

    pub(super) fn met_two_readings(&self) -> bool {
        self.met_two_readings && self.record.numbers.declared.is_none()
    }

    /// The columns that can settle the decimal mark. None if the feed declares it.
    pub fn number_columns(&self) -> NumberColumns {
        let mut columns = NumberColumns::default();
        if self.record.numbers.declared.is_some() {
            return columns;
        }
        if self.cells.is_none() {
            let numeric = self.mapping.sources.iter().filter(|source| self.mapping.is_numeric(source));
            columns.read.extend(numeric.map(|source| source.column.to_string()));
            return columns;
        }
        for route in &self.routes {
            if self.mapping.holds_numbers(route) {
                columns.read.push(route.key.to_string());
            } else if route.sources.is_empty() {
                columns.unread.push(route.key.to_string());
            }
        }
        columns
    }

    pub(super) fn counted_columns(&self) -> Vec<String> {
        let is_counted =
            |route: &&Route| route.sources.iter().any(|at| self.mapping.is_numeric(&self.mapping.sources[*at]));
        self.routes.iter().filter(is_counted).map(|route| route.key.to_string()).collect()
    }

    fn read_row(&mut self, raw: &str) {
        let Some(mut cells) = self.cells.take() else { return };
        if raw.contains('\0') {
            self.record.spoil("the row holds a NUL character");
        } else if has_stray_quote(raw, cells.delimiter) {
            self.record.spoil("the row opens a quote that is never closed; double a quote that is part of the text");
        }
        for (column, cell) in cells.of(raw).enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if column >= self.routes.len() {
                let columns = self.routes.len();
                self.record.spoil(format!(
                    "the row has more than the header's {columns} cells; quote text that holds the delimiter"
                ));
            } else if !(self.record.flaw.is_some() && cell.contains('\0')) {
                self.deliver(column, Value::of_cell(cell));
            }
        }
        self.cells = Some(cells);
    }

    fn read_object(&mut self, object: &str, position: &mut usize, is_top: bool) {
        let has_signals = self.mapping.shape.has_signals && is_top;
        let mut metric: Option<Metric> = None;
        let outcome = json::members(object, |key, json| match key {
            HOLD_KEY | SKIP_KEY if is_top && let Value::Text(cause) = self.value_of(key, json, 1) => {
                let cause = &cause[..cause.floor_char_boundary(2 * MAX_ID_BYTES)];
                self.record.skip = self.record.skip.take().or((key == SKIP_KEY).then(|| cause.into()));
                self.record.spoil(cause);
            }
            "signals" if has_signals && json.starts_with('{') => self.read_signals(json),
            "fields" | "tags" if has_signals && json.starts_with('{') => {
                let start = self.record.signals.len();
                self.read_object(json, position, false);
                let (metric, read) = (metric.get_or_insert_default(), start..self.record.signals.len());
                match key {
                    "tags" => metric.tags = read,
                    _ => metric.fields = Some(read),
                }
            }
            _ => {
                if self.routes.get(*position).is_none_or(|route| route.key != key) {
                    self.routes.truncate(*position);
                    self.routes.push(self.mapping.route(key));
                }
                let value = self.value_of(key, json, if is_top { 1 } else { 2 });
                if self.routes[*position].signal.is_none() || self.accepts_signal(key) {
                    self.deliver(*position, value);
                }
                *position += 1;
            }
        });
        if let Err(error) = outcome {
            self.record.spoil(format!("the record is not a valid JSON object: {}", quoted(&error.to_string())));
        }
        if let Some(metric) = metric {
            metric.name(&mut self.record);
            self.take_telegraf_stamp(object);
        }
    }

    /// Telegraf's `timestamp` is the reading's stamp, unless the metric carries one of its own.
    fn take_telegraf_stamp(&mut self, object: &str) {
        self.record.signals.retain(|(name, _)| name != "timestamp");
        let fields = self.mapping.shape.fields;
        let stamp = self.mapping.sources.iter().position(|source| fields[source.field] == "local_ts");
        if let Some(stamp) = stamp.filter(|at| self.values[*at] == Value::Missing) {
            let _ = json::members(object, |key, json| {
                if key == "timestamp" {
                    self.values[stamp] = self.value_of(key, json, 1);
                }
            });
        }
    }

    fn read_signals(&mut self, object: &str) {
        let outcome = json::members(object, |key, json| {
            let value = self.value_of(key, json, 2);
            if let Some(name) = self.mapping.signal_name(key).filter(|_| self.accepts_signal(key)) {
                self.record.signals.push((name, value));
            }
        });
        if outcome.is_err() {
            self.record.spoil("a name under signals holds a lone surrogate");
        }
    }

    fn accepts_signal(&mut self, name: &str) -> bool {
        let usable = name.len() <= MAX_ID_BYTES && !name.contains('\0');
        if !usable {
            self.record.spoil(format!("the name {} holds a NUL or is longer than {MAX_ID_BYTES} bytes", quoted(name)));
        }
        usable
    }

    fn value_of(&mut self, key: &str, json: &str, depth: usize) -> Value {
        let flaw = match json.as_bytes()[0] {
            b'n' => return Value::Missing,
            b'"' if !json.contains('\\') => return Value::Text(json[1..json.len() - 1].into()),
            b'"' => match serde_json::from_str::<Name>(json) {
                Ok(text) if !text.contains('\0') => return Value::Text(text),
                Ok(_) => "holds a NUL character",
                Err(_) => "holds a lone surrogate",
            },
            b'[' | b'{' if depth + json::depth(json) > MAX_DEPTH => "is nested more than 32 deep",
            b'[' | b'{' | b't' | b'f' => return Value::Json(json.into()),
            _ => return Value::Number(json.into()),
        };
        self.record.spoil(format!("{} {flaw}", quoted(key)));
        Value::Missing
    }

    fn deliver(&mut self, route: usize, value: Value) {
        let route = &self.routes[route];
        route.conditions.iter().for_each(|condition| self.mapping.codes.see(*condition, &value));
        if let Value::Text(text) | Value::Cell(text) = &value {
            self.met_two_readings |= has_two_readings(text) && self.mapping.holds_numbers(route);
        }
        if let ([source], None) = (route.sources.as_slice(), &route.signal)
            && matches!(self.values[*source], Value::Missing)
        {
            self.values[*source] = value;
            return;
        }
        for &source in &route.sources {
            if self.values[source] == Value::Missing {
                self.values[source] = value.clone();
            } else if self.values[source] != value {
                self.record.spoil(format!("{} is given twice", quoted(&route.key)));
            }
        }
        if let Some(text) = value.text().filter(|_| route.is_unread && !value.is_blank()) {
            self.record.note_unread(&route.key, text.trim());
        }
        if let Some(name) = &route.signal {
            self.record.signals.push((name.clone(), value));
        }
    }

    /// Joins the parts of each field, and applies the feed's codes and constants.
    fn assemble(&mut self) {
        let mut hole: Option<&Source> = None;
        for (source, part) in self.mapping.sources.iter().zip(&mut self.values) {
            let part = std::mem::take(part);
            if part.text().is_none_or(str::is_empty) {
                hole = Some(source);
            } else if let Some(hole) = hole.filter(|hole| hole.field == source.field) {
                // Closing the hole would read the hour as the day.
                let name = self.mapping.shape.fields[source.field];
                self.record.spoil(format!("{} is empty, so {name} cannot be put together", quoted(&hole.column)));
            }
            let field = &mut self.record.named[source.field];
            match (field.text(), part.text()) {
                (None, _) => *field = part,
                (Some(start), Some(end)) => {
                    // Spreadsheets and databases write a date as its midnight, and a time as one on their day 0.
                    let end =
                        ["1899-12-30 ", "1900-01-01 "].iter().find_map(|day| end.strip_prefix(day)).unwrap_or(end);
                    let start = start.strip_suffix(" 00:00:00").filter(|_| end.contains(':')).unwrap_or(start);
                    *field = Value::Text(compact_str::format_compact!("{start} {end}"));
                }
                (Some(_), None) => {}
            }
        }
        self.mapping.codes.translate(&mut self.record);
        for (field, constant) in &self.mapping.constants {
            if self.record.named[*field].text().is_none_or(str::is_empty) {
                self.record.named[*field] = constant.clone();
            }
        }
        self.mapping.codes.apply_conditions(&mut self.record);
    }
}
