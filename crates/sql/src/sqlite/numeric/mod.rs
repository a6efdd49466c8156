//! PostgreSQL's `numeric`, for SQLite to compute with.
//!
//! A number has a scale, the count of its decimals, and `1.50` keeps its two. That matters because
//! the scales of a division's operands decide where the quotient is rounded.

mod powers;

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed, ToPrimitive, Zero};

/// PostgreSQL's limits before and after the point. They also bound the memory for one number.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
/// A result that must be rounded gets about so many significant digits, or more.
const SIGNIFICANT_DIGITS: i64 = 16;
const MAX_ROUNDED_SCALE: i64 = 1000;

/// Why a calculation has no result, in PostgreSQL's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ArithmeticError {
    #[error("division by zero")]
    DivisionByZero,
    #[error("value out of range")]
    Overflow,
    #[error("cannot take square root of a negative number")]
    NegativeRoot,
    #[error("cannot take logarithm of zero or a negative number")]
    NoLogarithm,
    #[error("zero raised to a negative power is undefined")]
    ZeroToNegativePower,
    #[error("a negative number raised to a non-integer power yields a complex result")]
    ComplexPower,
}

pub(crate) type Calculated = Result<Numeric, ArithmeticError>;

#[derive(Clone, Copy)]
pub(crate) enum Rounding {
    HalfAwayFromZero,
    TowardsZero,
    Floor,
    Ceiling,
}

/// `digits` / 10^`scale`. The scale is never negative.
#[derive(Clone, Debug, Default)]
pub(crate) struct Numeric {
    digits: BigInt,
    scale: i64,
}

impl Numeric {
    /// Reads plain or scientific notation.
    pub(crate) fn parse(text: &str) -> Option<Numeric> {
        let text = text.trim();
        let is_plain = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
        if text.len() as i64 > MAX_WHOLE_DIGITS + MAX_SCALE + 2 || !text.bytes().all(is_plain) {
            return None;
        }
        let (digits, scale) = text.parse::<BigDecimal>().ok()?.into_bigint_and_exponent();
        (-MAX_WHOLE_DIGITS..=MAX_SCALE).contains(&scale).then(|| Numeric::new(digits, scale))
    }

    /// The 15 digits that every float has right, which is what a cast keeps.
    pub(crate) fn from_float(float: f64) -> Option<Numeric> {
        let text = format!("{float:.14e}");
        let (digits, exponent) = text.split_once('e')?;
        let digits = digits.trim_end_matches('0').trim_end_matches('.');
        Numeric::parse(&format!("{digits}e{exponent}"))
    }

    fn new(digits: BigInt, scale: i64) -> Numeric {
        match scale {
            0.. => Numeric { digits, scale },
            _ => Numeric { digits: digits * power_of_ten(-scale), scale: 0 },
        }
    }

    pub(crate) fn scale(&self) -> i64 {
        self.scale
    }

    /// The value, if it is whole and fits.
    pub(crate) fn to_integer(&self) -> Option<i64> {
        if self.is_whole() { self.digits_at(0).to_i64() } else { None }
    }

    /// The nearest float, or an infinity.
    pub(crate) fn to_float(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// Whether a float stands for this number and no other as short.
    pub(crate) fn is_short(&self) -> bool {
        Numeric::from_float(self.to_float()).is_some_and(|short| short.compare(self).is_eq())
    }

    pub(crate) fn is_positive(&self) -> bool {
        self.digits.is_positive()
    }

    fn is_whole(&self) -> bool {
        (&self.digits % power_of_ten(self.scale)).is_zero()
    }

    /// The number as `numeric` can hold it.
    pub(crate) fn within_limits(self) -> Calculated {
        let number = if self.scale > MAX_SCALE { self.round(MAX_SCALE) } else { self };
        // Counting bits is cheap, and a decimal digit has more than three.
        let may_overflow = number.digits.bits() as i64 > 3 * MAX_WHOLE_DIGITS;
        let overflows = may_overflow && number.exponent() >= MAX_WHOLE_DIGITS;
        if overflows { Err(ArithmeticError::Overflow) } else { Ok(number) }
    }

    /// A cast to `numeric(precision, scale)`.
    pub(crate) fn fit(&self, precision: i64, scale: i64) -> Calculated {
        let number = self.round(scale);
        let fits = number.digits.is_zero() || number.exponent() < precision.saturating_sub(scale);
        if fits { Ok(number) } else { Err(ArithmeticError::Overflow) }
    }

    pub(crate) fn abs(&self) -> Numeric {
        Numeric { digits: self.digits.abs(), scale: self.scale }
    }

    pub(crate) fn sign(&self) -> Numeric {
        Numeric { digits: self.digits.signum(), scale: 0 }
    }

    pub(crate) fn round(&self, places: i64) -> Numeric {
        self.rescale(places, Rounding::HalfAwayFromZero)
    }

    /// With exactly so many decimals. A negative count rounds to tens, hundreds and so on.
    pub(crate) fn rescale(&self, places: i64, rounding: Rounding) -> Numeric {
        let places = places.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE);
        let digits = match self.scale - places {
            ..=0 => self.digits_at(places),
            dropped => quotient(&self.digits, &power_of_ten(dropped), rounding),
        };
        Numeric::new(digits, places)
    }

