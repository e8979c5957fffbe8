//! CSV as people save it, MongoDB's dumps, and compressed files.

use std::io::Write;

use crate::stores::{From, Into, documents};
use crate::world::{World, assert_orders_arrived, lines, orders};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_usual_way_of_saving_a_sheet_gives_the_same_rows() {
    let clean = "code,unit price,sold on,note\n00420,1.5,2024-01-31,\"a, b\"\n12345,1200,2024-02-01,\n";
    let utf16: Vec<u8> = format!("\u{feff}{}", clean.replace(',', "\t").replace("a\t b", "a, b"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let forms = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("Sales,,,\nExported 2024,,,\n,,,\n{}", clean.replace('\n', "\n\n,,,\n")),
        clean.replace('\n', ",,\n"),
        "sep=;\nCode;Unit Price;Sold On;Note\n00420;1,5;31.01.2024;a, b\n12345;1.200;01.02.2024\n".into(),
        "CODE|UNIT_PRICE|SOLD_ON|NOTE\n00420|1.50|1/31/2024|a, b\nCODE|UNIT_PRICE|SOLD_ON|NOTE\n12345|1,200.00|2/1/2024|".into(),
    ];
    for bytes in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        let world = World::local();
        world.write("source/t.CSV", &bytes);
        world.copy(&[]).copied(2, 0);
        let rows =
            world.sql("SELECT code, unit_price, sold_on, note, (SELECT count(*) FROM pragma_table_info('t')) FROM t");
        assert_eq!(
            rows,
            ["00420|1.5|2024-01-31|a, b|5", "12345|1200.0|2024-02-01|NULL|5"],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn what_is_ambiguous_stays_text_and_is_named() {
    let world = World::local();
    world.write("source/t.csv", "day,n\n01/02/2024,\"1,234\"\n");
    world.write("source/u.csv", "1,2024-01-01\n2,2024-01-02\n");
    world.write("source/v.csv", "price\n1,5\n2\n3,5\n");
    let ran = world
        .copy(&[])
        .copied(3, 2)
        .says("more cells than the header's 1")
        .says("day stays text, because `01/02/2024` can be read in two ways");
    ran.says("n stays text").says("u: the first row is taken for the header, though it looks like data");
    assert_eq!(world.sql("SELECT day, n FROM t"), ["01/02/2024|1,234"]);
    assert_eq!(world.sql("SELECT price FROM v"), ["2"]);
}

#[test]
fn a_word_among_numbers_and_a_row_of_totals_are_kept_and_named() {
    let world = World::local();
    world.write("source/t.csv", "sku,price\na,1.50\nb,n/a\nc,2\nTotal,3.5\n");
    world
        .copy(&[])
        .copied(4, 0)
        .says("price stays text, because `n/a` is not a number")
        .says("line 5 looks like a total");
    assert_eq!(world.sql("SELECT price FROM t"), ["1.50", "n/a", "2", "3.5"]);
}

#[test]
fn a_broken_row_is_rejected_whole_with_its_line() {
    let world = World::local();
    world.write("source/t.csv", b"id,note\n1,\"two\nlines\"\n2,a,b\n3,caf\xe9\n4,5\" disk\n5,\"open\n6,x\n");
    world.copy(&[]).copied(2, 3);
    assert_eq!(world.sql("SELECT id, note FROM t"), ["1|two\nlines", "4|5\" disk"]);
    let rejects = world.rejects();
    assert_eq!(
        rejects.iter().map(|reject| reject["detail"].as_str().unwrap()).collect::<Vec<_>>(),
        ["line 4", "line 5", "line 7"]
    );
    assert_eq!((&rejects[1]["hex"], &rejects[2]["text"]), (&"332c636166e9".into(), &"5,\"open\n6,x".into()));
}

#[test]
#[ignore = "needs a server"]
fn a_sheet_s_types_come_from_all_of_it_and_not_from_the_sample() {
    let world = World::new(From::File, Into::Postgres);
    let last = "007,2.5,2024-01-02 03:04:05.678901,2024-01-02,TRUE";
    world.write(
        "source/t.csv",
        format!("code,n,at,day,ok\n{}{last}", lines(1..=50, |n| format!("{n},{n},2024-01-01 00:00:00,,"))),
    );
    world.copy(&["--sample", "5"]).copied(51, 0);
    let typed = "SELECT code, n, at, day, ok, pg_typeof(day) FROM t WHERE ok";
    assert_eq!(world.sql(typed), ["007|2.5|2024-01-02 03:04:05.678901|2024-01-02|t|date"]);
}

#[test]
fn each_format_resumes_also_when_it_is_compressed() {
    let dump: Vec<u8> = documents(&orders(40)).iter().flat_map(|document| document.to_vec().unwrap()).collect();
    let sheet = "Orders\r\n_id,n,note\r\n".to_owned() + &lines(1..=40, |n| format!("{n},{n},\"a\r\nb\"\r"));
    let files = [
        ("orders.bson", dump.clone()),
        ("orders.bson.gz", gzip(&dump)),
        ("orders.jsonl.zst", zstd::encode_all(orders(40).as_bytes(), 1).unwrap()),
        ("orders.csv.gz", gzip(sheet.as_bytes())),
    ];
    for (name, bytes) in files {
        let world = World::local();
        world.write(&format!("source/{name}"), bytes);
        if name.contains("bson") {
            world.write("source/orders.metadata.json", r#"{"indexes":[]}"#);
        }
        world.init(&[]);
        world.set("batch = 7");
        world.run(&["--create-only"]).exits(0);
        world.breaks_at("orders", 20);
        world.run(&[]).exits(1);
        world.mends("orders");
        world.run(&[]).copied(40, 0);
        match name.contains("csv") {
            true => assert_eq!(world.sql("SELECT count(*), sum(n), max(note) FROM orders"), ["40|820|a\r\nb"]),
            false => assert_orders_arrived(&world, 40),
        }
    }
}

#[test]
fn a_file_that_was_cut_short_never_ends_as_a_success() {
    let dump: Vec<u8> = documents(&orders(40)).iter().flat_map(|document| document.to_vec().unwrap()).collect();
    let files = [
        ("t.bson", dump),
        ("t.json.gz", gzip(orders(40).as_bytes())),
        ("t.json.zst", zstd::encode_all(orders(40).as_bytes(), 1).unwrap()),
    ];
    for (name, bytes) in files {
        let world = World::local();
        world.write(name, &bytes[..bytes.len() - 3]);
        world.migrate(&["copy", name, &world.target]).fails(name);
    }
}
