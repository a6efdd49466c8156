//! Roots, powers and logarithms. Each is computed with spare digits, and rounded where PostgreSQL rounds it.
//!
//! An operand that would need thousands of such digits is out of range, as SQLite cannot interrupt a function.

use std::f64::consts::{LN_10, LOG10_E};

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{Signed, Zero};

use super::{
    ArithmeticError, Calculated, MAX_ROUNDED_SCALE, MAX_SCALE, MAX_WHOLE_DIGITS, Numeric, Rounding,
    power_of_ten, rounded_scale,
};

const SPARE_DIGITS: i64 = 30;
/// PostgreSQL raises e to no higher power.
const MAX_EXPONENT: f64 = 6000.0;

impl Numeric {
    pub(crate) fn sqrt(&self) -> Calculated {
        self.sqrt_to(rounded_scale(2 * self.leading_group().0 + 1, &[self]))
    }

    pub(crate) fn sqrt_to(&self, scale: i64) -> Calculated {
        if self.digits.is_negative() {
            return Err(ArithmeticError::NegativeRoot);
        }
        let finer = scale + 1;
        Ok(Numeric::new(self.digits_at(2 * finer).sqrt(), finer).round(scale))
    }

    pub(crate) fn ln(&self) -> Calculated {
        let scale = rounded_scale(self.exponent_of_ln()?, &[self]);
        Ok(self.ln_near(scale).round(scale))
    }

    pub(crate) fn log(&self, base: &Numeric) -> Calculated {
        let (own, of_base) = (self.exponent_of_ln()?, base.exponent_of_ln()?);
        if of_base < -MAX_ROUNDED_SCALE {
            return Err(ArithmeticError::Overflow);
        }
        let scale = rounded_scale(own - of_base, &[self, base]);
        let needed = scale + 2 * of_base.abs();
        self.ln_near(needed).divide_to(&base.ln_near(needed), scale, Rounding::HalfAwayFromZero)
    }

    pub(crate) fn exp(&self) -> Calculated {
        let exponent = self.to_float() * LOG10_E;
        self.exp_to(rounded_scale(exponent as i64, &[self]))
    }

    pub(crate) fn power(&self, exponent: &Numeric) -> Calculated {
        let whole = exponent.to_integer().and_then(|whole| i32::try_from(whole).ok());
        if self.digits.is_zero() {
            return match (exponent.digits.is_negative(), whole) {
                (true, _) => Err(ArithmeticError::ZeroToNegativePower),
                (_, Some(_)) => {
                    Ok(Numeric::from(u8::from(whole == Some(0))).round(rounded_scale(0, &[self])))
                }
                (_, None) => Ok(self.round(rounded_scale(0, &[]))),
            };
        } else if self.digits.is_negative() && !exponent.is_whole() {
            return Err(ArithmeticError::ComplexPower);
        } else if exponent.exponent() > MAX_ROUNDED_SCALE {
            return Err(ArithmeticError::Overflow);
        }
        let size =
            (&self.abs().ln_near(exponent.exponent().max(0)) * exponent).to_float() * LOG10_E;
        let significant = rounded_scale(size as i64, &[self, exponent]);
        if whole.is_none() {
            return self.power_to(exponent, size, significant);
        }
        // This is the scale of PostgreSQL up to 15. It leaves nothing of 10^-18, which gets that of
        // later versions instead.
        match self.power_to(exponent, size, rounded_scale(0, &[self]))? {
            power if power.digits.is_zero() => self.power_to(exponent, size, significant),
            power => Ok(power),
        }
    }

