use itertools::Itertools;

use super::*;
use crate::{
    intake::{Body, Record},
    model::INVENTORY,
};

const ISA: &str =
    "ISA*00*          *00*          *ZZ*ACME           *ZZ*BUYER          *260105*1200*U*00401*000000001*0*P*>";
const UNB: &str = "UNB+UNOC:3+ACME:14+BUYER:14+260105:1200+1";
const SHIP_NOTICE: &str = "BSN*00*S1*20260105*1200~HL*1**S~DTM*011*20260105*1030*ET~HL*2*1*I~LIN**BP*BOLT~SN1**10*EA";
const DESADV: &str = "BGM+351+S1+9'DTM+11:202601051030:203'CPS+1'LIN+1++BOLT:IN'QTY+12:10:PCE";

fn set(kind: &str, body: &str) -> String {
    format!("ST*{kind}*0001~{body}~SE*{}*0001~", body.split('~').count() + 2)
}

fn x12(kind: &str, body: &str) -> String {
    format!("{ISA}~GS*SH*ACME*BUYER*20260105*1200*1*X*004010~{}GE*1*1~IEA*1*000000001~", set(kind, body))
}

fn edifact(kind: &str, body: &str) -> String {
    let count = body.replace("??", "").replace("?'", "").split('\'').count() + 2;
    format!("{UNB}'UNH+1+{kind}:D:96A:UN'{body}'UNT+{count}+1'UNZ+1+1'")
}

/// These fields of each record, or its flaw; then what was skipped. A refusal stands alone.
fn read_fields(bytes: impl AsRef<[u8]>, fields: &str) -> Vec<String> {
    let show = |record: &Record, _: &str| match &record.flaw {
        Some(flaw) => format!("flaw: {}", flaw.detail),
        None => fields.split(' ').map(|field| record.value(field).unwrap().text().unwrap_or("-")).join(" "),
    };
    let body = Body::decode(bytes.as_ref(), "application/edi-x12", false).unwrap();
    match body.split(&INVENTORY, None, 1) {
        Ok(mut batch) => {
            let read: Vec<String> = batch.read(&INVENTORY, None, show);
            read.into_iter().chain(batch.skipped.iter().map(|skipped| format!("skipped: {}", skipped.cause))).collect()
        }
        Err(refusal) => vec![format!("refused: {refusal}")],
    }
}

#[track_caller]
fn assert_mention(got: &[String], expected: &[&str]) {
    let agree = got.len() == expected.len() && got.iter().zip(expected).all(|(got, part)| got.contains(part));
    assert!(agree, "{got:?} should mention {expected:?}");
}

fn wrapped(text: &str, width: usize) -> String {
    text.chars().chunks(width).into_iter().map(String::from_iter).join("\r\n")
}

#[test]
fn x12_is_read_however_it_is_laid_out() {
    let clean = x12("856", SHIP_NOTICE);
    let mut layouts = vec![
        clean.replace('~', "~\r\n"),
        clean.replace('~', "\n"),
        clean.replace('~', "\r\n"),
        clean.replace('~', "\r"),
        clean.replace('*', "|").replace('~', "\x1c").replace('>', "\x1f"),
        clean.replace('~', "…"),
        clean.replace(' ', ""),
        clean.replace("*P*>", "*P*"),
        clean.replace("SE*8", "SE*6"),
        format!("\u{feff}\n  {clean}     \0\0\x1a"),
        format!("From: mailbox 7\nSTART OF DATA\n{clean}"),
        clean[clean.find("GS*").unwrap()..].into(),
    ];
    layouts.extend((2..=110).map(|width| wrapped(&clean, width)));
    let fields = "source_node asn_id sku_id event_type event_ts timezone quantity uom event_id edi_document";
    for text in layouts.iter().chain([&clean]) {
        let expected = "ACME S1 BOLT dispatch 2026-01-05T10:30:00 America/New_York 10 EA 856/S1/1 856";
        assert_eq!(read_fields(text, fields), [expected], "{text:?}");
    }
}

