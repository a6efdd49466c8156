//! Columns and values, as Parquet holds them.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::Type;
use rowcast_table::{ColumnType, Decimal, TableInfo, Value};

use crate::cells::Cells;
use crate::{Field, FieldType, Table};

/// The most digits that Spark, DuckDB and Trino take.
pub(crate) const PRECISION: usize = 38;
/// The scale of the SDK's `Dec`.
pub(crate) const SCALE: usize = 18;
const UINT64_BYTES: usize = 9;

/// A table without files. The overflow columns come last, so that the others keep their places.
pub(crate) fn describe(info: &TableInfo) -> Table {
    let mut columns: Vec<Field> = Vec::new();
    for column in info.columns() {
        let ty = match column.ty {
            ColumnType::Bool => FieldType::Boolean,
            ColumnType::Int32 => FieldType::Int,
            ColumnType::Int64 => FieldType::Bigint,
            ColumnType::Uint64 => FieldType::Unsigned,
            ColumnType::Float => FieldType::Double,
            ColumnType::Decimal if column.is_whole() => FieldType::Whole,
            ColumnType::Decimal => FieldType::Fractional,
            ColumnType::Text => FieldType::String,
            ColumnType::Bytes => FieldType::Binary,
            ColumnType::Time => FieldType::Timestamp,
            ColumnType::Json => FieldType::Json,
        };
        columns.push(Field { name: column.name.clone(), ty, overflow: None });
    }
    for position in 0..columns.len() {
        if matches!(columns[position].ty, FieldType::Whole | FieldType::Fractional) {
            let mut name = format!("_{}_text", columns[position].name);
            while columns.iter().any(|column| column.name.eq_ignore_ascii_case(&name)) {
                name.push('_');
            }
            columns[position].overflow = Some(name.clone());
            columns.push(Field { name, ty: FieldType::String, overflow: None });
        }
    }
    let key = info.key_columns().iter().map(|column| column.name.clone()).collect();
    Table { key, first_height: None, columns, files: Vec::new() }
}

pub(crate) fn schema(columns: &[Field]) -> Result<Type, ParquetError> {
    let field = |Field { name, ty, .. }: &Field| {
        let plain = |physical| Type::primitive_type_builder(name, physical);
        let decimal = |bytes: usize, precision: usize, scale: usize| {
            let (precision, scale) = (precision as i32, scale as i32);
            plain(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(bytes as i32)
                .with_logical_type(Some(LogicalType::decimal(scale, precision)))
                .with_precision(precision)
                .with_scale(scale)
        };
        let builder = match ty {
            FieldType::Boolean => plain(Physical::BOOLEAN),
            FieldType::Int => plain(Physical::INT32),
            FieldType::Bigint => plain(Physical::INT64),
            FieldType::Unsigned => decimal(UINT64_BYTES, 20, 0),
            FieldType::Whole => decimal(size_of::<i128>(), PRECISION, 0),
            FieldType::Fractional => decimal(size_of::<i128>(), PRECISION, SCALE),
            FieldType::Double => plain(Physical::DOUBLE),
            FieldType::String | FieldType::Json => {
                plain(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String))
            }
            FieldType::Binary => plain(Physical::BYTE_ARRAY),
            FieldType::Timestamp => plain(Physical::INT64)
                .with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        };
        builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = columns.iter().map(field).collect::<Result<_, _>>()?;
    Type::group_type_builder("schema").with_fields(fields).build()
}

/// Adds `row` to the cells of `columns`. Returns `None` if it does not fit them.
pub(crate) fn encode(row: &[Value], columns: &[Field], cells: &mut [Cells]) -> Option<()> {
    let (cells, overflows) = cells.split_at_mut_checked(row.len())?;
    let mut overflows = overflows.iter_mut();
    for ((value, column), cells) in row.iter().zip(columns).zip(cells) {
        let mut text = None;
        match (value, column.ty) {
            (Value::Null, _) => cells.push(None),
            (Value::Bool(flag), FieldType::Boolean) => cells.push(Some(&[u8::from(*flag)])),
            (Value::Int(number), FieldType::Int) => {
                cells.push(Some(&i32::try_from(*number).ok()?.to_ne_bytes()))
            }
            (Value::Int(number), FieldType::Bigint) => cells.push(Some(&number.to_ne_bytes())),
            (Value::Uint(number), FieldType::Unsigned) => {
                cells.push(Some(u128::from(*number).to_be_bytes().last_chunk::<UINT64_BYTES>()?))
            }
            (Value::Decimal(number), FieldType::Whole | FieldType::Fractional) => {
                let units = scaled(number, if column.ty == FieldType::Whole { 0 } else { SCALE });
                cells.push(units.map(i128::to_be_bytes).as_ref().map(|bytes| &bytes[..]));
                text = units.is_none().then(|| number.as_str().as_bytes());
            }
            (Value::Float(number), FieldType::Double) => cells.push(Some(&number.to_ne_bytes())),
            (Value::Text(text), FieldType::String) => cells.push(Some(text.as_str().as_bytes())),
            (Value::Json(json), FieldType::Json) => cells.push(Some(json.as_str().as_bytes())),
            (Value::Bytes(bytes), FieldType::Binary) => cells.push(Some(bytes)),
            (Value::Time(time), FieldType::Timestamp) => {
                let (seconds, nanos) = time.to_unix();
                cells.push(Some(&(seconds * 1_000_000 + i64::from(nanos / 1000)).to_ne_bytes()))
            }
            _ => return None,
        }
        if column.overflow.is_some() {
            overflows.next()?.push(text);
        }
    }
    overflows.next().is_none().then_some(())
}

/// `number` times 10<sup>`scale`</sup>, if that is whole and has at most 38 digits.
fn scaled(number: &Decimal, scale: usize) -> Option<i128> {
    let text = number.as_str();
    let magnitude = text.trim_start_matches('-');
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    if fraction.len() > scale || whole.len() > PRECISION - scale {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes());
    let units = digits.fold(0, |units, digit| units * 10 + i128::from(digit - b'0'))
        * 10_i128.pow((scale - fraction.len()) as u32);
    Some(if text.starts_with('-') { -units } else { units })
}

#[cfg(test)]
mod tests {
    use rowcast_table::Column;

    use super::*;

    #[test]
    fn a_number_is_exact_or_does_not_fit() {
        let nines = |count: usize| "9".repeat(count);
        let most = 10_i128.pow(38) - 1;
        for (text, scale, units) in [
            ("0".to_owned(), 18, Some(0)),
            ("-1.5".to_owned(), 18, Some(-1_500_000_000_000_000_000)),
            (nines(38), 0, Some(most)),
            (format!("-{}.{}", nines(20), nines(18)), 18, Some(-most)),
            (nines(39), 0, None),
            (nines(21), 18, None),
            (format!("0.{}", nines(19)), 18, None),
            ("0.5".to_owned(), 0, None),
        ] {
            assert_eq!(scaled(&text.parse().unwrap(), scale), units, "{text}");
        }
    }

    #[test]
    fn an_overflow_column_takes_no_other_name() {
        let key = [Column::new("_Amount_text", ColumnType::Text)];
        let info = TableInfo::new("t", key, [Column::new("amount", ColumnType::Decimal)]).unwrap();
        assert_eq!(describe(&info).columns[1].overflow.as_deref(), Some("_amount_text_"));
    }
}
