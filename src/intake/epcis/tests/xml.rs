use super::*;

const SHIPPING: &str = r#"<ObjectEvent>
    <eventTime>2026-01-15T08:00:00+01:00</eventTime><eventTimeZoneOffset>+01:00</eventTimeZoneOffset>
    <baseExtension><eventID>urn:uuid:1</eventID></baseExtension>
    <epcList><epc> urn:epc:id:sgtin:9521234.000017.1 </epc><!-- one more --><epc><![CDATA[urn:epc:id:sgtin:9521234.000017.2]]></epc></epcList>
    <action>OBSERVE</action><bizStep>urn:epcglobal:cbv:bizstep:shipping</bizStep><v:bizStep>receiving</v:bizStep>
    <bizTransactionList><bizTransaction type="urn:epcglobal:cbv:btt:desadv">A&amp;B&#45;1</bizTransaction></bizTransactionList>
    <extension><quantityList><quantityElement>
        <epcClass>urn:epc:class:lgtin:9521234.000017.L</epcClass><quantity>0.50</quantity><uom>KGM</uom>
    </quantityElement></quantityList></extension>
</ObjectEvent>"#;

fn xml(events: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<e:EPCISDocument xmlns:e=\"urn:epcglobal:epcis:xsd:1\">\
         <EPCISBody><EventList>{events}</EventList></EPCISBody></e:EPCISDocument>"
    )
}

fn read_xml(text: &str) -> Vec<String> {
    let outcome = Repository::default().capture_text("dock", text, Binding::Xml, "event_type asn_id quantity event_id");
    outcome.unwrap_or_else(|refusal| vec![format!("refused: {refusal}")])
}

#[test]
fn every_version_of_the_xml_binding_is_read() {
    let expected = ["dispatch A&B-1 2 urn:uuid:1", "dispatch A&B-1 0.5 urn:uuid:1#KGM"];
    let flat = ["<extension>", "</extension>", "<baseExtension>", "</baseExtension>"];
    let second = flat.iter().fold(SHIPPING.to_owned(), |event, tag| event.replace(tag, ""));
    let prefixed = second.replace('<', "<n:").replace("<n:/", "</n:").replace("n:!", "!").replace("n:v:", "v:");
    let query =
        xml(SHIPPING).replace("EPCISDocument", "EPCISQueryDocument").replace("<EventList>", "<resultsBody><EventList>");
    let query = query.replace("</EventList>", "</EventList></resultsBody>");
    for text in [xml(SHIPPING), xml(&second), xml(&prefixed), xml(&format!("<extension>{second}</extension>")), query] {
        assert_eq!(read_xml(&text), expected, "{text}");
    }
    assert_eq!(read_xml(&xml(SHIPPING).replace("\n<e:", "<!DOCTYPE project><e:")), expected);
    let quantity = "<QuantityEvent><eventTime>2026-01-15T08:00:00Z</eventTime><eventTimeZoneOffset>+01:00</eventTimeZoneOffset>\
                    <epcClass>x</epcClass><quantity>7</quantity><bizStep>receiving</bizStep></QuantityEvent>";
    assert!(read_xml(&xml(quantity))[0].contains(" 7 epcis:"));
    assert_eq!(read(&xml(&format!("\n {SHIPPING} ")), Binding::Xml, None).unwrap().texts[0], SHIPPING);
}

#[test]
fn an_error_declaration_in_json_reaches_an_xml_event_that_has_no_id() {
    let shipping = xml(&SHIPPING.replace("<baseExtension><eventID>urn:uuid:1</eventID></baseExtension>", ""));
    let declaration = document(&[event(json!({
        "eventID": null, "errorDeclaration": {}, "bizTransactionList": [{"type": "desadv", "bizTransaction": "A&B-1"}],
        "quantityList": [{"epcClass": "urn:epc:class:lgtin:9521234.000017.L", "quantity": 0.5, "uom": "KGM"}],
    }))]);
    let mut repository = Repository::default();
    let booked = repository.capture_text("dock", &shipping, Binding::Xml, "quantity event_id").unwrap();
    let cancels = booked.iter().map(|report| format!("{report} cancel")).collect_vec();
    assert_eq!(booked.len(), 2);
    for _ in 0..2 {
        assert_eq!(repository.capture_text("dock", &declaration, Binding::Json, "quantity event_id").unwrap(), cancels);
    }
    // The corrective event stands, also when the declaration comes again.
    let corrective = declaration.replace(r#""errorDeclaration":{}"#, r#""readPoint":{"id":"dock 2"}"#);
    assert_eq!(repository.capture_text("dock", &corrective, Binding::Json, "quantity").unwrap(), ["2", "0.5"]);
    assert_eq!(repository.capture_text("dock", &declaration, Binding::Json, "quantity event_id").unwrap(), cancels);
    // If it comes first, the event may as well be the corrective one.
    let mut repository = Repository::default();
    repository.capture_text("dock", &declaration, Binding::Json, "quantity").unwrap();
    assert_eq!(repository.capture_text("dock", &shipping, Binding::Xml, "quantity").unwrap(), ["2 held", "0.5 held"]);
}

#[test]
fn no_entity_is_expanded_and_a_broken_document_is_named() {
    let whole = xml(SHIPPING);
    for (text, cause) in [
        (
            whole.replace("\n<e:", "<!DOCTYPE d [<!ENTITY x \"y\">]><e:"),
            "refused: the body is not an EPCIS XML document: line 1: a DOCTYPE",
        ),
        (whole.replace("&amp;", "&x;"), "error: the entity \"x\" is unknown"),
        (whole.replace("</e:EPCISDocument>", ""), "it was cut"),
        (whole[..400].into(), "refused"),
        (whole.replace("</action>", "</act>"), "refused"),
        (whole.replace("0.50", "0,5"), "error: quantity"),
        (xml(&format!("<ObjectEvent>{}{}</ObjectEvent>", "<a>".repeat(40), "</a>".repeat(40))), "nested at most 32"),
        ("<html/>".into(), "its root must be"),
    ] {
        assert!(read_xml(&text)[0].contains(cause), "{cause}: {:?}", read_xml(&text));
    }
    assert_eq!(declared_charset(b"<?xml version='1.0' encoding='ISO-8859-1'?><\xe9"), Some(encoding_rs::WINDOWS_1252));
}

#[test]
fn no_mutation_of_a_document_panics() {
    let packing =
        event(json!({"eventID": "p", "type": "AggregationEvent", "parentID": "urn:epc:id:sscc:9521234.0000000001"}));
    let void =
        event(json!({"eventID": "v", "bizStep": "void_shipping", "epcList": ["urn:epc:id:sscc:9521234.0000000001"]}));
    let seeds = [xml(SHIPPING), xml(&SHIPPING.repeat(2)), document(&[packing, void, event(json!({"eventID": null}))])];
    let pieces =
        ["<", ">", "/", "&", "&#0;", "\"", "é", "\u{feff}", "<a>", "</epc>", "<extension>", "<!--", "9", "1e190", "-"];
    for bytes in crate::intake::tests::mutations(&seeds, &pieces) {
        let (text, binding) =
            (String::from_utf8_lossy(&bytes), if bytes.starts_with(b"{") { Binding::Json } else { Binding::Xml });
        declared_charset(&bytes);
        if let Err(refusal) = Repository::default().capture_text("dock", &text, binding, "sku_id") {
            assert!(matches!(refusal, Refusal::Malformed(_)));
        }
    }
}