#[test]
fn edifact_is_read_however_it_is_laid_out() {
    let clean = edifact("DESADV", &DESADV.replace("BOLT", "M8?+?:?'A??").replace(":10:", ":10,5:"));
    let own_marks = "UNA|*,\\ ~UNB*UNOA|2*ACME*BUYER~UNH*1*DESADV|D~BGM*351*S1~DTM*11|202601051030|203~\
                     LIN*1**M8+:'A?~QTY*12|10.5|PCE~UNT*6*1~UNZ*1*1~";
    let mut layouts = vec![
        format!("UNA:+,? '\r\n{}", clean.replace("'U", "'\r\nU")),
        own_marks.into(),
        own_marks.replace('~', "\n"),
        own_marks[9..].replace('*', "\x1d").replace('|', "\x1f").replace('~', "\x1c"),
    ];
    layouts.extend((2..=80).map(|width| wrapped(&format!("UNA:+.? '{clean}"), width)));
    for text in layouts.iter().chain([&clean]) {
        let read = read_fields(text, "source_node asn_id sku_id event_ts quantity uom edi_document");
        assert_eq!(read, ["ACME S1 M8+:'A? 2026-01-05T10:30:00 10.5 PCE DESADV"], "{text:?}");
    }
}

#[test]
fn each_interchange_has_its_own_sender_separators_and_charset() {
    let with_id = |level: &str, id: &[u8]| {
        let text = edifact("DESADV", DESADV).replace("UNOC", level);
        let (before, after) = text.split_once("BOLT").unwrap();
        [before.as_bytes(), id, after.as_bytes()].concat()
    };
    let other = x12("856", SHIP_NOTICE).replace("ACME ", "OTHER").replace('*', "|").replace('~', "\n");
    let file =
        [with_id("UNOC", b"\xd6L"), with_id("UNOE", b"\xb1\xde"), with_id("UNOC", "ÖL".as_bytes()), other.into()];
    assert_eq!(read_fields(file.concat(), "source_node sku_id"), ["ACME ÖL", "ACME Бо", "ACME ÖL", "OTHER BOLT"]);
    assert_mention(&read_fields(with_id("UNOY", b"\xd6L"), "sku_id"), &["refused: line 1 holds bytes"]);
}

#[test]
fn goods_are_counted_at_one_level() {
    let start = "BSN*00*S1*20260105*1200~HL*1**S~HL*2*1*O~PRF*P1";
    for (levels, expected) in [
        // Pick and pack, with one product in two cartons.
        (
            "HL*3*2*P~HL*4*3*I~LIN**UP*1~SN1**4*EA~HL*5*2*P~HL*6*5*I~LIN**UP*1~SN1**4*EA",
            "1 4 - 856/S1/1, 1 4 - 856/S1/2",
        ),
        // Standard cartons below their item.
        ("HL*3*2*I~LIN**UP*1~SN1**24*EA~HL*4*3*P~SN1**12*EA~HL*5*3*P~SN1**12*EA", "1 24 - 856/S1/1"),
        // A pack that states its cases above its items.
        ("HL*3*2*P~LIN**UK*9~SN1**2*CA~HL*4*3*I~LIN**UP*1~SN1**24*EA", "1 24 - 856/S1/1"),
        // The product above, and the quantities lot by lot below.
        (
            "HL*3*2*I~LIN**BP*1~HL*4*3*P~SN1**5*EA~REF*LT*A~HL*5*3*P~SN1**7*EA~REF*LT*B",
            "1 5 A 856/S1/1, 1 7 B 856/S1/1",
        ),
        ("LIN**BP*1*LT*A~SN1**5*EA~LIN**BP*2~SN1**7*EA", "1 5 A 856/S1/1, 2 7 - 856/S1/1"),
        ("HL*3*2*I~LIN**BP*1", "1 - - 856/S1/1"),
    ] {
        let read = read_fields(x12("856", &format!("{start}~{levels}~CTT*3")), "sku_id quantity lot event_id");
        assert_eq!(read.join(", "), expected);
    }
    for (lines, expected) in [
        ("LIN+1++1:EN'QTY+21:99'QTY+12:20'PCI+17'QTY+12:5'GIN+BX+A'PCI+17'QTY+12:15'GIN+BX+B", "1 20 -"),
        ("LIN+1++1:EN'PCI+17'QTY+12:5'GIN+BX+A'PCI+17'QTY+12:15'GIN+BX+A", "1 20 A"),
        ("LIN+1++KIT:EN'QTY+12:2'LIN+2++PART:EN+1:1'QTY+12:8'LIN+3'PIA+5+3:SA'PIA+1+L7:NB'QTY+12:1", "KIT 2 -, 3 1 L7"),
    ] {
        let read = read_fields(
            edifact("DESADV", &format!("BGM+351+S1'DTM+137:20260105:102'CPS+1'{lines}")),
            "sku_id quantity lot",
        );
        assert_eq!(read.join(", "), expected);
    }
}

