//! Reads the rows of a catalog upload, from JSON or from a table.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::{Field, MarkEvidence, Numbers, Refusal, same_column};
use crate::{
    model::{Name, Quantity, quoted},
    policy::catalog::{Edit, Row},
};

pub const MAX_ROWS: usize = 200_000;
const MAX_TITLE_LINES: usize = 100;

#[derive(Default)]
pub struct Upload {
    pub edits: Vec<Edit>,
    /// The columns of a table that mean nothing to the catalog.
    pub ignored_columns: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Error {
    Whole(Refusal),
    /// Names the row and the cause.
    Row(String),
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"products": [{"sku_id": "BOLT", "uom": "EA", "units": {"CS": 12}, "aliases": {"memphis": ["M-77"]}}]}))]
pub struct ProductUpload<'t> {
    #[serde(borrow)]
    #[schema(value_type = Vec<ProductChange>, max_items = 200_000)]
    products: Vec<&'t RawValue>,
}

type Units = BTreeMap<String, Box<RawValue>>;
type Aliases = BTreeMap<String, Value>;

/// A field that is left out stays as it is. One that is given is replaced whole.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ProductChange {
    #[schema(value_type = String)]
    sku_id: Value,
    /// The base unit.
    uom: Option<String>,
    /// How many base units one of each other unit holds, as a number or as text.
    #[schema(value_type = Option<BTreeMap<String, Value>>)]
    units: Option<Units>,
    /// Each node's own ids for it.
    #[schema(value_type = Option<BTreeMap<String, Vec<String>>>)]
    aliases: Option<Aliases>,
    /// Takes the product out of the catalog.
    #[serde(default)]
    remove: bool,
}

fn too_many_rows() -> Error {
    Error::Whole(Refusal::TooLarge("an upload holds at most 200,000 rows; send the catalog in parts".into()))
}

pub fn from_json(text: &str) -> Result<Upload, Error> {
    let read = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::from_str(text).map(|upload: ProductUpload| upload.products),
    };
    let rows: Vec<&RawValue> = read.map_err(|error| match error.is_data() {
        true => Error::Row(error.to_string()),
        false => Error::Whole(Refusal::Malformed(format!("the body is not JSON: {error}"))),
    })?;
    if rows.len() > MAX_ROWS {
        return Err(too_many_rows());
    }
    let edits = (0..).map(Row::Item).zip(rows).map(|(row, json)| {
        let change: ProductChange = serde_path_to_error::deserialize(json).map_err(|it| format!("{row}: {it}"))?;
        let sku_id = id_in(&change.sku_id).map_err(|cause| format!("{row}.sku_id: {cause}"))?;
        let uom = change.uom.map(|uom| uom.trim().into());
        let mut edit = Edit { row, sku_id, uom, removes: change.remove, ..Edit::default() };
        set_lists(&mut edit, change.units, change.aliases).map_err(|cause| edit.refusal(cause))?;
        Ok(edit)
    });
    Ok(Upload { edits: edits.try_collect().map_err(Error::Row)?, ..Upload::default() })
}

fn id_in(value: &Value) -> Result<Name, String> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Number(number) if number.is_u64() => Ok(number.to_string().into()),
        other => Err(format!("{} is no id; write it as text", quoted(&other.to_string()))),
    }
}

fn set_lists(edit: &mut Edit, units: Option<Units>, aliases: Option<Aliases>) -> Result<(), String> {
    edit.replaces_units |= units.is_some();
    edit.replaces_aliases |= aliases.is_some();
    for (unit, json) in units.into_iter().flatten() {
        let factor = Quantity::parse(json.get().trim_matches('"'));
        edit.units.push((unit.trim().into(), factor.ok_or_else(|| no_number(&unit, json.get().trim_matches('"')))?));
    }
    for (node, listed) in aliases.into_iter().flatten() {
        for alias in listed.as_array().map_or(std::slice::from_ref(&listed), Vec::as_slice) {
            edit.aliases.push((node.trim().into(), id_in(alias)?));
        }
    }
    Ok(())
}

