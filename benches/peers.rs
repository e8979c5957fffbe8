//! MongoDB to PostgreSQL and MySQL: migrate-tui beside `mongoexport`, and beside each server's own loader.
//!
//!     tests/with-servers cargo bench [-- DOCUMENTS [ROUNDS]]

mod mysql;
mod workload;

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use portable_pty::{CommandBuilder, PtySize};

const DATABASE: &str = "migrate_tui_bench";
const BINARY: &str = env!("CARGO_BIN_EXE_migrate-tui");

/// In the order of the table's columns.
const FIELDS: &str = "_id,order_no,status,created_at,total,paid,note,customer.id,customer.name,customer.email,\
    customer.address.street,customer.address.city,customer.address.zip,customer.address.geo.lat,\
    customer.address.geo.lon,shipping.method,shipping.cost,shipping.eta,tags,items";
const TABLE: &str = "CREATE TABLE orders (_id text PRIMARY KEY, order_no bigint, status text, created_at timestamptz, \
    total float8, paid boolean, note text, customer_id bigint, customer_name text, customer_email text, street text, \
    city text, zip text, lat float8, lon float8, method text, cost float8, eta timestamptz, tags jsonb, items jsonb)";

struct Bench {
    source: String,
    target: String,
    folder: tempfile::TempDir,
}

#[derive(Clone, Copy, Default)]
struct Measure {
    wall: Duration,
    /// Of migrate-tui alone: CPU seconds, and peak memory in MB.
    own: Option<(f64, u64)>,
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through tests/with-servers"))
}

fn psql(url: &str, sql: &str) -> Command {
    let mut psql = Command::new(setting("MIGRATE_TUI_TEST_PSQL"));
    psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", url, "-c", sql]);
    psql
}

fn output(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn timed(work: impl FnOnce() -> Option<(f64, u64)>) -> Measure {
    let started = Instant::now();
    let own = work();
    Measure { wall: started.elapsed(), own }
}

/// Follows a process until it is done, and gives what it had used when it was last looked at.
fn follow(pid: u32, mut is_done: impl FnMut() -> bool) -> Option<(f64, u64)> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let usage = || {
        let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        let ticks: f64 =
            read("stat")?.rsplit(") ").next()?.split(' ').skip(11).take(2).filter_map(|n| n.parse::<f64>().ok()).sum();
        let peak_kib: u64 = read("status")?.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
        Some((ticks / TICKS_PER_SECOND, peak_kib * 1024 / 1_000_000))
    };
    let mut last = None;
    while !is_done() {
        last = usage().or(last);
        std::thread::sleep(Duration::from_millis(10));
    }
    last
}

impl Bench {
    fn sql(&self, sql: &str) -> String {
        output(psql(&self.target, sql))
    }

