//! Lets queries bind and read the crate's own small types.

use chrono::{DateTime, NaiveDate, Utc};
use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef},
};

use crate::{
    model::{Id, Scope},
    time::{Day, Instant},
};

macro_rules! stored_as {
    ($ours:ty, $theirs:ty, $encode:expr, $decode:expr) => {
        impl Type<Postgres> for $ours {
            fn type_info() -> PgTypeInfo {
                <$theirs as Type<Postgres>>::type_info()
            }
        }

        impl PgHasArrayType for $ours {
            fn array_type_info() -> PgTypeInfo {
                <$theirs as PgHasArrayType>::array_type_info()
            }
        }

        impl Encode<'_, Postgres> for $ours {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                <$theirs as Encode<Postgres>>::encode($encode(*self), buffer)
            }
        }

        impl Decode<'_, Postgres> for $ours {
            fn decode(value: PgValueRef) -> Result<Self, BoxDynError> {
                <$theirs as Decode<Postgres>>::decode(value).map($decode)
            }
        }
    };
}

stored_as!(Id, i64, |id: Id| id.0 as i64, |number| Id(number as u64));
stored_as!(Instant, DateTime<Utc>, Instant::to_chrono, Instant::from);
stored_as!(Day, NaiveDate, Day::to_chrono, Day::from);

/// One column of many rows, bound as an array for `unnest`.
pub fn column<'r, R: 'r, T>(rows: impl IntoIterator<Item = &'r R>, value: impl FnMut(&'r R) -> T) -> Vec<T> {
    rows.into_iter().map(value).collect()
}

/// Empty text is stored as NULL.
pub fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// A scope's names as a `text[]` parameter, which is null if it reaches everything.
pub fn entities(scope: &Scope) -> Option<Vec<&str>> {
    scope.names().map(|names| names.iter().map(|name| name.as_str()).collect())
}