fn no_number(unit: &str, text: &str) -> String {
    format!("the factor of {} is {}, which is no number of at most 28 digits", quoted(unit), quoted(text))
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Column {
    SkuId,
    Uom,
    Unit,
    Factor,
    Node,
    Alias,
    Remove,
    /// JSON, as the catalog's own CSV has them.
    Units,
    Aliases,
    FactorOf(Name),
    AliasAt(Name),
}

impl Column {
    fn named(name: &str) -> Option<Self> {
        use Column::*;
        let (kind, of) = name.split_once(['.', ':']).map_or((name, ""), |(kind, of)| (kind, of.trim()));
        let is = |wanted| same_column(kind, wanted);
        if !of.is_empty() {
            let factor = (is("units") || is("unit")).then(|| FactorOf(of.into()));
            return factor.or_else(|| (is("aliases") || is("alias")).then(|| AliasAt(of.into())));
        }
        let names = ["sku_id", "uom", "unit", "factor", "node", "alias", "remove", "units", "aliases"];
        let columns = [SkuId, Uom, Unit, Factor, Node, Alias, Remove, Units, Aliases];
        names.into_iter().zip(columns).find(|(name, _)| is(name)).map(|(_, column)| column)
    }
}

/// A table's rows, each with the line on which it starts.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u32, csv::StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut line, mut counted) = (1, 0);
    builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok).map(move |record| {
        // The reader's position is the end of the row before, whatever line ends follow it.
        let after = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[after..].trim_start_matches(['\r', '\n']).len();
        line += super::line_ends(&text[counted..start]) as u32;
        counted = start;
        (line, record)
    })
}

pub fn from_csv(text: &str) -> Result<Upload, Error> {
    let malformed = |cause: String| Error::Whole(Refusal::Malformed(cause));
    let headers = [b',', b';', b'\t', b'|'].into_iter().filter_map(|delimiter| {
        let is_header = |(_, row): &(u32, csv::StringRecord)| row.iter().any(|name| same_column(name, "sku_id"));
        Some((delimiter, rows(text, delimiter).take(MAX_TITLE_LINES + 1).find(is_header)?))
    });
    let (delimiter, (header_line, header)) = headers.min_by_key(|(_, (line, _))| *line).ok_or_else(|| {
        malformed("there is no header row; one must name sku_id, and may name uom, units.UNIT and aliases.NODE".into())
    })?;
    let columns = header.iter().map(Column::named).collect_vec();
    if let Some((name, _)) = header.iter().zip(&columns).filter(|it| it.1.is_some()).duplicates_by(|it| it.1).next() {
        return Err(malformed(format!("the header has two columns for {}; remove or rename one", quoted(name))));
    }
    let is_data = |(line, row): &(u32, csv::StringRecord)| {
        *line > header_line && *row != header && row.iter().any(|cell| !cell.is_empty())
    };
    let mut numbers = Numbers { point_is_usual: delimiter == b',', ..Numbers::default() };
    for (count, (_, row)) in rows(text, delimiter).filter(is_data).enumerate() {
        if count == MAX_ROWS {
            return Err(too_many_rows());
        }
        let factors = row.iter().zip(&columns).filter(|it| matches!(it.1, Some(Column::Factor | Column::FactorOf(_))));
        numbers.evidence = factors.map(|(cell, _)| MarkEvidence::of(cell)).fold(numbers.evidence, MarkEvidence::and);
    }
    let edits = rows(text, delimiter).filter(is_data).map(|(line, row)| {
        let mut edit = Edit { row: Row::Line(line), ..Edit::default() };
        read_row(&mut edit, &row, &columns, &numbers).map_err(|cause| Error::Row(edit.refusal(cause)))?;
        Ok(edit)
    });
    let ignored = header.iter().zip(&columns).filter(|(name, column)| column.is_none() && !name.is_empty());
    Ok(Upload { edits: edits.try_collect()?, ignored_columns: ignored.map(|(name, _)| name.into()).collect() })
}

