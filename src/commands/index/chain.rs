//! Indexing a node's state.

use anyhow::Context;
use indicatif::HumanCount;
use rowcast_cosmos::{NodeSource, Options};
use rowcast_engine::Report;
use rowcast_sql::{Answer, Cell, Reader, Target, Writer};

use super::run_engine;
use crate::cli::IndexFlags;
use crate::config::Config;
use crate::decoding::Decoding;
use crate::{inputs, progress};

/// Returns the report of the last source.
pub(super) fn index(
    sources: Vec<NodeSource>,
    writer: &mut Writer,
    config: &Config,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Option<Report>> {
    let mut report = None;
    for mut source in sources {
        let label = format!("Reading {}", source.path().display());
        let result = run_engine(&mut source, writer, config, Some(label));
        let failures = result.iter().flat_map(|report| &report.failures).map(|(store, failure)| {
            format!(
                "store `{store}` has entries that did not decode, and so are in raw_entries and not in their table. There are {}; the first: {}",
                HumanCount(failure.count),
                failure.first_reason
            )
        });
        for warning in source.warnings().iter().cloned().chain(failures) {
            progress::warn(&warning);
            warnings.push(warning);
        }
        report = Some(match report {
            None => result?,
            Some(_) => result.with_context(|| {
                format!("the sources before {} are indexed, but it is not", source.path().display())
            })?,
        });
    }
    Ok(report)
}

pub(super) fn options(
    flags: &IndexFlags,
    config: &Config,
    decoding: &Decoding,
) -> anyhow::Result<Options> {
    let names = |given: &[String], configured: &[String]| {
        if given.is_empty() { configured } else { given }.to_vec()
    };
    let configured_hash = config.app_hash.as_deref().map(str::parse).transpose();

    let mut options = Options::default();
    options.renderer = decoding.options.renderer.clone();
    options.height = flags.height.or(config.height);
    options.app_hash =
        flags.app_hash.or(configured_hash.with_context(|| config.file.display().to_string())?);
    options.memory_stores = names(&flags.memory_store, &config.memory_store);
    options.only = names(&flags.only, &config.only);
    options.bech32_prefix = flags.bech32_prefix.clone().or(config.bech32_prefix.clone());
    options.module_versions =
        config.module_version.clone().into_iter().chain(flags.module_version.clone()).collect();
    for path in config.paths(&flags.layout, &config.layout) {
        options.layouts.extend(inputs::layouts(&path)?);
    }
    for path in config.paths(&flags.proto, &config.proto) {
        options.descriptors.push(inputs::descriptors(&path)?);
    }
    Ok(options)
}

/// A query that shows something of this chain: if it can, the top holders of its main denom.
pub(super) fn first_query(target: &Target) -> String {
    const DENOMS: [&str; 3] = [
        "select bond_denom from staking_params",
        "select denom from bank_supply where denom not like '%/%' order by amount desc limit 1",
        "select denom from bank_supply limit 1",
    ];
    // It is pasted into a shell, and anyone can name a denom.
    let is_plain = |denom: &str| {
        denom.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte))
    };
    let denom = Reader::open(target).ok().and_then(|mut reader| {
        reader.query("select 1 from bank_balances limit 1", &mut Answer::default()).ok()?;
        DENOMS.iter().find_map(|query| {
            let mut answer = Answer::default();
            reader.query(query, &mut answer).ok()?;
            match answer.rows.pop()?.pop()? {
                Cell::Text(denom) if is_plain(&denom) => Some(denom),
                _ => None,
            }
        })
    });
    match denom {
        Some(denom) => format!(
            "select address, amount from bank_balances where denom = '{denom}' order by amount desc limit 10"
        ),
        None => "select store, count(*) as entries from raw_entries group by store".to_owned(),
    }
}
