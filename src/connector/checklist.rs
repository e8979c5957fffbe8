//! Connecting as a list of steps, so that a failure shows how far it got.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub title: &'static str,
    pub detail: String,
    /// False for a step that the operator should look at, though it does not stop the connection.
    pub fine: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checklist {
    pub passed: Vec<Step>,
    /// The step under way, which is the one that failed if connecting did.
    pub attempt: Option<&'static str>,
}

impl Checklist {
    pub(super) fn begin(&mut self, title: &'static str) {
        self.attempt = Some(title);
    }

    pub(super) fn end(&mut self, fine: bool, detail: String) {
        self.passed.extend(self.attempt.take().map(|title| Step { title, detail, fine }));
    }

    /// Finds out at once what a driver would take a time-out to report.
    pub(super) async fn reach(&mut self, hosts: &[(String, u16)]) -> Result<()> {
        if hosts.is_empty() {
            return Ok(());
        }
        self.begin("Reach the server");
        let started = Instant::now();
        let attempts = hosts.iter().map(|(host, port)| {
            Box::pin(async move {
                let connected = tokio::time::timeout(
                    CONNECT_TIMEOUT,
                    tokio::net::TcpStream::connect((host.trim_matches(['[', ']']), *port)),
                )
                .await;
                connected
                    .unwrap_or_else(|_| Err(std::io::ErrorKind::TimedOut.into()))
                    .map(|_| format!("{host}:{port}"))
                    .map_err(|error| {
                        Error::new(ErrorKind::Connection, format!("cannot reach {host}:{port}: {error}"))
                            .advise("Check the host and the port, and that the server or the tunnel is running")
                    })
            })
        });
        let (reached, _) = futures_util::future::select_ok(attempts).await?;
        self.end(true, format!("{reached} in {} ms", started.elapsed().as_millis()));
        Ok(())
    }
}

/// The error for an address without a database, or with one that the server does not have.
pub(super) fn which_database(named: Option<&str>, databases: Vec<String>) -> Error {
    let message =
        named.map_or("the URL names no database".into(), |name| format!("the server has no database `{name}`"));
    let advice = match databases.as_slice() {
        [] => "Put the database's name after the host, as in host/shop".into(),
        _ => format!("End the URL with one of these: {}", crate::text::brief_list(&databases)),
    };
    Error::new(ErrorKind::WhichDatabase(databases), message).advise(advice)
}
