//! Sorts PostgreSQL's errors into our kinds, by SQLSTATE.

use sqlx::postgres::PgDatabaseError;

use crate::error::{Error, ErrorKind};

pub fn classify(error: sqlx::Error) -> Error {
    let Some(server) = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>()) else {
        let tls = |cause: &dyn std::fmt::Display| {
            Error::other(format!("TLS with PostgreSQL failed: {cause}"))
                .advise("Check sslmode and sslrootcert in the URL")
        };
        return match error {
            sqlx::Error::Tls(cause) => tls(&cause),
            sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData => tls(&cause),
            sqlx::Error::Io(cause) => {
                Error::new(ErrorKind::Connection, format!("lost the connection to PostgreSQL: {cause}"))
            }
            other => Error::other(other).at("PostgreSQL"),
        };
    };
    let (code, message) = (server.code(), server.message());
    let kind = match (code.get(..2).unwrap_or_default(), code) {
        // Data, constraints, a row past a size limit, and an exception raised by a trigger.
        ("21" | "22" | "23", _) | (_, "54000" | "P0001") => {
            return Error { advice: server.detail().map(Into::into), ..Error::new(ErrorKind::BadRow, message) };
        }
        ("28", _) => {
            return Error::new(ErrorKind::Login, format!("PostgreSQL refused the login: {message}"))
                .advise("Check the user name and the password");
        }
        // Connections, deadlocks, restarts, and a server that is full or waits for a lock.
        ("08" | "40", _) | (_, "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300" | "55P03") => {
            ErrorKind::Connection
        }
        (_, "3D000") => ErrorKind::WhichDatabase(Vec::new()),
        _ => ErrorKind::Other,
    };
    Error { advice: server.detail().map(Into::into), ..Error::new(kind, format!("PostgreSQL: {message} ({code})")) }
}
