use super::*;

fn sap() -> Feed {
    feed(
        "columns = { sku_id = 'MATNR', event_type = 'BWART', quantity = 'MENGE', amount = 'DMBTR' }
         constants = { asn_id = 'A1', source_node = 'erp', event_ts = '2026-01-15' }
         values = { event_type = { 101 = 'receipt', 102 = 'receipt', z1 = 'count', Z1 = 'scrap' } }
         negate_when = { BWART = ['102', 'z1'] }
         skip_when = { BWART = [321], Status = ['void', ''] }",
    )
}

fn read(rows: &str) -> Vec<String> {
    let read = read_as(&INVENTORY, Some(&sap()), "text/csv", format!("MATNR;BWART;MENGE;DMBTR;Status\n{rows}"));
    read.iter().map(|record| record.replace("7|A1|", "").replace("|erp|2026-01-15", "")).collect()
}

#[test]
fn codes_translate_negate_and_skip() {
    for (row, expected) in [
        ("7;101;20;5,5;ok", "receipt|20|5,5"),
        ("7; 0101 ;20;;ok", "receipt|20"),
        ("7;102;20;5,5;ok", "receipt|-20|-5,5"),
        ("7;0102;20-;(5);ok", "receipt|20|5"),
        ("7;102;+20;NA;ok", "receipt|-20|NA"),
        ("7;102;--20;;ok", "receipt|---20"),
        ("7;z1;20;;ok", "count|-20"),
        ("7;Z1;20;;ok", "scrap|20"),
        ("7;321;20;;ok", "skipped: the feed skips rows whose BWART is \"321\""),
        ("7;101;20;;VOID", "skipped: the feed skips rows whose Status is \"VOID\""),
        ("7;101;20;;", "skipped: the feed skips rows whose Status is \"\""),
    ] {
        assert_eq!(read(&format!("{row}\n7;101;1;;ok")), [expected, "receipt|1"], "{row}");
    }
    assert_mention(&read("7;321;20;;ok;more"), &["flaw: the row has more"]);
}

#[test]
fn a_code_that_is_not_listed_is_named() {
    let mut reader = Reader::new(&INVENTORY, &Layout::default(), Some(&sap()));
    let record = reader.read(r#"{"MATNR": "7", "BWART": 561, "MENGE": 1, "Status": "ok"}"#);
    assert_eq!(record.unlisted_codes().collect_vec(), [("event_type", "561")]);
    let [_, _, event_type] = record.fields();
    assert_eq!(
        event_type.text().unwrap_err().detail,
        "event_type has the code \"561\", which the feed's values do not list"
    );
}

#[test]
fn a_file_without_a_tested_column_is_refused() {
    let read = read_as(&INVENTORY, Some(&sap()), "text/csv", "MATNR;BWART;MENGE;DMBTR\n7;101;1;1");
    assert_mention(&read, &["refused: the header has no column for Status"]);
}

#[test]
fn skipped_rows_keep_their_text_and_place() {
    let text = "MATNR;BWART;MENGE;DMBTR;Status\n7;101;1;;ok\n7;321;2,250;;ok\n\n7;101;3,5;;ok\n7;101;6;;void";
    let body = Body::decode(text.as_bytes(), "text/csv", false).unwrap();
    let mut batch = body.split(&INVENTORY, Some(&sap()), 1).unwrap();
    batch.read::<_, Vec<()>>(&INVENTORY, Some(&sap()), |_, _| ());
    assert_eq!((batch.records.len(), &batch.lines[..]), (2, &[2, 5][..]));
    let skipped = batch.skipped.iter().map(|it| (it.index, it.line, it.raw.as_str())).collect_vec();
    assert_eq!(skipped, [(1, Some(3), "7;321;2,250;;ok"), (3, Some(6), "7;101;6;;void")]);
    assert_eq!(Skipped::places_of_records(&batch.skipped, 2), [0, 2]);
}
