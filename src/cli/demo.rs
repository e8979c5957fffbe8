//! `demo`: a small shop's documents, a few of them awkward, copied into SQLite.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::args::{CopyArgs, Init, Look};
use super::console::say;
use super::{Status, running, screens};
use crate::error::{Context, Result};
use crate::plan::{Address, Role};
use crate::tui::Launch;

const ORDERS: u64 = 60_000;
const CUSTOMERS: u64 = 4_000;
const PRODUCTS: u64 = 300;
const FIRST_DAY_MILLIS: u64 = 1_767_225_600_000;

const CITIES: [(&str, &str); 8] = [
    ("Lisbon", "PT"),
    ("Leeds", "GB"),
    ("Kraków", "PL"),
    ("São Paulo", "BR"),
    ("大阪", "JP"),
    ("Austin", "US"),
    ("Nairobi", "KE"),
    ("Malmö", "SE"),
];
const GOODS: [&str; 8] = ["tea", "kettle", "mug", "grinder", "filter", "scale", "flask", "tray"];

pub async fn demo(look: &Look) -> Result<Status> {
    let folder = tempfile::Builder::new()
        .prefix("migrate-tui-demo-")
        .tempdir()
        .context("cannot make a folder for the demo")?
        .keep();
    let documents = folder.join("shop");
    generate(&documents).context(format!("cannot write the demo's documents to {}", documents.display()))?;
    let (source, target) = (documents.display().to_string(), format!("sqlite:{}", folder.join("shop.db").display()));
    let plan_path = Some(folder.join("shop.toml"));
    let status = if screens::have_terminal() {
        let (source, target) = (Address::new(Role::Source, &source), Address::new(Role::Target, &target));
        screens::show(Launch::New { source: Some(source), target: Some(target), plan_path }, &Default::default(), look)
            .await
    } else {
        running::copy(&CopyArgs {
            init: Init { source, target, output: plan_path, ..Init::default() },
            ..CopyArgs::default()
        })
        .await
    };
    say(format_args!("The demo's files are in {}", folder.display()));
    status
}

fn generate(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir(folder)?;
    let write = |name: &str, count: u64, document: fn(u64, &mut Rng) -> Json| {
        let (mut file, mut random) = (BufWriter::new(File::create(folder.join(name))?), Rng::with_seed(count));
        for number in 1..=count {
            serde_json::to_writer(&mut file, &document(number, &mut random))?;
            file.write_all(b"\n")?;
        }
        file.flush()
    };
    write("orders.json", ORDERS, order)?;
    write("customers.json", CUSTOMERS, customer)?;
    write("products.json", PRODUCTS, product)
}

fn date(millis: u64) -> Json {
    json!({ "$date": { "$numberLong": millis.to_string() } })
}

fn money(cents: u64) -> Json {
    json!({ "$numberDecimal": format!("{}.{:02}", cents / 100, cents % 100) })
}

fn sku(product: u64) -> String {
    format!("{}-{product:03}", GOODS[product as usize % GOODS.len()].to_uppercase())
}

fn address(random: &mut Rng) -> Json {
    let (city, country) = CITIES[random.usize(..CITIES.len())];
    json!({ "city": city, "country": country, "zip": format!("{:05}", random.u32(..100_000)) })
}

fn order(number: u64, random: &mut Rng) -> Json {
    let lines: Vec<_> =
        (0..random.u8(1..=4)).map(|_| (random.u64(1..=PRODUCTS), random.u64(1..=3), random.u64(300..9000))).collect();
    let customer = random.u64(1..=CUSTOMERS);
    let mut order = json!({
        "_id": { "$oid": format!("6955b900{number:016x}") },
        "placedAt": date(FIRST_DAY_MILLIS + number * 420_000 + random.u64(..420_000)),
        "status": (["paid", "paid", "shipped", "shipped", "refunded"][random.usize(..5)]),
        "total": money(lines.iter().map(|(_, quantity, cents)| quantity * cents).sum()),
        "customer": { "id": customer, "email": format!("customer{customer}@example.com"), "address": address(random) },
        "items": lines.iter().map(|&(product, quantity, cents)| json!({ "sku": sku(product), "qty": quantity, "price": money(cents) })).collect::<Json>(),
        "tags": (["gift", "express", "repeat"][..random.usize(..=3)]),
        "__v": 0,
    });
    match number % 1500 {
        7 => order["total"] = "N/A".into(),
        400 => order["tags"] = "gift".into(),
        800 => order["customer"]["address"] = "collects in person".into(),
        1200 => order["giftNote"] = "Happy birthday! 🎂\nOpen with care".into(),
        _ => {}
    }
    order
}

fn customer(number: u64, random: &mut Rng) -> Json {
    let visits = (0..random.u8(..4))
        .map(|_| (format!("2026-{:02}-{:02}", random.u8(1..=12), random.u8(1..=28)), random.u8(1..9)));
    json!({
        "_id": number,
        "email": format!("customer{number}@example.com"),
        "visitsByDay": visits.collect::<Json>(),
        "joinedAt": date(FIRST_DAY_MILLIS - random.u64(..90_000_000_000)),
        "newsletter": random.bool(),
        "phone": (!number.is_multiple_of(3)).then(|| format!("+1 202 555 01{:02}", number % 100)),
        "addresses": (0..random.u8(..=2)).map(|_| address(random)).collect::<Json>(),
    })
}

fn product(number: u64, random: &mut Rng) -> Json {
    json!({
        "_id": sku(number),
        "name": format!("{} no. {number}", GOODS[number as usize % GOODS.len()]),
        "price": money(random.u64(300..9000)),
        "rating": if number.is_multiple_of(40) { json!("not rated") } else { json!(f64::from(random.u8(20..=50)) / 10.0) },
        "size": { "widthMm": random.u16(40..400), "heightMm": random.u16(40..400) },
        "barcode": 9_007_199_254_740_993 + number,
    })
}
