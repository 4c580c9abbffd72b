//! Exact decimals: one value as reported, and sums and products that never round.

use std::fmt;

use bigdecimal::BigDecimal;
use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use utoipa::ToSchema;

/// An exact decimal of up to 28 digits.
#[derive(Clone, Copy, Debug, Default, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String, example = "40.5", pattern = r"^-?[0-9]+(\.[0-9]+)?$")]
pub struct Quantity(Decimal);

impl Quantity {
    /// Reads the spelling of a JSON number. `None` if it is no number, or if keeping it would round it.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(whole) = text.parse::<i64>() {
            return Some(whole.into());
        }
        if text.len() > 128 || text.contains('_') || text.contains(".-") || text.contains(".+") {
            return None;
        }
        let (digits, scale) = text.parse::<BigDecimal>().ok().filter(fits)?.normalized().into_bigint_and_scale();
        let shift = 10i128.checked_pow(u32::try_from((-scale).max(0)).ok()?)?;
        let mantissa = i128::try_from(digits).ok()?.checked_mul(shift)?;
        Decimal::try_from_i128_with_scale(mantissa, u32::try_from(scale.max(0)).ok()?).ok().map(Self)
    }

    pub fn is_negative(self) -> bool {
        self.0 < Decimal::ZERO
    }

    pub fn negated(self) -> Self {
        Self((-self.0).normalize())
    }

    /// `None` if keeping it would round it.
    pub fn exactly(value: &BigDecimal) -> Option<Self> {
        Self::parse(&plain(value))
    }

    /// The exact product, if it has at most 28 digits.
    pub fn times(self, factor: Self) -> Option<Self> {
        let (mantissa, scale) = (self.0.mantissa().checked_mul(factor.0.mantissa()), self.scale() + factor.scale());
        let quick = mantissa.and_then(|mantissa| Decimal::try_from_i128_with_scale(mantissa, scale).ok());
        quick.map(|product| Self(product.normalize())).or_else(|| Self::exactly(&(self.wide() * factor.wide())))
    }

    /// How many decimals it has.
    pub fn scale(self) -> u32 {
        self.0.scale()
    }

    /// Its digits, with at least as many decimals as it has.
    pub fn mantissa_at(self, scale: u32) -> Option<i128> {
        match scale - self.scale() {
            0 => Some(self.0.mantissa()),
            more => self.0.mantissa().checked_mul(10i128.pow(more)),
        }
    }

    /// Equal for equal values.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0.serialize()
    }

    pub fn wide(self) -> BigDecimal {
        BigDecimal::new(self.0.mantissa().into(), self.0.scale().into())
    }
}

/// Keeps a huge exponent away from arithmetic that would spell it out.
fn fits(value: &BigDecimal) -> bool {
    value.fractional_digit_count().unsigned_abs() < 200
}

/// A sum or product as the API shows it: no exponent and no trailing zeros.
pub fn plain(value: &BigDecimal) -> String {
    value.normalized().to_plain_string()
}

// Values are always normalized, so their parts compare faster than `Decimal` does.
impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.0.mantissa() == other.0.mantissa() && self.0.scale() == other.0.scale()
    }
}

impl From<i64> for Quantity {
    fn from(whole: i64) -> Self {
        Self(whole.into())
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(self.0.array_string().as_ref())
        } else {
            (self.0.mantissa(), self.0.scale()).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let text = crate::model::Name::deserialize(deserializer)?;
            Self::parse(&text).ok_or_else(|| D::Error::custom("expected a decimal of at most 28 digits, such as 40.5"))
        } else {
            let (mantissa, scale) = Deserialize::deserialize(deserializer)?;
            Decimal::try_from_i128_with_scale(mantissa, scale).map(Self).map_err(D::Error::custom)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_every_digit_or_refuses() {
        for (text, kept) in [
            ("40.50", Some("40.5")),
            ("-0.0", Some("0")),
            ("-3.25", Some("-3.25")),
            ("1e3", Some("1000")),
            ("12.5E-3", Some("0.0125")),
            ("9007199254740993", Some("9007199254740993")),
            ("9999999999999999999999999999", Some("9999999999999999999999999999")),
            ("0.0000000000000000000000000001", Some("0.0000000000000000000000000001")),
            ("0.00000000000000000000000000001", None),
            ("1e29", None),
            ("1e999999999", None),
            ("1e-9223372036854775808", None),
            ("1_000", None),
            (".-5", None),
            ("NaN", None),
            ("", None),
        ] {
            assert_eq!(Quantity::parse(text).map(|quantity| quantity.to_string()).as_deref(), kept, "{text}");
        }
    }

    #[test]
    fn survives_text_json_and_storage() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text = format!("{}e{}", random.i64(..) >> random.u32(..64), random.i32(-20..9));
            let quantity = Quantity::parse(&text).unwrap();
            assert_eq!(plain(&quantity.wide()), plain(&text.parse().unwrap()));
            assert_eq!(quantity.negated().wide(), -quantity.wide());
            assert_eq!(serde_json::from_value::<Quantity>(serde_json::json!(quantity)).unwrap(), quantity);
            assert_eq!(postcard::from_bytes::<Quantity>(&postcard::to_stdvec(&quantity).unwrap()).unwrap(), quantity);
        }
    }
}