    /// `size` is about the result's logarithm to base ten.
    fn power_to(&self, exponent: &Numeric, size: f64, scale: i64) -> Calculated {
        let length = (self.exponent() + 1 + self.scale).max(self.scale);
        let is_small =
            |times: &i64| times.saturating_abs() <= (MAX_WHOLE_DIGITS + MAX_SCALE) / length;
        if let Some(times) = exponent.to_integer().filter(is_small) {
            let digits = self.digits.pow(times.unsigned_abs() as u32);
            let product = Numeric::new(digits, self.scale * times.abs());
            return match times {
                0.. => Ok(product.round(scale)),
                _ => Numeric::from(1).divide_to(&product, scale, Rounding::HalfAwayFromZero),
            };
        } else if size * LN_10 >= MAX_EXPONENT {
            return Err(ArithmeticError::Overflow);
        } else if size * LN_10 <= -MAX_EXPONENT {
            return Ok(Numeric::default().round(scale));
        }
        let needed = scale + size.max(0.0) as i64 + exponent.exponent().max(0);
        let power = (&self.abs().ln_near(needed) * exponent).exp_to(scale)?;
        let is_negative = self.digits.is_negative() && exponent.digits_at(0).bit(0);
        Ok(if is_negative { &Numeric::default() - &power } else { power })
    }

    /// The power of ten of the logarithm's first digit, as PostgreSQL estimates it.
    fn exponent_of_ln(&self) -> Result<i64, ArithmeticError> {
        if !self.is_positive() {
            return Err(ArithmeticError::NoLogarithm);
        }
        let distance = (self - &Numeric::from(1)).abs();
        if distance.compare(&Numeric::new(1.into(), 1)).is_le() {
            return Ok(if distance.digits.is_zero() { 0 } else { distance.exponent() });
        }
        let first_two_groups = self.rescale(4 - 4 * self.leading_group().0, Rounding::TowardsZero);
        Ok(first_two_groups.ln_near(0).to_float().abs().log10() as i64)
    }

    /// The logarithm of a positive number, right to well beyond `scale`.
    fn ln_near(&self, scale: i64) -> Numeric {
        let (scale, exponent) = (scale + SPARE_DIGITS, self.exponent());
        let one = power_of_ten(scale);
        let mut digits = ln_fixed(self.digits_at(scale - exponent), &one);
        if exponent != 0 {
            digits += ln_fixed(&one * 10, &one) * exponent;
        }
        Numeric { digits, scale }
    }

    fn exp_to(&self, scale: i64) -> Calculated {
        let float = self.to_float();
        if float >= MAX_EXPONENT {
            return Err(ArithmeticError::Overflow);
        } else if float <= -MAX_EXPONENT {
            return Ok(Numeric::default().round(scale));
        }
        let finer = scale + (float.max(0.0) * LOG10_E) as i64 + SPARE_DIGITS;
        let digits = exp_fixed(&self.digits_at(finer), &power_of_ten(finer));
        Ok(Numeric::new(digits, finer).round(scale))
    }
}

/// ln(x) for 1 <= x <= 10, in units of 1/`one`. Roots bring x near 1, where the series for
/// 2 artanh((x - 1) / (x + 1)) ends quickly.
fn ln_fixed(mut x: BigInt, one: &BigInt) -> BigInt {
    const ROOTS: u32 = 6;
    for _ in 0..ROOTS {
        x = (x * one).sqrt();
    }
    let mut power = (&x - one) * one / (&x + one);
    let square = &power * &power / one;
    let (mut sum, mut odd) = (BigInt::zero(), 1_u32);
    while !power.is_zero() {
        sum += &power / odd;
        power = power * &square / one;
        odd += 2;
    }
    sum << (ROOTS + 1)
}

/// e^x in units of 1/`one`: Taylor's series for a small part of x, squared again and again.
fn exp_fixed(x: &BigInt, one: &BigInt) -> BigInt {
    const HALVINGS: u32 = 20;
    let divisor = one << HALVINGS;
    let (mut sum, mut term, mut count) = (BigInt::zero(), one.clone(), 1_u32);
    while !term.is_zero() {
        sum += &term;
        term = term * x / &divisor / count;
        count += 1;
    }
    (0..HALVINGS).fold(sum, |power, _| &power * &power / one)
}
