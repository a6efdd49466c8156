use std::time::Duration;

use tokio_postgres::CancelToken;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Postgres, describe};
use crate::{Error, ErrorKind};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Cancels a [`Reader`](crate::Reader)'s query on its server, from any thread.
pub struct CancelHandle {
    token: CancelToken,
    tls: MakeRustlsConnect,
}

impl CancelHandle {
    pub(super) fn new(db: &Postgres) -> CancelHandle {
        CancelHandle { token: db.client.cancel_token(), tls: db.tls.clone() }
    }

    /// Asks the server to end the query that is running, if any. That query then fails.
    ///
    /// # Errors
    /// If the server cannot be reached.
    pub fn cancel(&self) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(failed)?.block_on(self.send())
    }

    pub(super) async fn send(&self) -> Result<(), Error> {
        let sent = tokio::time::timeout(TIME_LIMIT, self.token.cancel_query(self.tls.clone()));
        sent.await.map_err(failed)?.map_err(|error| failed(describe(&error)))
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("cannot cancel the query: {cause}"))
}
