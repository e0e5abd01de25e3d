//! Storage failures, in words that say what to do.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the database is locked by another process, and nothing was saved; end that process or try again"
    )]
    Locked,
    #[error("the disk is full, and nothing was saved; free some space and try again")]
    Full,
    #[error(
        "the disk failed or is full, and no change was confirmed ({0}); check the disk, then look at the proposal's state"
    )]
    Disk(String),
    #[error("the database is damaged ({0}); restore it from a backup")]
    Damaged(String),
    #[error(
        "the database was removed or replaced while it was open; restart the program that uses it"
    )]
    Replaced,
    #[error("the database has format {found} and this yeanay reads up to {known}; upgrade yeanay")]
    TooNew { found: i64, known: usize },
    #[error(
        "the purge is logged, but another process is still reading the old contents; end it and purge again"
    )]
    Unscrubbed,
    #[error("it is not a file; back PostgreSQL up with pg_dump")]
    NotAFile,
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Other(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const BUSY: u32 = 5;
        const IO: u32 = 10;
        const CORRUPT: u32 = 11;
        const FULL: u32 = 13;
        const NOT_A_DATABASE: u32 = 26;
        let Some(cause) = error.as_database_error() else { return Self::Other(error) };
        if let Some(cause) = cause.try_downcast_ref::<sqlx::postgres::PgDatabaseError>() {
            return match cause.code() {
                "55P03" => Self::Locked,
                "53100" => Self::Full,
                _ => Self::Other(error),
            };
        }
        // The low byte of an extended SQLite code is its primary code.
        match cause.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code & 0xff) {
            Some(BUSY) => Self::Locked,
            Some(FULL) => Self::Full,
            Some(IO) => Self::Disk(cause.message().to_owned()),
            Some(CORRUPT | NOT_A_DATABASE) => Self::Damaged(cause.message().to_owned()),
            _ => Self::Other(error),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