    /// The `/` operator.
    pub(crate) fn divide(&self, divisor: &Numeric) -> Calculated {
        let (weight, first) = self.leading_group();
        let (divisor_weight, divisor_first) = divisor.leading_group();
        let weight = weight - divisor_weight - i64::from(first <= divisor_first);
        let scale = rounded_scale(4 * weight, &[self, divisor]);
        self.divide_to(divisor, scale, Rounding::HalfAwayFromZero)
    }

    /// The `div` function.
    pub(crate) fn whole_quotient(&self, divisor: &Numeric) -> Calculated {
        self.divide_to(divisor, 0, Rounding::TowardsZero)
    }

    pub(crate) fn remainder(&self, divisor: &Numeric) -> Calculated {
        Ok(self - &(&self.whole_quotient(divisor)? * divisor))
    }

    fn divide_to(&self, divisor: &Numeric, scale: i64, rounding: Rounding) -> Calculated {
        if divisor.digits.is_zero() {
            return Err(ArithmeticError::DivisionByZero);
        }
        let common = self.scale.max(divisor.scale);
        let digits =
            quotient(&self.digits_at(common + scale), &divisor.digits_at(common), rounding);
        Ok(Numeric { digits, scale })
    }

    pub(crate) fn compare(&self, other: &Numeric) -> Ordering {
        let scale = self.scale.max(other.scale);
        self.digits_at(scale).cmp(&other.digits_at(scale))
    }

    /// The number times 10^`scale`, cut to a whole one.
    fn digits_at(&self, scale: i64) -> BigInt {
        match scale - self.scale {
            0 => self.digits.clone(),
            more @ 1.. => &self.digits * power_of_ten(more),
            fewer => &self.digits / power_of_ten(-fewer),
        }
    }

    /// The power of ten of the first digit.
    fn exponent(&self) -> i64 {
        self.digits.magnitude().to_string().len() as i64 - 1 - self.scale
    }

    /// PostgreSQL stores digits in groups of four, and judges a result's size by the first group.
    /// This is that group's power of 10,000, and its value.
    fn leading_group(&self) -> (i64, BigInt) {
        let weight = if self.digits.is_zero() { 0 } else { self.exponent().div_euclid(4) };
        (weight, self.digits_at(-4 * weight).abs())
    }
}

/// The scale of a rounded result whose first digit is near 10^`exponent`.
fn rounded_scale(exponent: i64, operands: &[&Numeric]) -> i64 {
    let scales = operands.iter().map(|operand| operand.scale);
    scales.fold(SIGNIFICANT_DIGITS.saturating_sub(exponent), i64::max).clamp(0, MAX_ROUNDED_SCALE)
}

fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent as u32)
}

fn quotient(dividend: &BigInt, divisor: &BigInt, rounding: Rounding) -> BigInt {
    let (cut, rest) = (dividend / divisor, dividend % divisor);
    let direction = rest.signum() * divisor.signum();
    let goes_on = match rounding {
        Rounding::HalfAwayFromZero => rest.abs() * 2 >= divisor.abs(),
        Rounding::TowardsZero => false,
        Rounding::Floor => direction.is_negative(),
        Rounding::Ceiling => direction.is_positive(),
    };
    if goes_on { cut + direction } else { cut }
}

impl<T: Into<BigInt>> From<T> for Numeric {
    fn from(whole: T) -> Numeric {
        Numeric { digits: whole.into(), scale: 0 }
    }
}

impl Add for &Numeric {
    type Output = Numeric;

    fn add(self, other: &Numeric) -> Numeric {
        let scale = self.scale.max(other.scale);
        Numeric { digits: self.digits_at(scale) + other.digits_at(scale), scale }
    }
}

impl Sub for &Numeric {
    type Output = Numeric;

    fn sub(self, other: &Numeric) -> Numeric {
        let scale = self.scale.max(other.scale);
        Numeric { digits: self.digits_at(scale) - other.digits_at(scale), scale }
    }
}

impl Mul for &Numeric {
    type Output = Numeric;

    fn mul(self, other: &Numeric) -> Numeric {
        Numeric { digits: &self.digits * &other.digits, scale: self.scale + other.scale }
    }
}

/// Plain notation, with every decimal of the scale.
impl fmt::Display for Numeric {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        BigDecimal::new(self.digits.clone(), self.scale).write_plain_string(out)
    }
}
