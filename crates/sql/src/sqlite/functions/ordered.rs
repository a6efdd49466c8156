//! Functions that pick values by their order: `greatest`, `least`, percentiles and `median`.
//! All of them pass over nulls.

use std::cmp::Ordering;

use rowcast_table::Decimal;
use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context};
use rusqlite::types::Value;

use super::call::{FLAGS, failure, float, not_a_number, text};
use crate::sqlite::numeric::Numeric;

const NOT_REWRITTEN: &str = "percentiles work only in rowcast's read-only queries";

type TextOrder = fn(&str, &str) -> Ordering;

#[derive(Clone, Copy)]
enum Pick {
    Continuous,
    Discrete,
    Median,
}

pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    let orders: [(&str, TextOrder); 2] = [("", str::cmp), ("decimal_", Decimal::compare_text)];
    for (prefix, order) in orders {
        for (name, wanted) in [("greatest", Ordering::Greater), ("least", Ordering::Less)] {
            let name = format!("{prefix}{name}");
            connection.create_scalar_function(&*name, -1, FLAGS, move |call| {
                extreme(call, wanted, order)
            })?;
        }
        // As written a percentile has one argument or two. The rewriter gives it the value, the
        // fraction, and whether the order is descending.
        for (name, arguments, pick) in [
            ("percentile_cont", -1, Pick::Continuous),
            ("percentile_disc", -1, Pick::Discrete),
            ("median", 1, Pick::Median),
        ] {
            let (name, aggregate) = (format!("{prefix}{name}"), OrderedSet { pick, order });
            connection.create_aggregate_function(&*name, arguments, FLAGS, aggregate)?;
        }
    }
    Ok(())
}

/// The first argument that no other comes before in the `wanted` direction.
fn extreme(call: &Context<'_>, wanted: Ordering, order: TextOrder) -> rusqlite::Result<Value> {
    let mut best = Value::Null;
    for position in 0..call.len() {
        let next = call.get(position)?;
        if best == Value::Null || next != Value::Null && compare(&next, &best, order) == wanted {
            best = next;
        }
    }
    Ok(best)
}

/// SQLite's order: numbers, then text, then bytes.
fn compare(a: &Value, b: &Value, order: TextOrder) -> Ordering {
    let place = |value: &Value| match value {
        // Adding zero makes -0 equal to 0.
        Value::Real(float) => (0, float + 0.0, *float as i64),
        Value::Integer(whole) => (0, *whole as f64, *whole),
        Value::Text(_) => (1, 0.0, 0),
        _ => (2, 0.0, 0),
    };
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => order(a, b),
        (Value::Blob(a), Value::Blob(b)) => a.cmp(b),
        _ => place(a).partial_cmp(&place(b)).unwrap_or(Ordering::Equal),
    }
}

struct OrderedSet {
    pick: Pick,
    order: TextOrder,
}

struct Sample {
    values: Vec<Value>,
    fraction: Option<f64>,
    is_descending: bool,
}

impl OrderedSet {
    fn fraction(&self, call: &Context<'_>) -> rusqlite::Result<Option<f64>> {
        match self.pick {
            Pick::Median => Ok(Some(0.5)),
            _ if call.len() != 3 => Err(failure(NOT_REWRITTEN)),
            _ => match float(call, 1)? {
                Some(fraction) if !(0.0..=1.0).contains(&fraction) => {
                    Err(failure(format!("percentile value {fraction} is not between 0 and 1")))
                }
                fraction => Ok(fraction),
            },
        }
    }
}

impl Aggregate<Sample, Value> for OrderedSet {
    fn init(&self, call: &mut Context<'_>) -> rusqlite::Result<Sample> {
        let is_descending = call.len() == 3 && call.get(2)?;
        Ok(Sample { values: Vec::new(), fraction: self.fraction(call)?, is_descending })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> rusqlite::Result<()> {
        if self.fraction(call)? != sample.fraction {
            let rule = "a percentile's fraction must be the same for all rows of a group";
            return Err(failure(rule));
        }
        sample.values.extend(Some(call.get(0)?).filter(|value| *value != Value::Null));
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sample: Option<Sample>) -> rusqlite::Result<Value> {
        let Some(Sample { mut values, fraction: Some(fraction), is_descending }) =
            sample.filter(|sample| !sample.values.is_empty())
        else {
            return Ok(Value::Null);
        };
        values.sort_unstable_by(|a, b| compare(a, b, self.order));
        if is_descending {
            values.reverse();
        }
        let place = fraction * (values.len() - 1) as f64;
        match (self.pick, &values[place.floor() as usize], &values[place.ceil() as usize]) {
            (Pick::Discrete, ..) => {
                let rank = (fraction * values.len() as f64).ceil() as usize;
                Ok(values[rank.saturating_sub(1)].clone())
            }
            (Pick::Continuous, Value::Real(low), Value::Real(high)) => {
                Ok(Value::Real(if low == high { *low } else { low + place.fract() * (high - low) }))
            }
            (Pick::Median, Value::Real(low), Value::Real(high)) => {
                Ok(Value::Real(low * 0.5 + high * 0.5))
            }
            (Pick::Median, Value::Text(low), Value::Text(high)) => {
                let parse =
                    |text: &str| Numeric::parse(text).ok_or_else(|| failure(not_a_number(text)));
                text(Ok(&(&parse(low)? + &parse(high)?) * &parse("0.5")?)).map(Value::Text)
            }
            _ => Err(failure(NOT_REWRITTEN)),
        }
    }
}