#[test]
fn each_document_names_its_shipment_products_and_quantity() {
    let fields = "event_type asn_id sku_id edi_product_ids quantity lot event_ts";
    let receipt = "BRA*R1*20260107*00*1~REF*BM*B1~REF*SI*S1~DTM*050*20260106*0815";
    let recadv = "BGM+632+R1+9'DTM+137:20260107:102'DTM+50:20260106:102'RFF+ON:P1'RFF+AAK:S1'DTM+171:20260101:102";
    for (text, expected) in [
        (
            x12("856", "BSN*00*S1*20260105*1200~HL*1**I~LIN*1*PO*P1*BP*B*CH*US*UP*012*VP*V*LT*L~SN1**3*EA"),
            "dispatch S1 B 012|V 3 L 2026-01-05T12:00:00",
        ),
        (
            x12("945", "W06*F*O1*20260106*S1~G62*11*20260105*A*1030*CS~LX*1~W12*CP*10*8*2*CA*0071*VN*V*L~W03*8"),
            "dispatch S1 V 0071 8 L 2026-01-05T10:30:00-06:00",
        ),
        (
            x12("944", "W17*F*20260106*R1*O1*S1~W07*8*CA**VN*V~N9*LT*L~W13*2*CA*01~W14*8"),
            "receipt S1 V - 8 L 2026-01-06",
        ),
        (
            x12("861", &format!("{receipt}~RCD*1*95*EA*3*EA*2*EA*01~LIN**BP*B")),
            "receipt S1 B - 95 - 2026-01-06T08:15:00",
        ),
        (x12("861", &format!("{receipt}~LIN**BP*B~RCD*1***3*EA")), "receipt S1 B - 0 - 2026-01-06T08:15:00"),
        (x12("861", "BRA*S1*20260107*00~RCD******4*EA*07~LIN**BP*B"), "receipt S1 B - 4 - 2026-01-07"),
        (x12("861", "BRA*S1*20260107*00~RCD******4*EA*09~LIN**BP*B"), "receipt S1 B - - - 2026-01-07"),
        (
            edifact(
                "RECADV",
                &format!("{recadv}'LIN+1++G:EN'PIA+1+B:IN+9:PV'PIA+3+X:SA'QTY+12:100'QTY+48:98'QTY+194:95'QTY+124:3"),
            ),
            "receipt S1 G B 95 - 2026-01-06",
        ),
        (edifact("RECADV", &format!("{recadv}'LIN+1++G:EN'QTY+196:3'RFF+AAK:S2")), "receipt S2 G - 0 - 2026-01-06"),
    ] {
        assert_eq!(read_fields(&text, fields), [expected], "{text}");
    }
}

#[test]
fn an_invoice_line_has_its_amount() {
    let (big, bgm) =
        ("BIG*20260107*I1**P1~CUR*SE*CAD~REF*SI*S1", "DTM+137:20260107:102'RFF+DQ:S1'CUX+2:EUR:4'LIN+1++B:EN");
    for (text, expected) in [
        (x12("810", &format!("{big}~IT1*1*3*EA*.1**BP*B~TDS*30~SAC*C*D240***500")), "3 0.3 CAD"),
        (x12("810", &format!("{big}~IT1*1*250*EA*8*HP*BP*B~SAC*A*C310***150~SAC*N*C310***9")), "250 18.5 CAD"),
        (x12("810", &format!("{big}~IT1*1*10*EA*10**BP*B~SAC*A*C310****3*10")), "10 90 CAD"),
        (x12("810", "BIG*20260107*I1*****CR~REF*SI*S1~IT1*1*3*EA*2**BP*B"), "-3 -6 -"),
        (
            edifact(
                "INVOIC",
                &format!("BGM+380+I1'{bgm}'QTY+46:5'QTY+47:40'MOA+203:2160,5'PRI+AAB:60'UNS+S'MOA+203:9"),
            ),
            "40 2160.5 EUR",
        ),
        (edifact("INVOIC", &format!("BGM+380+I1'{bgm}'QTY+47:40'PRI+AAB:60'PRI+AAA:50:CA::100")), "40 20 EUR"),
        (edifact("INVOIC", &format!("BGM+380+I1'{bgm}'QTY+47:40'PRI+AAB:60'ALC+A'PCD+1:10")), "40 - -"),
        (edifact("INVOIC", &format!("BGM+381+I1'{bgm}'QTY+47:2'MOA+203:7")), "-2 -7 EUR"),
    ] {
        assert_eq!(
            read_fields(&text, "event_type asn_id quantity amount currency"),
            [format!("invoice S1 {expected}")]
        );
    }
}

