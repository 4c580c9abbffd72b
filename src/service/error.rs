use crate::{intake::Refusal, model::Objection, store, writer};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was not done. Every message but `Internal`'s is meant for the caller.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Outdated(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the service is at its limit; try again shortly")]
    Busy,
    #[error("the read was stopped after a minute; ask for fewer days, add a filter or lower the limit")]
    TooSlow,
    #[error("the database cannot be used right now; try again, which is always safe")]
    Unavailable(String),
    #[error("the database's disk is full; try again once it has room, which is always safe")]
    DiskFull(String),
    /// A write that ran ahead of the lock has to be decided again. Nothing of it was stored.
    #[error("another write got in between; try again, which is always safe")]
    Overtaken,
    #[error(transparent)]
    Internal(anyhow::Error),
}

impl Error {
    pub fn http_status(&self) -> u16 {
        match self {
            Self::Malformed(_) => 400,
            Self::Unauthenticated(_) => 401,
            Self::Forbidden(_) => 403,
            Self::NotFound(_) => 404,
            Self::Conflict(_) => 409,
            Self::Outdated(_) => 412,
            Self::TooLarge(_) => 413,
            Self::Unsupported(_) => 415,
            Self::Invalid(_) => 422,
            Self::Busy => 429,
            Self::Internal(_) => 500,
            Self::Unavailable(_) | Self::DiskFull(_) | Self::Overtaken | Self::TooSlow => 503,
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        use store::Error::*;
        // Connection, read-only standby, rollback, resources, locks, operator intervention and I/O.
        const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
        const TIMED_OUT: &str = "57014";
        const DISK_FULL: &str = "53100";
        let is_passing = match &error {
            Database(refusal) if refusal.code().is_some_and(|code| code == DISK_FULL) => {
                return Self::DiskFull(error.to_string());
            }
            Database(refusal)
                if refusal.code().is_some_and(|code| code == TIMED_OUT) && refusal.message().contains("timeout") =>
            {
                return Self::TooSlow;
            }
            Database(refusal) => refusal.code().is_some_and(|code| PASSING.iter().any(|class| code.starts_with(class))),
            other => matches!(other, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed),
        };
        if is_passing { Self::Unavailable(error.to_string()) } else { Self::Internal(error.into()) }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        error.downcast::<store::Error>().map_or_else(Self::Internal, Self::from)
    }
}

impl From<writer::Error> for Error {
    fn from(error: writer::Error) -> Self {
        match error {
            writer::Error::Overtaken => Self::Overtaken,
            writer::Error::Unavailable(cause) => Self::Unavailable(cause.into()),
            writer::Error::Refused(objection) => objection.into(),
            writer::Error::Failed(error) => error.into(),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Internal(anyhow::Error::from(error).context("a stored line is damaged"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::TooLarge(cause) => Self::TooLarge(cause),
            Refusal::Unsupported(cause) => Self::Unsupported(cause),
            Refusal::Malformed(cause) => Self::Malformed(cause),
        }
    }
}

impl From<Objection> for Error {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Invalid(cause) => Self::Invalid(cause),
            Objection::OutOfReach => Self::Forbidden(objection.to_string()),
            other => Self::Conflict(other.to_string()),
        }
    }
}
