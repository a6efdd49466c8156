//! A worker on the official Rust SDK whose payloads pass through rowcast's codecs.
//!
//! It serves the activity `stamp` on the task queue `rust`, prints `ready` once connected and ends
//! on SIGTERM. The environment gives `TEMPORAL_ADDRESS` (host:port), `KEYRING` (a path) and
//! `COMPRESSION` (none, zlib or gzip).

use std::env;

use anyhow::{Context, Result};
use rowcast_payload::{Codecs, Keyring};
use rowcast_temporal_sdk::RowcastCodec;
use serde::{Deserialize, Serialize};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url};
use temporalio_common::data_converters::{
    DataConverter, DefaultFailureConverter, PayloadConverter,
};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Deserialize, Serialize)]
pub struct Parcel {
    secret: String,
    trail: Vec<String>,
}

pub struct Activities;

#[activities]
impl Activities {
    #[activity(name = "stamp")]
    pub async fn stamp(_: ActivityContext, mut parcel: Parcel) -> Result<Parcel, ActivityError> {
        parcel.trail.push("rust".to_owned());
        Ok(parcel)
    }
}

fn setting(name: &str) -> Result<String> {
    env::var(name).with_context(|| format!("reading {name}"))
}

#[tokio::main]
async fn main() -> Result<()> {
    let address = Url::parse(&format!("http://{}", setting("TEMPORAL_ADDRESS")?))?;
    let codecs = Codecs::new()
        .compress(setting("COMPRESSION")?.parse()?)
        .encrypt(Keyring::load(setting("KEYRING")?)?);
    let converter = DataConverter::new(
        PayloadConverter::default(),
        DefaultFailureConverter::new(true),
        RowcastCodec::new(codecs),
    );

    let runtime = Runtime::from_current_tokio(Default::default())?;
    let connection = Connection::connect(ConnectionOptions::new(address).build()).await?;
    let client =
        Client::new(connection, ClientOptions::new("default").data_converter(converter).build())?;
    let options = WorkerOptions::new("rust").register_activities(Activities).build();
    let mut worker = Worker::new(&runtime, client, options)?;

    // Listen before printing `ready`, so that a signal sent right after it ends the worker cleanly.
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = worker.shutdown_handle();
    tokio::spawn(async move {
        terminate.recv().await;
        shutdown();
    });

    println!("ready");
    Ok(worker.run().await?)
}