#[test]
fn dates_become_iso_stamps() {
    for (sent, expected) in [
        ("170506*1030", "2017-05-06T10:30:00 -"),
        ("20260705**ET", "2026-07-05 -"),
        ("20260705*10304512*UT", "2026-07-05T10:30:45.12+00:00 -"),
        ("20260705*1030*CD", "2026-07-05T10:30:00-05:00 -"),
        ("20260705*1030*PT", "2026-07-05T10:30:00 America/Los_Angeles"),
        ("20260705*1030*LT", "2026-07-05T10:30:00 -"),
        ("20260705*1030*02", "2026-07-05T10:30:00+02:00 -"),
        ("20260705*1030*20", "2026-07-05T10:30:00-05:00 -"),
        ("20260705*1030*26", "2026-07-05T10:30:00-03:30 -"),
        ("**GM*DT*202607051030", "2026-07-05T10:30:00+00:00 -"),
        ("20260705*1030*XX", "flaw: \"XX\" is not an X12 time code"),
        ("20260705*930", "flaw: \"930\" is not a time"),
        ("***RD8*20260705-20260706", "is not one date and time"),
    ] {
        let text = x12("856", &SHIP_NOTICE.replace("20260105*1030*ET", sent));
        assert_mention(&read_fields(text, "event_ts timezone"), &[expected]);
    }
    for (sent, expected) in [
        ("1705061030:201", "2017-05-06T10:30:00;"),
        ("170506103045:202", "2017-05-06T10:30:45;"),
        ("170506:101", "2017-05-06;"),
        ("060517:2", "2017-05-06;"),
        ("20170506103045:204", "2017-05-06T10:30:45;"),
        ("201705061030?+02:303", "2017-05-06T10:30:00+02:00;"),
        ("201705061030+02:303", "2017-05-06T10:30:00+02:00;"),
        ("201705061030-05:303", "2017-05-06T10:30:00-05:00;"),
        ("201705061030?+0530:205", "2017-05-06T10:30:00+05:30;"),
        ("201705061030UTC:303", "2017-05-06T10:30:00 UTC;"),
        ("20170506:203", "2017-05-06;"),
        ("1705061030:203", "is not one date and time in the format \"203\""),
        ("2017050620170507:718", "is not one date and time"),
    ] {
        let text = edifact("DESADV", &DESADV.replace("202601051030:203", sent));
        assert_mention(&[read_fields(text, "event_ts").concat() + ";"], &[expected]);
    }
}

#[test]
fn a_cut_document_is_refused_and_no_other() {
    let two_lines = format!("{SHIP_NOTICE}~HL*3*1*I~LIN**BP*NUT~SN1**500*EA");
    let (whole, next) = (set("856", &two_lines), set("856", &SHIP_NOTICE.replace("S1", "S2")));
    let file = |first: &str| read_fields(format!("{ISA}~{first}{next}IEA*1*1~"), "asn_id source_node");
    assert_mention(
        &file(&whole.replace("~HL*3*1*I~LIN**BP*NUT~SN1**500*EA", "")),
        &["counts 11 segments and the document has 8", "S2"],
    );
    assert_mention(&file(&whole[..whole.find("SN1**5").unwrap()]), &["without its trailer", "S2"]);
    assert_mention(&file(&whole[whole.find("HL*3").unwrap()..]), &["the start of their document is missing", "S2"]);
    assert_mention(&file(&set("997", "AK1*SH*1")), &["S2", "skipped: documents of the type \"997\" are not read"]);
    let other = x12("856", SHIP_NOTICE).replace("ACME ", "OTHER");
    let joined = format!("{ISA}~{}{other}", &whole[..whole.find("00*EA").unwrap()]);
    assert_mention(&read_fields(joined, "source_node"), &["without its trailer", "without its trailer", "OTHER"]);
    assert_mention(&read_fields(format!("{ISA}~{next}"), "asn_id"), &["S2", "no IEA or UNZ follows"]);
    assert_mention(&read_fields(format!("{ISA}~"), "asn_id"), &["refused: the file has an envelope and no document"]);
    assert_mention(&read_fields("sku_id,asn_id", "asn_id"), &["refused: the file has no whole ISA"]);
    assert_mention(
        &read_fields(x12("856", &SHIP_NOTICE.replace("BSN*00", "BSN*02")), "asn_id"),
        &["purpose code \"02\""],
    );
}

