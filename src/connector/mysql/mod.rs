//! MySQL and MariaDB as a target, loaded by inserts of many rows each.

mod catalog;
mod dialect;
mod errors;
mod literal;
mod session;

use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;
use sqlx::mysql::MySqlConnectOptions;

use super::checklist::which_database;
use super::{Access, Checklist, Datum, Dialect, Session, Target, url};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Secret;
use crate::value::JsonNumbers;
use dialect::{Flavour, MysqlDialect};
use session::MysqlSession;

/// The options that the driver acts on and that leave the session as we need it.
const OPTIONS: [&str; 9] =
    ["ssl-mode", "sslmode", "ssl-ca", "sslca", "ssl-cert", "sslcert", "ssl-key", "sslkey", "socket"];

pub struct Mysql {
    options: MySqlConnectOptions,
    dialect: Arc<MysqlDialect>,
}

impl Mysql {
    pub async fn open(url: &Secret, checklist: &mut Checklist) -> Result<Self> {
        let options = MySqlConnectOptions::from_str(url.expose())
            .map_err(|error| url::invalid("MySQL", "mysql://user@host:3306/database", &error))?;
        url::options(url).try_for_each(|(name, _)| url::require_known("MySQL", name, &OPTIONS))?;
        if options.get_socket().is_none() {
            checklist.reach(&[(options.get_host().into(), options.get_port())]).await?;
        }
        checklist.begin("Log in");
        let named = options.get_database().filter(|name| !name.is_empty());
        let provisional = Arc::new(MysqlDialect::new(Flavour::Mysql, JsonNumbers::Short, 0));
        let mut session = match MysqlSession::connect(&options, provisional.clone()).await {
            Err(Error { kind: ErrorKind::WhichDatabase(_), .. }) => {
                Err(which_database(named, databases(&options, provisional).await))
            }
            Ok(_) if named.is_none() => Err(which_database(None, databases(&options, provisional).await)),
            session => session,
        }?;
        let about = session.query("SELECT version(), CAST(@@max_allowed_packet AS SIGNED)", Vec::new()).await?.pop();
        let (version, packet_bytes) = about.map(|mut row| (row.text(), row.int())).unwrap_or_default();
        let flavour = Flavour::of(&version)?;
        let cipher = session.query("SHOW SESSION STATUS LIKE 'Ssl_cipher'", Vec::new()).await?.pop();
        let tls = if cipher.is_some_and(|mut row| !(row.text(), row.text()).1.is_empty()) { "on" } else { "off" };
        let product = if flavour == Flavour::Mysql { "MySQL " } else { "" };
        checklist.end(true, format!("{product}{version} as {}, TLS {tls}", options.get_username()));
        let json = if flavour == Flavour::MariaDb { JsonNumbers::All } else { json_numbers(&mut session).await? };
        Ok(Self { options, dialect: Arc::new(MysqlDialect::new(flavour, json, packet_bytes as usize)) })
    }
}

/// MySQL keeps a JSON fraction as a double, and older versions miss the last digit of some.
async fn json_numbers(session: &mut MysqlSession) -> Result<JsonNumbers> {
    let mut random = fastrand::Rng::with_seed(1);
    let sent: Vec<f64> = (0..200).map(|_| random.f64() * 1000.0).collect();
    let json = Datum::Text(serde_json::Value::from(sent.clone()).to_string());
    let echo = session.query("SELECT CAST(CAST($1 AS JSON) AS CHAR)", vec![json]).await?.pop();
    let kept: Option<Vec<f64>> = echo.and_then(|mut row| serde_json::from_str(&row.text()).ok());
    Ok(if kept == Some(sent) { JsonNumbers::Doubles } else { JsonNumbers::Short })
}

/// Empty if the login may not ask.
async fn databases(options: &MySqlConnectOptions, dialect: Arc<MysqlDialect>) -> Vec<String> {
    let ask = async {
        let mut session = MysqlSession::connect(&options.clone().database("information_schema"), dialect).await?;
        let own = "'information_schema', 'mysql', 'performance_schema', 'sys'";
        session
            .query(&format!("SELECT schema_name FROM schemata WHERE schema_name NOT IN ({own}) ORDER BY 1"), Vec::new())
            .await
    };
    ask.await.unwrap_or_default().into_iter().map(|mut row| row.text()).collect()
}

#[async_trait]
impl Target for Mysql {
    fn label(&self) -> String {
        format!("mysql {}/{}", self.options.get_host(), self.options.get_database().unwrap_or_default())
    }

    fn dialect(&self) -> Arc<dyn Dialect> {
        self.dialect.clone()
    }

    fn writers(&self) -> usize {
        usize::MAX
    }

    async fn session(&self, _access: Access) -> Result<Box<dyn Session>> {
        Ok(Box::new(MysqlSession::connect(&self.options, self.dialect.clone()).await?))
    }
}
