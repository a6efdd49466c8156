//! Runs a user's query on PostgreSQL.

use std::time::Duration;

use futures_util::StreamExt;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Type;

use super::cancel::Canceller;
use super::connection::{Postgres, describe};
use crate::backend::Backend;
use crate::dialect::quote;
use crate::{Cell, Error, ErrorKind, Output, Result};

/// How long a query whose rows are no longer wanted may take to end by itself.
const GRACE: Duration = Duration::from_millis(100);

fn failed(error: tokio_postgres::Error) -> Error {
    let kind = if error.is_closed() { ErrorKind::Unavailable } else { ErrorKind::Query };
    Error::new(kind, describe(&error))
}

impl Postgres {
    /// The names and types of a query's columns. Preparing also refuses several statements in one.
    pub(super) fn columns(&mut self, sql: &str) -> Result<Vec<(String, Type)>> {
        let lookups = std::mem::take(&mut self.type_lookups);
        lookups.iter().try_for_each(|prepare| self.execute(prepare))?;
        let statement = self.runtime.block_on(self.client.prepare(sql)).map_err(failed)?;
        let columns = statement.columns().iter();
        let columns: Vec<_> =
            columns.map(|column| (column.name().to_owned(), column.type_().clone())).collect();
        drop(statement);
        if !lookups.is_empty() || columns.iter().any(|(_, ty)| Type::from_oid(ty.oid()).is_none()) {
            self.deallocate_type_lookups()?;
        }
        if columns.is_empty() { Err(Error::not_a_query()) } else { Ok(columns) }
    }

    /// For a type that is not built in, the driver prepares statements and never closes them. They
    /// would outlast the transaction, and clash with those of a pooler's next client.
    fn deallocate_type_lookups(&mut self) -> Result<()> {
        let ours = "SELECT name, statement FROM pg_prepared_statements WHERE name ~ '^s[0-9]+$' AND prepare_time >= now()";
        for row in self.select(ours)? {
            let [Some(name), Some(statement)] = &row[..] else { continue };
            self.execute(&format!("DEALLOCATE {}", quote(name)))?;
            let start = format!("PREPARE {} AS ", quote(name));
            let start = if statement.starts_with("PREPARE") { "" } else { &start };
            self.type_lookups.push(format!("{start}{statement}"));
        }
        Ok(())
    }

    /// Must be called in a read-only transaction.
    pub(super) fn answer(
        &mut self,
        sql: &str,
        columns: &[(String, Type)],
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut names = Some(columns.iter().map(|(name, _)| name.clone()).collect());
        let mut pass_on = |message: SimpleQueryMessage| {
            // A query that fails on its first row prints nothing.
            let has_begun = !matches!(message, SimpleQueryMessage::RowDescription(_));
            if has_begun && let Some(names) = names.take() {
                output.columns(names).map_err(Error::output)?;
            }
            let SimpleQueryMessage::Row(row) = message else { return Ok(()) };
            let cells = columns.iter().enumerate().map(|(position, (_, ty))| {
                Ok(row.try_get(position).map_err(failed)?.map_or(Cell::Null, |text| cell(text, ty)))
            });
            output.row(cells.collect::<Result<_, Error>>()?).map_err(Error::output)
        };
        self.runtime.block_on(async {
            let mut messages =
                std::pin::pin!(self.client.simple_query_raw(sql).await.map_err(failed)?);
            while let Some(message) = messages.next().await {
                if let Err(error) = pass_on(message.map_err(failed)?) {
                    let rest = async { while let Some(Ok(_)) = messages.next().await {} };
                    if tokio::time::timeout(GRACE, rest).await.is_err() {
                        let _ = Canceller::new(self).send().await;
                    }
                    return Err(error);
                }
            }
            Ok(())
        })
    }
}

fn cell(text: &str, ty: &Type) -> Cell {
    let typed = match *ty {
        Type::BOOL => Some(Cell::Bool(text == "t")),
        Type::INT2 | Type::INT4 | Type::INT8 => text.parse().ok().map(Cell::Integer),
        Type::FLOAT4 | Type::FLOAT8 => text.parse().ok().map(Cell::Float),
        Type::NUMERIC => Some(Cell::number(text)),
        Type::BYTEA => {
            text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).map(Cell::Bytes)
        }
        Type::JSON | Type::JSONB => Some(Cell::json(text)),
        Type::TIMESTAMPTZ => text.strip_suffix("+00").map(|time| {
            let (seconds, fraction) = time.split_once('.').unwrap_or((time, ""));
            Cell::Text(format!("{}.{fraction:0<6}Z", seconds.replace(' ', "T")))
        }),
        _ => None,
    };
    typed.unwrap_or_else(|| Cell::Text(text.into()))
}