fn read_row(
    edit: &mut Edit,
    row: &csv::StringRecord,
    columns: &[Option<Column>],
    numbers: &Numbers,
) -> Result<(), String> {
    let cells = row.iter().zip(columns).filter(|(cell, _)| !cell.is_empty());
    let cells: SmallVec<[_; 8]> =
        cells.filter_map(|(cell, column)| Some((column.as_ref()?, unguarded(cell)))).collect();
    let cell = |wanted: Column| cells.iter().find(|(column, _)| **column == wanted).map(|(_, cell)| *cell);
    edit.sku_id = cell(Column::SkuId).map_or(Ok(Name::default()), id_cell)?;
    edit.uom = cell(Column::Uom).map(Name::from);
    if row.len() == 1 && columns.len() > 1 {
        return Err("the row has one cell where the header has several; if it is no product, remove it".into());
    }
    if row.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        return Err("the row has more cells than the header; a cell that holds the separator needs quotes".into());
    }
    if row
        .iter()
        .any(|cell| cell.lines().skip(1).any(|line| line.matches([',', ';', '\t']).count() + 1 >= columns.len()))
    {
        return Err("a cell takes in the rows after it, so a quote is probably not closed".into());
    }
    let factor = |unit: &str, text: &str| {
        let ambiguous = |_| format!("the factor {} can be read two ways; write it without grouping", quoted(text));
        let spelled = numbers.read(text).map_err(ambiguous)?;
        let factor = spelled.and_then(|it| Quantity::parse(&it)).ok_or_else(|| no_number(unit, text))?;
        Ok::<_, String>((Name::from(unit), factor))
    };
    let not_json =
        |name: &str| format!("the {name} cell is not a JSON object; or use columns such as units.CS and aliases.NODE");
    for &(column, text) in &cells {
        match column {
            Column::SkuId | Column::Uom => {}
            Column::Unit => _ = cell(Column::Factor).ok_or("it has a unit but no factor")?,
            Column::Factor => edit.units.push(factor(cell(Column::Unit).ok_or("it has a factor but no unit")?, text)?),
            Column::FactorOf(unit) => edit.units.push(factor(unit, text)?),
            Column::Node => {}
            Column::Alias => {
                edit.aliases.push((cell(Column::Node).ok_or("it has an alias but no node")?.into(), id_cell(text)?));
            }
            Column::AliasAt(node) => {
                for alias in text.split('|').map(str::trim).filter(|alias| !alias.is_empty()) {
                    edit.aliases.push((node.clone(), id_cell(alias)?));
                }
            }
            Column::Units => set_lists(edit, serde_json::from_str(text).map_err(|_| not_json("units"))?, None)?,
            Column::Aliases => set_lists(edit, None, serde_json::from_str(text).map_err(|_| not_json("aliases"))?)?,
            Column::Remove => {
                let neither = || format!("remove is {}, and must be true or false", quoted(text));
                edit.removes = text.to_lowercase().parse().map_err(|_| neither())?;
            }
        }
    }
    Ok(())
}

/// Takes off the apostrophe with which a CSV answer keeps a spreadsheet from running a cell as a formula.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}

