//! Sums, means and deviations, as aggregates and over windows.

use std::collections::{BTreeMap, VecDeque};

use rusqlite::functions::{Aggregate, Context, WindowAggregate};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};

use super::call::{FLAGS, failure, float, numeric, text};
use crate::sqlite::numeric::{ArithmeticError, Calculated, Numeric};

#[derive(Clone, Copy)]
enum Statistic {
    Sum,
    Mean,
    /// The variance, or its root. That of a sample has one degree of freedom fewer.
    Spread {
        is_sample: bool,
        is_root: bool,
    },
}

const STATISTICS: [(&str, Statistic); 8] = [
    ("sum", Statistic::Sum),
    ("avg", Statistic::Mean),
    ("variance", Statistic::Spread { is_sample: true, is_root: false }),
    ("var_samp", Statistic::Spread { is_sample: true, is_root: false }),
    ("var_pop", Statistic::Spread { is_sample: false, is_root: false }),
    ("stddev", Statistic::Spread { is_sample: true, is_root: true }),
    ("stddev_samp", Statistic::Spread { is_sample: true, is_root: true }),
    ("stddev_pop", Statistic::Spread { is_sample: false, is_root: true }),
];

pub(in crate::sqlite) fn is_statistic(name: &str) -> bool {
    STATISTICS.iter().any(|(known, _)| *known == name)
}

pub(super) fn register(connection: &Connection) -> Result<()> {
    for (name, statistic) in STATISTICS {
        let [exact, estimate, moving] =
            ["decimal", "float", "float_window"].map(|prefix| format!("{prefix}_{name}"));
        let floats = |is_window: bool| OfFloats { statistic, is_window };
        connection.create_window_function(&*exact, 1, FLAGS, OfNumerics(statistic))?;
        connection.create_aggregate_function(&*estimate, 1, FLAGS, floats(false))?;
        connection.create_window_function(&*moving, 1, FLAGS, floats(true))?;
        if let Statistic::Spread { .. } = statistic {
            connection.create_window_function(name, 1, FLAGS, OfNumerics(statistic))?;
        }
    }
    Ok(())
}

impl Statistic {
    fn is_defined_for(self, count: i64) -> bool {
        count > i64::from(matches!(self, Statistic::Spread { is_sample: true, .. }))
    }
}

struct OfNumerics(Statistic);

#[derive(Default)]
struct Totals {
    count: i64,
    /// Nearly all amounts are whole and fit here, which needs no allocation.
    small: i128,
    large: Numeric,
    squares: Numeric,
    /// How many values have each scale. A sum has the largest of those that are still in its window.
    scales: BTreeMap<i64, i64>,
}

impl OfNumerics {
    /// Adds the argument with `sign` 1, and takes it out again with -1.
    fn count(&self, call: &Context<'_>, totals: &mut Totals, sign: i64) -> Result<()> {
        let needs_squares = matches!(self.0, Statistic::Spread { .. });
        let small = match call.get_raw(0) {
            _ if needs_squares => None,
            ValueRef::Integer(whole) => Some(whole.into()),
            other => other.as_str().ok().and_then(|text| text.parse::<i128>().ok()),
        };
        match small.and_then(|whole| totals.small.checked_add(whole.checked_mul(sign.into())?)) {
            Some(sum) => totals.small = sum,
            None => {
                let Some(number) = numeric(call, 0)? else { return Ok(()) };
                let signed = &number * &sign.into();
                totals.large = &totals.large + &signed;
                if needs_squares {
                    totals.squares = &totals.squares + &(&signed * &number);
                }
                *totals.scales.entry(number.scale()).or_default() += sign;
            }
        }
        totals.count += sign;
        Ok(())
    }

