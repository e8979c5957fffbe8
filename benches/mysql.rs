//! Three tenths as many orders into MySQL.

use std::process::Command;

use crate::{Bench, DATABASE, Measure, output, report, setting, timed};

const TABLE: &str = "CREATE TABLE orders (_id varchar(255) PRIMARY KEY, order_no bigint, status longtext, created_at datetime(6), \
    total double, paid boolean, note longtext, customer_id bigint, customer_name longtext, customer_email longtext, street longtext, \
    city longtext, zip longtext, lat double, lon double, method longtext, cost double, eta datetime(6), tags json, items json) \
    COLLATE utf8mb4_0900_bin";
const LOAD_CSV: &str = "LOAD DATA LOCAL INFILE '/dev/stdin' INTO TABLE orders FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY '' \
    (@id, order_no, status, @created, total, @paid, note, customer_id, customer_name, customer_email, street, city, zip, lat, lon, \
    method, cost, @eta, tags, items) SET _id = substr(@id, 10, 24), created_at = left(@created, 23), paid = @paid = 'true', eta = left(@eta, 23)";

pub fn compare(bench: &Bench, all: u64, rounds: u64) {
    let server = setting("MIGRATE_TUI_TEST_MYSQL");
    let [user, password, host, port] = server["mysql://".len()..].split([':', '@']).collect::<Vec<_>>()[..] else {
        panic!("{server}")
    };
    let client = |sql: &str| {
        let mut client = Command::new(setting("MIGRATE_TUI_TEST_MYSQL_CLIENT"));
        client.args([
            "--no-defaults",
            "--local-infile",
            "--default-character-set=utf8mb4",
            "-NB",
            "-u",
            user,
            "-h",
            host,
            "-P",
            port,
        ]);
        client
            .env("MYSQL_PWD", password)
            .arg("-e")
            .arg(format!("CREATE DATABASE IF NOT EXISTS {DATABASE}; USE {DATABASE}; {sql}"));
        client
    };
    let (documents, target, rows) =
        (all * 3 / 10, format!("{server}/{DATABASE}"), bench.folder.path().join("rows.tsv"));
    crate::workload::load(&bench.source, documents);
    let peer = || {
        output(client(TABLE));
        bench.export_into(client(LOAD_CSV));
        None
    };
    let floor = || {
        output(client(&format!("{TABLE}; LOAD DATA LOCAL INFILE '{}' INTO TABLE orders", rows.display())));
        None
    };
    let ours = || bench.line_command(&["copy", &bench.source, &target, "--arrays", "json"]).own;
    type Contender<'a> = (&'a str, &'a dyn Fn() -> Option<(f64, u64)>);
    let contenders: [Contender<'_>; 3] = [
        ("mongoexport \\| LOAD DATA", &peer),
        ("LOAD DATA of ready rows (floor)", &floor),
        ("migrate-tui copy", &ours),
    ];
    let mut measures = contenders.map(|(name, _)| (name, Vec::<Measure>::new()));
    for round in 1..=rounds.min(3) {
        for ((name, contender), (_, measures)) in contenders.iter().zip(&mut measures) {
            output(client(&format!("DROP DATABASE {DATABASE}; CREATE DATABASE {DATABASE}")));
            let measure = timed(contender);
            let delivered = output(client("SELECT count(*), sum(order_no), sum(json_length(items) > 0) FROM orders"));
            assert_eq!(delivered, format!("{documents}\t{}\t{documents}", documents * (documents + 1) / 2), "{name}");
            if !rows.exists() {
                std::fs::write(&rows, output(client("SELECT * FROM orders"))).unwrap();
            }
            eprintln!("round {round}: {name}: {:.2} s", measure.wall.as_secs_f64());
            measures.push(measure);
        }
    }
    report(&format!("{documents} orders into MySQL"), documents, &mut measures);
}