#[test]
fn parts_of_a_file_give_what_the_whole_gives() {
    let sets = (0..9).map(|n| set("856", &SHIP_NOTICE.replace("S1", &format!("S{n}")))).join("");
    let file = format!("{ISA}~{sets}IEA*1*1~UNA:+.? '{}", edifact("DESADV", DESADV).repeat(3));
    let placed = |text: &str, first| {
        let batch = split(text, &INVENTORY, first).unwrap();
        assert_eq!(batch.skipped, []);
        batch.lines.into_iter().zip(batch.records).collect_vec()
    };
    for max_bytes in [1, 300, 700, 1 << 20] {
        let parts = cut(&file, max_bytes, 20).flat_map(|part| placed(&part.text, part.first_segment));
        assert_eq!(parts.collect_vec(), placed(&file, 1), "{max_bytes}");
    }
}

/// Each version is a purpose code, a time of issue and a quantity. Gives what each file does.
fn play(files: &[&str]) -> Vec<String> {
    let mut history = Vec::new();
    let outcomes = files.iter().map(|file| {
        let sets = file.split(',').map(|version| {
            let (purpose, time, quantity) = version.split_whitespace().collect_tuple().unwrap();
            set("856", &format!("BSN*{purpose}*S1*20260105*{time}00~HL*1**I~LIN**BP*BOLT~SN1**{quantity}*EA"))
        });
        let versions = split(&format!("{ISA}~{}IEA~", sets.format("")), &INVENTORY, 1).unwrap().edi_versions;
        let plan = Plan::new(&versions, history.clone());
        history.extend(plan.sightings);
        let withdrawals = plan.withdrawals.iter().map(|withdrawal| format!("withdraws but {}", withdrawal.kept.len()));
        plan.outdated.iter().map(|(record, _)| format!("skips {record}")).chain(withdrawals).join(", ")
    });
    outcomes.collect()
}

#[test]
fn the_latest_version_holds_in_any_order() {
    let (replaces, cancels) = ("withdraws but 1", "withdraws but 0");
    assert_eq!(play(&["00 10 1", "00 10 1", "05 11 2", "05 11 2", "00 10 1"]), ["", "", replaces, "", "skips 0"]);
    assert_eq!(play(&["05 12 3", "05 11 2", "00 10 1", "05 13 2"]), [replaces, "skips 0", "skips 0", replaces]);
    assert_eq!(play(&["05 10 2", "05 10 3", "05 10 2"]), [replaces, replaces, "skips 0"]);
    assert_eq!(play(&["01 10 1", "00 10 1"]), [cancels, "skips 0"]);
    assert_eq!(play(&["00 10 1", "01 10 1", "07 10 1", "00 10 2", "01 10 1"]), ["", cancels, "skips 0", "", ""]);
    assert_eq!(play(&["00 10 1, 05 11 2"; 2]), ["skips 0, withdraws but 1", "skips 0"]);
    assert_eq!(play(&["00 10 1, 01 11 1, 00 12 1"]), ["skips 0, withdraws but 0"]);
    assert_eq!(play(&["04 11 2", "00 10 1"]), ["", ""]);
    assert_eq!(play(&["00 10 1", "05 12 2", "01 11 1", "01 10 1"]), ["", replaces, "", cancels]);
}