    fn calculate(&self, totals: &Totals) -> Calculated {
        let scale =
            totals.scales.iter().rfind(|(_, count)| **count > 0).map_or(0, |(scale, _)| *scale);
        let sum = (&totals.large + &totals.small.into()).round(scale);
        let count = Numeric::from(totals.count);
        match self.0 {
            Statistic::Sum => Ok(sum),
            Statistic::Mean => sum.divide(&count),
            Statistic::Spread { is_sample, is_root } => {
                let spread = &(&count * &totals.squares.round(2 * scale)) - &(&sum * &sum);
                if !spread.is_positive() {
                    return Ok(Numeric::default());
                }
                let freedom = Numeric::from(totals.count - i64::from(is_sample));
                let variance = spread.divide(&(&count * &freedom))?;
                if is_root { variance.sqrt_to(variance.scale()) } else { Ok(variance) }
            }
        }
    }
}

impl Aggregate<Totals, Option<String>> for OfNumerics {
    fn init(&self, _: &mut Context<'_>) -> Result<Totals> {
        Ok(Totals::default())
    }

    fn step(&self, call: &mut Context<'_>, totals: &mut Totals) -> Result<()> {
        self.count(call, totals, 1)
    }

    fn finalize(&self, _: &mut Context<'_>, mut totals: Option<Totals>) -> Result<Option<String>> {
        self.value(totals.as_mut())
    }
}

impl WindowAggregate<Totals, Option<String>> for OfNumerics {
    fn value(&self, totals: Option<&mut Totals>) -> Result<Option<String>> {
        let totals = totals.filter(|totals| self.0.is_defined_for(totals.count));
        totals.map(|totals| text(self.calculate(totals))).transpose()
    }

    fn inverse(&self, call: &mut Context<'_>, totals: &mut Totals) -> Result<()> {
        self.count(call, totals, -1)
    }
}

struct OfFloats {
    statistic: Statistic,
    is_window: bool,
}

/// Youngs and Cramer's running sums, which round as PostgreSQL's do.
#[derive(Default)]
struct Moments {
    count: i64,
    sum: f64,
    squared_deviations: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        self.count += 1;
        self.sum += value;
        if self.count > 1 {
            let count = self.count as f64;
            let deviation = value * count - self.sum;
            self.squared_deviations += deviation * deviation / (count * (count - 1.0));
        }
    }
}

#[derive(Default)]
struct Floats {
    moments: Moments,
    /// A window's values. Subtracting one would leave its rounding error, so the rest are added anew.
    frame: VecDeque<f64>,
    is_stale: bool,
}

impl Aggregate<Floats, Option<f64>> for OfFloats {
    fn init(&self, _: &mut Context<'_>) -> Result<Floats> {
        Ok(Floats::default())
    }

    fn step(&self, call: &mut Context<'_>, floats: &mut Floats) -> Result<()> {
        let Some(value) = float(call, 0)? else { return Ok(()) };
        floats.moments.add(value);
        if self.is_window {
            floats.frame.push_back(value);
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, mut floats: Option<Floats>) -> Result<Option<f64>> {
        self.value(floats.as_mut())
    }
}

impl WindowAggregate<Floats, Option<f64>> for OfFloats {
    fn value(&self, floats: Option<&mut Floats>) -> Result<Option<f64>> {
        let Some(floats) = floats else { return Ok(None) };
        if std::mem::take(&mut floats.is_stale) {
            floats.moments = Moments::default();
            floats.frame.iter().for_each(|value| floats.moments.add(*value));
        }
        let Moments { count, sum, squared_deviations } = floats.moments;
        let result = match self.statistic {
            _ if !self.statistic.is_defined_for(count) => return Ok(None),
            Statistic::Sum => sum,
            Statistic::Mean => sum / count as f64,
            Statistic::Spread { is_sample, is_root } => {
                let variance = squared_deviations / (count - i64::from(is_sample)) as f64;
                if is_root { variance.sqrt() } else { variance }
            }
        };
        // SQLite would make a null of it.
        if result.is_nan() { Err(failure(ArithmeticError::Overflow)) } else { Ok(Some(result)) }
    }

    fn inverse(&self, call: &mut Context<'_>, floats: &mut Floats) -> Result<()> {
        if float(call, 0)?.is_some() {
            floats.frame.pop_front();
            floats.is_stale = true;
        }
        Ok(())
    }
}
