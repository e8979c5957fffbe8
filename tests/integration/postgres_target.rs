//! What is particular to PostgreSQL: schemas, its many types, sequences and triggers.

use crate::stores::{From, Into, server_url};
use crate::world::{World, lines};

fn world() -> World {
    World::new(From::File, Into::Postgres)
}

#[test]
#[ignore = "needs a server"]
fn the_tables_and_the_ledger_go_to_the_schema_in_the_url() {
    let world = world();
    world.holds("t", r#"{"_id":1}"#);
    let target = format!("{}{}schema=My%20Shop", world.target, if world.target.contains('?') { '&' } else { '?' });
    world.migrate(&["copy", "source", &target, "--json"]).copied(1, 0);
    assert_eq!((world.sql("SELECT _id FROM \"My Shop\".t"), world.tables().len()), (vec!["1".to_owned()], 0));
}

#[test]
#[ignore = "needs a server"]
fn an_existing_column_s_real_type_decides_what_fits() {
    let world = world();
    let good = r#""small":1,"money":1.5,"code":"abc","mood":"ok","ip":"10.0.0.1","day":"2020-05-06","tags":["x"],"single":0.5"#;
    let spoiled = [
        ("\"small\":1", "\"small\":40000"),
        ("1.5", "1.505"),
        ("abc", "abcd"),
        ("ok", "odd"),
        ("10.0.0.1", "nowhere"),
        ("05-06", "05-06T07:00:00Z"),
        ("0.5", "0.123456789"),
    ];
    world.holds(
        "t",
        format!("{{{good}}}\n")
            + &lines(0..7, |n| format!("{{{}}}", good.replace(spoiled[n as usize].0, spoiled[n as usize].1))),
    );
    world.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (small smallint, money numeric(5,2), code varchar(3), mood mood, ip inet, day date, tags varchar[], single real)");
    world.copy(&["--if-exists", "append"]).copied(1, 7);
    assert_eq!(world.sql("SELECT * FROM t"), ["1|1.50|abc|ok|10.0.0.1|2020-05-06|{x}|0.5"]);
}

#[test]
#[ignore = "needs a server"]
fn types_that_the_server_would_round_or_cut_reject_instead() {
    let world = world();
    let long = format!(r#""n":"{}""#, "x".repeat(70));
    let values = [
        r#""m":12.34,"t":"10:00:01","i":"2 seconds","n":"ok","c":"h""#,
        r#""m":12.345"#,
        r#""t":"10:00:00.7""#,
        r#""i":"1.6 seconds""#,
        &long,
        r#""c":"hello""#,
    ];
    world.holds("t", lines(0..6, |n| format!("{{{}}}", values[n as usize])));
    world.sql(r#"CREATE TABLE t (m money, t time(0), i interval(0), n name, c "char")"#);
    world.copy(&["--if-exists", "append"]).copied(1, 5);
    assert_eq!(world.sql("SELECT m::numeric, t, i, n, c FROM t"), ["12.34|10:00:01|00:00:02|ok|h"]);
}

#[test]
#[ignore = "needs a server"]
fn a_sequence_moves_past_the_copied_ids() {
    let world = world();
    world.holds("t", "{\"id\":1,\"v\":0}\n{\"id\":40,\"v\":0}");
    world.sql("CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v integer)");
    world.copy(&["--if-exists", "append"]).copied(2, 0);
    assert_eq!(world.sql("INSERT INTO t (v) VALUES (1) RETURNING id"), ["41"]);
}

#[test]
#[ignore = "needs a server"]
fn a_row_that_a_trigger_drops_is_a_reject() {
    let world = world();
    world.holds("t", lines(1..=5, |n| format!(r#"{{"n":{n}}}"#)));
    world.sql(
        "CREATE TABLE t (n integer); CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.n = 3 THEN RETURN NULL; END IF; RETURN NEW; END $$; \
         CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd()",
    );
    world.copy(&["--if-exists", "append"]).copied(4, 1).says("a trigger or rule on t dropped the row");
}

#[test]
#[ignore = "needs a server"]
fn more_fields_than_a_table_can_hold_all_arrive() {
    let world = world();
    world.holds("t", format!("{{{}}}", (0..2000).map(|n| format!("\"f{n}\":{n}")).collect::<Vec<_>>().join(",")));
    world.copy(&[]).copied(1, 0);
    let values = "SELECT count(*), sum(value::bigint) FROM t, jsonb_each_text((to_jsonb(t) - '_extra') || _extra)";
    assert_eq!(world.sql(values), ["2000|1999000"]);
}

#[test]
#[ignore = "needs a server"]
fn a_wrong_database_is_named() {
    let world = world();
    world.holds("t", "{}");
    world
        .migrate(&["copy", "source", &server_url("POSTGRES", "shopp")])
        .fails("target: the server has no database `shopp`");
    world.migrate(&["copy", "source", &server_url("POSTGRES", "")]).fails("target: the URL names no database");
}