/// Refuses what a report's cell would be refused for, such as an id that a spreadsheet has rounded.
fn id_cell(text: &str) -> Result<Name, String> {
    let value = super::Value::Cell(text.into());
    Field { name: "the id", value: &value }.id().map(Name::from).map_err(|failure| failure.detail)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{Catalog, Product};

    /// What the upload makes of a catalog that has BOLT.
    fn outcome(text: &str) -> Result<Value, String> {
        let bolt = json!({"sku_id": "BOLT", "uom": "EA", "units": {"CS": "12"}, "aliases": {"memphis": ["M-77"]}});
        let catalog = Catalog::default().with([serde_json::from_value::<Product>(bolt).unwrap()]).unwrap();
        let read = if text.starts_with(['{', '[']) { from_json(text) } else { from_csv(text) };
        let mut products = Vec::new();
        catalog.edit(&read.map_err(|error| format!("{error:?}"))?.edits, |it| products.push(it.after))?;
        Ok(json!(products))
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let nut = json!([{"sku_id": "0417", "uom": "KG", "units": {"BAG": "2.5", "PAL": "1250"}, "aliases": {"erp": ["N 1", "N2"]}}]);
        for text in [
            "sku_id,uom,units.BAG,units.PAL,aliases.erp\n0417,KG,2.5,1250,N 1|N2",
            "Products\r\n\r\nSKU_ID;UOM;Name;units.BAG;units.PAL;aliases.erp;\r\n0417 ;KG;\"Nut;\r\nsmall\";2,5;1.250;N2 | N 1;\r\n;;;;\r\n",
            "sku_id\tuom\tunit\tfactor\tnode\talias\r0417\tKG\tBAG\t2.5\terp\tN2\r0417\t\tPAL\t1,250\terp\tN 1\r",
            "sku_id,uom,units,aliases\n0417,KG,\"{\"\"BAG\"\":\"\"2.5\"\",\"\"PAL\"\":1250}\",\"{\"\"erp\"\":[\"\"N 1\"\",\"\"N2\"\"]}\"",
            r#"[{"sku_id": "0417", "uom": "KG", "units": {"BAG": 2.50, "PAL": "1250"}, "aliases": {"erp": ["N2", "N 1"]}}]"#,
        ] {
            assert_eq!(outcome(text), Ok(nut.clone()), "{text}");
        }
    }

    #[test]
    fn what_a_row_leaves_out_stays() {
        for (text, units, aliases) in [
            (r#"[{"sku_id": "BOLT", "units": {"BX": 6}}]"#, json!({"BX": "6"}), json!({"memphis": ["M-77"]})),
            (r#"[{"sku_id": "BOLT", "aliases": {}}]"#, json!({"CS": "12"}), json!({})),
            (
                "sku_id,units.case,aliases.memphis\nBOLT,24,M-1",
                json!({"case": "24"}),
                json!({"memphis": ["M-1", "M-77"]}),
            ),
            ("sku_id,aliases.memphis\nBOLT,\nNUT,M-77", json!({"CS": "12"}), json!({})),
        ] {
            let bolt = json!({"sku_id": "BOLT", "uom": "EA", "units": units, "aliases": aliases});
            assert_eq!(outcome(text).unwrap()[0], bolt, "{text}");
        }
    }

    #[test]
    fn a_refusal_names_the_row_and_the_cause() {
        for (text, row, cause) in [
            ("sku_id,uom,unit,factor\r\nNUT,EA,BX,5\r\n\r\nNUT,EA,CS,0", "line 4", "must be above 0"),
            ("sku_id,uom,unit,factor\nNUT,EA,BX,5\nNUT,EA,BX,6", "line 3", "as 5 and as 6"),
            ("sku_id,uom\nNUT,EA\nNUT,KG", "line 3", "in line 2"),
            ("sku_id,aliases.erp\nA,X\nB,X", "line 3", "too, in line 2"),
            ("sku_id,aliases.memphis\nNUT,M-77", "line 2", "also list that product"),
            ("sku_id;uom;units.PAL\nNUT;EA;1.250", "line 2", "two ways"),
            ("sku_id,uom,units.BAG\nNUT,KG,2,5", "line 2", "more cells"),
            ("sku_id,name,uom\nNUT,\"small,EA\nPIN,long,EA", "line 2", "not closed"),
            ("sku_id,uom\n4.00638E+12,EA", "line 2", "lost digits"),
            ("sku_id,uom\nNUT,EA\n1 row exported", "line 3", "one cell"),
            ("sku_id,uom\n,EA", "line 2", "sku_id is empty"),
            ("sku_id,uom\nBOLT,KG", "line 2", "given anew"),
            ("item,uom\nBOLT,KG", "no header", "sku_id"),
            (r#"{"products": [{"sku_id": "A"}, {"sku_id": "B", "unit": 1}]}"#, "products[1]", "unknown field"),
            (r#"{"products": [{"sku_id": "A", "uom": "EA", "units": {"CS": "a dozen"}}]}"#, "products[0]", "no number"),
        ] {
            let refusal = outcome(text).unwrap_err();
            assert!(refusal.contains(row) && refusal.contains(cause), "{text}: {refusal}");
        }
    }
}
