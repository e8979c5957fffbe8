//! The options in a SQL server's URL. A driver would ignore one that it does not know, even a mistyped TLS mode.

use crate::error::{Error, Result};
use crate::plan::Secret;

/// Each name and its value, still escaped.
pub fn options(url: &Secret) -> impl Iterator<Item = (&str, &str)> {
    let all = url.expose().split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
    all.filter(|option| !option.is_empty()).map(|option| option.split_once('=').unwrap_or((option, "")))
}

pub fn require_known(store: &str, name: &str, known: &[&str]) -> Result<()> {
    if known.contains(&name) {
        return Ok(());
    }
    let nearest = crate::text::nearest(name, known.iter().copied()).unwrap_or_default();
    Err(Error::other(format!("the {store} URL has an unknown option `{name}`"))
        .advise(format!("Did you mean `{nearest}`?")))
}

pub fn invalid(store: &str, form: &str, error: &sqlx::Error) -> Error {
    let cause = error.to_string().replace("error with configuration: ", "");
    Error::other(format!("the {store} URL is not valid: {cause}")).advise(format!("Write it as {form}"))
}