    fn migrate(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.folder).env("XDG_STATE_HOME", self.folder.path());
        command
    }

    fn line_command(&self, arguments: &[&str]) -> Measure {
        timed(|| {
            let mut run = self.migrate(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            let own = follow(run.id(), || run.try_wait().unwrap().is_some());
            assert!(run.wait().unwrap().success());
            own
        })
    }

    fn copy(&self, arrays: &str) -> Measure {
        self.line_command(&["copy", &self.source, &self.target, "--arrays", arrays])
    }

    fn run(&self) -> Measure {
        self.line_command(&["run", "plan.toml", "--target", &self.target])
    }

    /// From the key that starts the run until the screen says that it is finished.
    fn screens(&self) -> Measure {
        let pty =
            portable_pty::native_pty_system().openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(BINARY);
        command.args(["plan.toml", "--target", &self.target]);
        command.cwd(self.folder.path());
        command.env("TERM", "xterm");
        command.env("XDG_STATE_HOME", self.folder.path());
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let (mut printed, mut keyboard) = (pty.master.try_clone_reader().unwrap(), pty.master.take_writer().unwrap());
        let mut screen = vt100::Parser::new(30.try_into().unwrap(), 100.try_into().unwrap(), 0);
        let mut wait_for = move |text: &str| {
            let mut buffer = [0; 1 << 16];
            while !screen.screen().contents().contains(text) {
                let length = printed.read(&mut buffer).unwrap();
                assert!(length > 0, "{}", screen.screen().contents());
                screen.process(&buffer[..length]);
            }
        };
        wait_for(" deep");
        keyboard.write_all(b"nn").unwrap();
        wait_for("0 blocking");
        let measure = timed(|| {
            keyboard.write_all(b"S").unwrap();
            std::thread::scope(|scope| {
                let watcher = scope.spawn(|| wait_for("FINISHED"));
                follow(child.process_id().unwrap(), || watcher.is_finished())
            })
        });
        keyboard.write_all(b"q").unwrap();
        wait_for("Finished in");
        assert!(child.wait().unwrap().success());
        measure
    }

    fn export_into(&self, mut loader: Command) {
        let mut export = Command::new("mongoexport");
        export.args([
            &self.source,
            "--collection=orders",
            "--type=csv",
            "--noHeaderLine",
            "--quiet",
            "--fields",
            FIELDS,
        ]);
        let mut export = export.stdout(Stdio::piped()).spawn().unwrap();
        loader.stdin(export.stdout.take().unwrap());
        output(loader);
        assert!(export.wait().unwrap().success());
    }

    fn mongoexport(&self) -> Measure {
        timed(|| {
            self.sql(TABLE);
            self.export_into(psql(&self.target, "\\copy orders FROM pstdin CSV"));
            None
        })
    }

    /// Rows that are already in PostgreSQL's binary format, on one connection.
    fn floor(&self) -> Measure {
        timed(|| {
            self.sql(TABLE);
            self.sql(&format!("\\copy orders FROM '{}/rows' BINARY", self.folder.path().display()));
            None
        })
    }
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let (documents, rounds): (u64, u64) = (numbers.next().unwrap_or(1_000_000), numbers.next().unwrap_or(5));
    let (mongodb, postgres) = (setting("MIGRATE_TUI_TEST_MONGODB"), setting("MIGRATE_TUI_TEST_POSTGRES"));
    let bench = Bench {
        source: format!("{mongodb}/{DATABASE}"),
        target: format!("{postgres}/{DATABASE}"),
        folder: tempfile::tempdir().unwrap(),
    };
    eprintln!("Loading {documents} orders");
    let items = workload::load(&bench.source, documents);
    for sql in ["DROP DATABASE IF EXISTS", "CREATE DATABASE"] {
        output(psql(&format!("{postgres}/postgres"), &format!("{sql} {DATABASE}")));
    }
    output(bench.migrate(&["init", &bench.source, &bench.target, "--arrays", "json", "-o", "plan.toml"]));

    type Contender = (&'static str, fn(&Bench) -> Measure);
    let contenders: [Contender; 6] = [
        ("mongoexport \\| psql", Bench::mongoexport),
        ("psql \\copy of ready rows (floor)", Bench::floor),
        ("migrate-tui copy", |bench| bench.copy("json")),
        ("migrate-tui run", Bench::run),
        ("the Run screen", Bench::screens),
        ("migrate-tui copy, with a child table", |bench| bench.copy("tables")),
    ];
    let mut measures = contenders.map(|(name, _)| (name, Vec::new()));
    for round in 0..rounds {
        // Every other round, the two that are compared most closely change places.
        for at in if round % 2 == 0 { [0, 1, 2, 3, 4, 5] } else { [0, 1, 2, 4, 3, 5] } {
            let (name, contender) = contenders[at];
            bench.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
            bench.sql("CHECKPOINT");
            let measure = contender(&bench);
            let counted =
                if at == 5 { "(SELECT count(*) FROM orders_items)" } else { "sum(jsonb_array_length(items))" };
            let delivered = bench.sql(&format!("SELECT count(*), sum(order_no), {counted} FROM orders"));
            assert_eq!(delivered, format!("{documents}|{}|{items}", documents * (documents + 1) / 2), "{name}");
            if (round, at) == (0, 0) {
                bench.sql(&format!("\\copy orders TO '{}/rows' BINARY", bench.folder.path().display()));
            }
            eprintln!("round {}: {name}: {:.2} s", round + 1, measure.wall.as_secs_f64());
            measures[at].1.push(measure);
        }
    }
    report(&format!("{documents} orders into PostgreSQL"), documents, &mut measures);
    mysql::compare(&bench, documents, rounds);
}

/// The first contender is the peer.
fn report(title: &str, documents: u64, contenders: &mut [(&str, Vec<Measure>)]) {
    contenders.iter_mut().for_each(|(_, measures)| measures.sort_by_key(|measure| measure.wall));
    let median = |measures: &[Measure]| measures[measures.len() / 2];
    println!("\n| {title} | Median seconds | Range | Speed against the peer | Our CPU, µs a document | Our peak MB |");
    println!("|---|---|---|---|---|---|");
    for (name, measures) in &*contenders {
        let [wall, least, most] =
            [median(measures), measures[0], measures[measures.len() - 1]].map(|measure| measure.wall.as_secs_f64());
        let cpu = median(measures)
            .own
            .map(|(seconds, _)| format!("{:.1}", seconds * 1e6 / documents as f64))
            .unwrap_or_default();
        let peak = measures
            .iter()
            .filter_map(|measure| Some(measure.own?.1))
            .max()
            .map(|peak| peak.to_string())
            .unwrap_or_default();
        let speed = median(&contenders[0].1).wall.as_secs_f64() / wall;
        println!("| {name} | {wall:.2} | {least:.2} to {most:.2} | {speed:.2}x | {cpu} | {peak} |");
    }
}
