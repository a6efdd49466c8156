//! Runs a user's query on PostgreSQL.

use futures_util::StreamExt;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::Type;

use super::{Postgres, describe, rounding};
use crate::backend::Backend;
use crate::{Cell, Error, Output};

impl Postgres {
    /// Must be called in a read-only transaction.
    pub(super) fn answer(&mut self, sql: &str, output: &mut dyn Output) -> Result<(), Error> {
        let failed = |error: tokio_postgres::Error| Error::query(describe(&error));
        let may_round = rounding::may_round(sql);
        if may_round {
            self.execute("SET LOCAL client_min_messages = log; SET LOCAL debug_print_parse = on")?;
            self.log.try_iter().for_each(drop);
        }
        // Preparing gives the columns' types, and refuses several statements in one.
        let statement = self.runtime.block_on(self.client.prepare(sql)).map_err(failed)?;
        if statement.columns().is_empty() {
            return Err(Error::not_a_query());
        }
        let mut sql = sql.to_owned();
        if may_round {
            let unseen = || {
                Error::query(
                    "the server sent no parse tree, as behind a proxy that drops its notices, so this query cannot be checked for rounding",
                )
            };
            sql = rounding::make_exact(sql, &self.log.try_iter().next().ok_or_else(unseen)?)?;
            self.execute("SET LOCAL debug_print_parse = off")?;
        }

        self.runtime.block_on(async {
            let mut names =
                Some(statement.columns().iter().map(|column| column.name().to_owned()).collect());
            let mut messages =
                std::pin::pin!(self.client.simple_query_raw(&sql).await.map_err(failed)?);
            while let Some(message) = messages.next().await {
                let message = message.map_err(failed)?;
                // A query that fails on its first row prints nothing.
                if let Some(names) =
                    names.take_if(|_| !matches!(message, SimpleQueryMessage::RowDescription(_)))
                {
                    output.columns(names).map_err(Error::output)?;
                }
                if let SimpleQueryMessage::Row(row) = message {
                    let cells = statement.columns().iter().enumerate().map(|(position, column)| {
                        Ok(row
                            .try_get(position)
                            .map_err(failed)?
                            .map_or(Cell::Null, |text| cell(text, column.type_())))
                    });
                    output.row(cells.collect::<Result<_, Error>>()?).map_err(Error::output)?;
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
        Type::NUMERIC if text.contains('.') => {
            Some(Cell::Number(text.trim_end_matches('0').trim_end_matches('.').into()))
        }
        Type::NUMERIC => Some(Cell::Number(text.into())),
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