#[test]
fn a_new_number_withdraws_the_document_that_it_names() {
    for (kind, start, withdrawn) in [
        ("INVOIC", "BGM+384+N+9'RFF+IV:OLD", "N OLD"),
        ("INVOIC", "BGM+380+N+1'RFF+IV:OTHER'RFF+ACW:OLD", "N OLD"),
        ("INVOIC", "BGM+381+N+5'RFF+IV:OLD", "N"),
        ("INVOIC", "BGM+380+N+9'RFF+IV:OLD", ""),
        ("DESADV", "BGM+351+N+5'RFF+AAK:OLD", "N OLD"),
        ("RECADV", "BGM+632+N+5'RFF+AAK:SHIPMENT", "N"),
    ] {
        let versions = split(&edifact(kind, start), &INVENTORY, 1).unwrap().edi_versions;
        let plan = Plan::new(&versions, Vec::new());
        assert_eq!(plan.withdrawals.iter().map(|it| &it.number).join(" "), withdrawn, "{start}");
    }
}

#[test]
fn a_corrected_x12_invoice_is_a_replacement() {
    assert_eq!(read_fields(x12("810", "BIG*20260107*I1*****CO~IT1*1*3*EA*2**BP*B"), "action"), ["correct"]);
}

#[test]
fn a_deleted_line_has_no_quantity_and_one_with_two_waits() {
    let read = |from, to| read_fields(edifact("DESADV", &DESADV.replace(from, to)), "quantity");
    assert_eq!(read("LIN+1++", "LIN+1+2+"), ["0"]);
    assert_mention(&read("10:PCE", "10:PCE'QTY+12:4:PCE"), &["several quantities of one kind"]);
}

/// `FUZZ_ROUNDS` makes it run longer.
#[test]
fn no_mutation_of_a_file_panics() {
    let seeds = [
        x12("856", &format!("{SHIP_NOTICE}~HL*3*2*P~REF*LT*A~LIN**UP*1~LIN**UP*2").replace("BSN*00", "BSN*05")),
        x12("810", "BIG*20260107*I1*****CR*01~CUR*SE*USD~IT1*1*3*EA*2*PD*BP*B~SAC*A*C310***150~TDS*1"),
        x12("861", "BRA*R1*20260107*00*1~DTM*050**0815*27*DT*202601050815~RCD*1*95*EA*3*EA*2*EA*01~LIN**BP*B"),
        x12("945", "W06*F*O1*20260106*S1~G62*11*20260105*A*1030*CS~LX*1~W12*CP*10*8*2*CA*0071*VN*V*L"),
        format!(
            "UNA:+.? '{}",
            edifact("DESADV", &format!("{DESADV}'LIN+2++P:EN+1:1'PCI'QTY+12:1'QTY+12:2'GIN+BX+A:B"))
        ),
        edifact(
            "INVOIC",
            "BGM+381+I1+5'RFF+ACW:I0'DTM+3:201705061030?+02:303'LIN+1++B'QTY+47:4'PRI+AAA:5:CA::3'MOA+66:1",
        ),
    ];
    let pieces =
        ["~", "*", "'", "+", ":", "?", "\n", "é", "…", "\0", "0", "99999999999", "1e190", "ISA*00*", "UNA", "UNB+UNOY"];
    for bytes in crate::intake::tests::mutations(&seeds, &pieces) {
        read_fields(&bytes, "sku_id");
        let text = String::from_utf8_lossy(&bytes);
        let versions = split(&text, &INVENTORY, 1).map(|batch| batch.edi_versions).unwrap_or_default();
        assert!(Plan::new(&versions, Vec::new()).sightings.len() <= 2 * versions.len());
        assert!(cut(&text, 100, 20).all(|part| !part.text.is_empty()));
    }
}

#[test]
fn an_actual_time_in_a_segment_of_its_own_completes_the_date() {
    for (dates, expected) in [
        ("G62*11*20260105~G62***A*2330*PT", "2026-01-05T23:30:00 America/Los_Angeles"),
        ("G62*11*20260105*A*0900~G62***A*2330*PT", "2026-01-05T09:00:00 -"),
        // The time at which it was asked for.
        ("G62*11*20260105~G62***Y*2330*PT", "2026-01-05 -"),
    ] {
        let advice = x12("945", &format!("W06*F*O1*20260106*S1~{dates}~LX*1~W12*CC*5*5*0*EA**VN*BOLT"));
        assert_eq!(read_fields(advice, "event_ts timezone"), [expected], "{dates}");
    }
}
