//! What is particular to MongoDB: ranges, filters, views, indexes and databases.

use bson::{Document, doc};
use mongodb::IndexModel;
use mongodb::options::IndexOptions;

use crate::stores::{From, Into, block_on, server_url};
use crate::world::{World, lines};

#[test]
#[ignore = "needs a server"]
fn parallel_ranges_hold_every_type_of_id_once() {
    let world = World::new(From::Mongo, Into::Postgres);
    let id = |n: u64| match n % 5 {
        _ if n == 7 => r#"{"a":1,"b":2}"#.into(),
        _ if n == 8 => r#"{"$date":"2020-01-01T00:00:00Z"}"#.into(),
        _ if n == 9 => r#"{"$maxKey":1}"#.into(),
        _ if n == 11 => r#"{"$minKey":1}"#.into(),
        0 => n.to_string(),
        1 => format!("\"{n}\""),
        2 => format!("{n}.5"),
        _ => format!(r#"{{"$oid":"{n:024x}"}}"#),
    };
    let padding = "x".repeat(40_000);
    world.holds("t", lines(1..=3400, |n| format!(r#"{{"_id":{},"n":{n},"padding":"{padding}"}}"#, id(n))));
    world.copy(&["--sample", "200"]).copied(3400, 0);
    assert_eq!(
        world.sql("SELECT count(*), count(DISTINCT n), (SELECT count(*) FROM _migrate_tui_ranges) FROM t"),
        ["3400|3400|4"]
    );
}

#[test]
#[ignore = "needs a server"]
fn collated_clustered_and_capped_collections_resume() {
    for kind in [
        doc! {"create": "t", "collation": {"locale": "en", "numericOrdering": true}},
        doc! {"create": "t", "clusteredIndex": {"key": {"_id": 1}, "unique": true}},
        doc! {"create": "t", "capped": true, "size": 4096},
    ] {
        let world = World::new(From::Mongo, Into::Sqlite);
        block_on(world.database().run_command(kind)).unwrap();
        let ids = ["\"10\"", "\"9\"", "\"b\"", "7", "\"é\"", "\"Z\"", r#"{"$maxKey":1}"#];
        world.holds("t", lines(0..7, |n| format!(r#"{{"_id":{}}}"#, ids[n as usize])));
        world.init(&[]);
        world.set("batch = 1");
        world.run(&["--create-only"]).exits(0);
        for rows in 1..7 {
            world.breaks_at("t", rows);
            world.run(&[]).fails("integer overflow");
        }
        world.mends("t");
        world.run(&[]).copied(7, 0);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_time_series_is_copied_whole() {
    let world = World::new(From::Mongo, Into::Sqlite);
    block_on(world.database().run_command(doc! {"create": "t", "timeseries": {"timeField": "at"}})).unwrap();
    world.holds("t", lines(1..=9, |n| format!(r#"{{"at":{{"$date":"2026-01-0{n}T00:00:00Z"}},"n":{n}}}"#)));
    world.copy(&[]).copied(9, 0);
}

#[test]
#[ignore = "needs a server"]
fn a_filter_and_a_view_choose_the_documents() {
    let world = World::new(From::Mongo, Into::Sqlite);
    world.holds(
        "t",
        lines(1..=9, |n| format!(r#"{{"_id":{n},"at":{{"$date":"2026-01-0{n}T00:00:00Z"}},"odd":{}}}"#, n % 2)),
    );
    let totals = vec![doc! {"$group": {"_id": "$odd", "n": {"$sum": 1}}}];
    block_on(world.database().create_collection("totals").view_on("t".to_owned()).pipeline(totals)).unwrap();
    world.copy(&["--only", "t", "--where", r#"{"at": {"$gte": {"$date": "2026-01-08"}}}"#]).copied(2, 0);
    assert_eq!(world.sql("SELECT _id FROM t"), ["8", "9"]);
    world.edit("2026-01-08", "2026-01-07");
    world.run(&[]).fails("the filter has changed");
    world.copy(&["--only", "totals", "--yes"]).copied(2, 0);
    assert_eq!(world.sql("SELECT _id, n FROM totals"), ["0|4", "1|5"]);
    world
        .migrate(&["discover", &world.source, "--only", "t", "--where", "{at: }"])
        .fails("the filter on t is not valid");
    world.migrate(&["discover", &world.source, "--only", "total"]).fails("Did you mean `totals`?");
}

#[test]
#[ignore = "needs a server"]
fn indexes_are_carried_over_or_listed() {
    let world = World::new(From::Mongo, Into::Postgres);
    world.holds("t", "{\"_id\":1,\"who\":{\"email\":\"5\"},\"n\":1,\"ls\":[{\"sku\":\"a\"}],\"note\":\"x\",\"code\":5}\n{\"_id\":2,\"code\":\"5\"}");
    let index = |keys: Document, unique| {
        IndexModel::builder().keys(keys).options(IndexOptions::builder().unique(unique).build()).build()
    };
    let indexes = [
        index(doc! {"who.email": 1, "n": -1}, true),
        index(doc! {"ls.sku": 1}, false),
        index(doc! {"note": "text"}, false),
        index(doc! {"code": 1}, true),
    ];
    block_on(world.database().collection::<Document>("t").create_indexes(indexes)).unwrap();
    world.init(&[]);
    world.on_plan("check", &[]).exits(0).says("the index note_text is not carried over");
    world.run(&[]).copied(2, 0).says("the data does not allow `CREATE UNIQUE INDEX \\\"t_code_idx");
    let made = [
        "CREATE INDEX t_ls_sku_idx ON public.t_ls USING btree (sku)",
        "CREATE UNIQUE INDEX t_who_email_n_idx ON public.t USING btree (who_email, n)",
    ];
    assert_eq!(world.sql("SELECT indexdef FROM pg_indexes WHERE indexname LIKE 't%idx' ORDER BY 1"), made);
}

#[test]
#[ignore = "needs a server"]
fn an_empty_collection_gives_an_empty_table() {
    let world = World::new(From::Mongo, Into::Postgres);
    block_on(world.database().create_collection("t")).unwrap();
    world.copy(&[]).copied(0, 0);
    assert_eq!(world.sql("SELECT count(*) FROM t"), ["0"]);
}

#[test]
#[ignore = "needs a server"]
fn a_wrong_or_missing_database_is_named() {
    let world = World::new(From::Mongo, Into::Sqlite);
    world.holds("t", r#"{"_id":1}"#);
    world.migrate(&["discover", &server_url("MONGODB", "shopp")]).fails("the server has no database `shopp`");
    world
        .migrate(&["discover", &server_url("MONGODB", "")])
        .fails("the URL names no database. End the URL with one of these");
}
