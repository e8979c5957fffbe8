//! The one error type: what failed, what to do next, and a kind that decides what the run does.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The server could not be reached, or gave up on something that may work next time.
    Connection,
    /// The server refused the user or the password.
    Login,
    /// The address refers to a secret in an environment variable that is not set.
    MissingSecret {
        variable: String,
    },
    /// The address names no database, or one that is not there. These are.
    WhichDatabase(Vec<String>),
    /// The target refused a row because of the values in it.
    BadRow,
    /// The command line is wrong.
    Usage,
    /// The operator cancelled a question.
    Interrupted,
    Other,
}

/// What a run does about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Retry,
    Reject,
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub advice: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), advice: None }
    }

    pub fn other(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    pub fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice = Some(advice.into());
        self
    }

    /// Puts the place where it happened in front of the message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Only a fault in the data rejects a document: a full disk is not a bad row.
    pub fn reaction(&self) -> Reaction {
        match self.kind {
            ErrorKind::Connection => Reaction::Retry,
            ErrorKind::BadRow => Reaction::Reject,
            _ => Reaction::Stop,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.advice.iter().try_for_each(|advice| write!(f, ". {advice}"))
    }
}

impl std::error::Error for Error {}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::other(format!("internal error: {error}"))
    }
}

/// Turns a foreign error into ours, saying what was being done.
pub trait Context<T> {
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for std::result::Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::other(error).at(doing))
    }
}
