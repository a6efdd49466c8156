//! `rowcast payload`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use rowcast_payload::{
    Codec, Codecs, Content, Document, ErrorKind, Form, Keyring, MessageTypes, Payload, Renderer,
    Rendering, encoding,
};
use rowcast_table::document;
use serde_json::value::RawValue;

use crate::cli::{
    CompressionFlag, DecodeFlags, EncodeFlags, InputKind, KeyringFlag, MigrateFlags,
    PayloadCommand, PayloadForm, ReportFormat, ShowFlags,
};
use crate::config::Config;
use crate::inputs::{self, Input};
use crate::progress;
use crate::render::printable;

/// Apart from 1, a failure, and 2, a wrong flag.
const NEEDS_MIGRATION: u8 = 3;

pub(crate) fn run(
    command: PayloadCommand,
    config: &Config,
    out: &mut dyn Write,
) -> anyhow::Result<ExitCode> {
    match command {
        PayloadCommand::Encode(flags) => encode(&flags, config, out)?,
        PayloadCommand::Decode(flags) => decode(&flags, config, out)?,
        PayloadCommand::Show(flags) => show(&flags, config, out)?,
        PayloadCommand::Migrate(flags) => return migrate(&flags, config, out),
    }
    Ok(ExitCode::SUCCESS)
}

fn codecs(flag: &KeyringFlag, config: &Config) -> anyhow::Result<Codecs> {
    let keyring = config.keyring(flag.keyring.as_deref())?.map(Keyring::load).transpose()?;
    Ok(keyring.into_iter().fold(Codecs::new(), Codecs::encrypt))
}

fn writing_codecs(
    keyring: &KeyringFlag,
    compression: &CompressionFlag,
    config: &Config,
) -> anyhow::Result<Codecs> {
    if config.keyring(keyring.keyring.as_deref())?.is_none() {
        progress::warn("there is no --keyring, so nothing is encrypted");
    }
    Ok(codecs(keyring, config)?.compress(config.compression(compression)?))
}

fn read(file: Option<&Path>) -> anyhow::Result<(Document, Form, String)> {
    let Input { name, bytes } = Input::read(file)?;
    let (document, form) = Document::recognise(&bytes).context(name.clone())?;
    Ok((document, form, name))
}

fn write(
    document: &Document,
    chosen: Option<PayloadForm>,
    default: Form,
    out: &mut dyn Write,
) -> io::Result<()> {
    out.write_all(&document.to_bytes(chosen.map_or(default, |chosen| match chosen {
        PayloadForm::Json => Form::Json,
        PayloadForm::Base64 => Form::Base64,
        PayloadForm::Wire => Form::Wire,
    })))
}

fn encode(flags: &EncodeFlags, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let codecs = writing_codecs(&flags.keyring, &flags.compression, config)?;
    let types = inputs::message_types(&config.protos(&flags.proto.proto))?;
    let input = Input::read(flags.file.as_deref())?;
    let (mut document, form) = to_encode(flags, &types, &input).context(input.name)?;

    let payloads = match &mut document {
        Document::One(payload) => std::slice::from_mut(payload),
        Document::Many(list) => &mut list.payloads,
    };
    if payloads.iter().any(|payload| payload.encoding() == Some(encoding::ENCRYPTED)) {
        progress::warn(
            "the input is encrypted already, and gets another layer; `payload migrate` changes its key",
        );
    }
    if flags.name.len() > payloads.len() {
        bail!("there are {} names for {} arguments", flags.name.len(), payloads.len());
    }
    for (payload, name) in payloads.iter_mut().zip(&flags.name) {
        payload.metadata.insert("name".into(), name.clone().into());
    }
    let encoded = match document {
        Document::One(payload) => Document::One(codecs.encode(payload)?),
        Document::Many(list) => Document::Many(codecs.encode_all(list)?),
    };
    Ok(write(&encoded, flags.format, form, out)?)
}

fn to_encode(
    flags: &EncodeFlags,
    types: &MessageTypes,
    input: &Input,
) -> anyhow::Result<(Document, Form)> {
    let one = |payload: Payload| Ok((Document::One(payload), Form::Json));
    if let Some(name) = &flags.message_type {
        // No message starts with `{`, which would open a group; but one may start with a line feed.
        let is_text = |text: String| {
            text.starts_with('{')
                || (text.trim_start().starts_with('{') && json_values(input).is_ok())
        };
        let is_json = flags.kind.map_or_else(
            || document::text(&input.name, &input.bytes).is_ok_and(is_text),
            |kind| kind == InputKind::Json,
        );
        let bytes = if is_json {
            types.to_binary(name, document::text(&input.name, &input.bytes)?.as_bytes())?
        } else {
            input.bytes.clone()
        };
        return one(Payload::new(encoding::PROTOBUF, bytes).with("messageType", name.as_str()));
    }
    // A value may have a `data` member too, so without --as only what states its encoding counts.
    let states_encodings = |(document, _): &(Document, Form)| {
        !document.payloads().is_empty()
            && document.payloads().iter().all(|payload| payload.encoding().is_some())
    };
    match (flags.kind, Document::recognise(&input.bytes)) {
        (Some(InputKind::Bytes), _) => one(Payload::new(encoding::BYTES, input.bytes.clone())),
        (Some(InputKind::Payloads), found) => Ok(found?),
        (None, Ok(found))
            if states_encodings(&found) && !input.bytes.trim_ascii_start().starts_with(b"\"") =>
        {
            Ok(found)
        }
        _ => {
            let payload = |json: String| {
                if json == "null" {
                    Payload::new(encoding::NULL, [])
                } else {
                    Payload::new(encoding::JSON, json)
                }
            };
            match <[Payload; 1]>::try_from(
                json_values(input)?.into_iter().map(payload).collect::<Vec<_>>(),
            ) {
                Ok([only]) => one(only),
                Err(several) => Ok((Document::Many(several.into()), Form::Json)),
            }
        }
    }
}

/// At least one, each exactly as it is written.
fn json_values(input: &Input) -> anyhow::Result<Vec<String>> {
    const ADVICE: &str =
        "this is neither JSON nor a payload; to encode it as it is, pass --as bytes";
    let text = document::text(&input.name, &input.bytes).ok().context(ADVICE)?;
    let values = serde_json::Deserializer::from_str(&text)
        .into_iter::<&RawValue>()
        .map(|value| value.map(|value| value.get().to_owned()));
    match values.collect::<Result<Vec<_>, _>>() {
        Ok(values) if values.is_empty() => bail!(ADVICE),
        Ok(values) => Ok(values),
        Err(error) => bail!("line {}, column {}: {ADVICE}", error.line(), error.column()),
    }
}

fn renderer(
    codecs: Codecs,
    proto: &[std::path::PathBuf],
    config: &Config,
) -> anyhow::Result<Renderer> {
    Ok(Renderer::new(codecs).types(inputs::message_types(&config.protos(proto))?))
}

fn decode(flags: &DecodeFlags, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let codecs = codecs(&flags.keyring, config)?;
    let renderer = renderer(codecs.clone(), &flags.proto.proto, config)?;
    let (document, form, name) = read(flags.file.as_deref())?;
    let plain = match document {
        Document::One(payload) => codecs.decode(payload).map(Document::One),
        Document::Many(list) => codecs.decode_all(list).map(Document::Many),
    };
    let plain = plain.context(name.clone())?;
    if flags.format.is_some() {
        return Ok(write(&plain, flags.format, form, out)?);
    }

    let renderings = renderer.render_all(plain.payloads());
    let values: Vec<String> =
        renderings.iter().map(Rendering::value_json).collect::<Result<_, _>>().context(name)?;
    match (&plain, renderings.first().map(|only| &only.content)) {
        (Document::Many(_), _) => writeln!(out, "[{}]", values.join(","))?,
        (_, Some(Content::Bytes(bytes))) => out.write_all(bytes)?,
        (_, Some(Content::Text(text))) => writeln!(out, "{text}")?,
        _ => writeln!(out, "{}", values.concat())?,
    }
    Ok(())
}

fn show(flags: &ShowFlags, config: &Config, out: &mut dyn Write) -> anyhow::Result<()> {
    let has_keyring = config.keyring(flags.keyring.keyring.as_deref())?.is_some();
    let renderer = renderer(codecs(&flags.keyring, config)?, &flags.proto.proto, config)?;
    let files: Vec<Option<&Path>> = if flags.files.is_empty() {
        vec![None]
    } else {
        flags.files.iter().map(|file| Some(file.as_path())).collect()
    };
    let mut shown: Vec<(String, Rendering)> = Vec::new();
    for file in &files {
        let (document, _, name) = read(*file)?;
        shown.extend(
            renderer
                .render_all(document.payloads())
                .into_iter()
                .map(|rendering| (name.clone(), rendering)),
        );
    }

    match flags.format.or(config.format()).unwrap_or_default() {
        ReportFormat::Json => writeln!(
            out,
            "[{}]",
            shown.iter().map(|(_, rendering)| rendering.to_json()).collect::<Vec<_>>().join(",\n")
        )?,
        ReportFormat::Table => {
            for file in shown.chunk_by(|a, b| a.0 == b.0) {
                if files.len() > 1 {
                    writeln!(out, "== {}", printable(&file[0].0))?;
                }
                file.iter().try_for_each(|(_, rendering)| writeln!(out, "{rendering}"))?;
            }
        }
    }
    // Seeing which key is needed is what one does without a keyring, and no failure.
    let mut errors = shown.iter().filter_map(|(name, rendering)| Some((name, rendering.error()?)));
    match errors.find(|(_, error)| has_keyring || error.kind() != ErrorKind::UnknownKey) {
        Some((name, error)) => Err(error).context(name.clone()),
        None => Ok(()),
    }
}

fn migrate(flags: &MigrateFlags, config: &Config, out: &mut dyn Write) -> anyhow::Result<ExitCode> {
    let codecs = writing_codecs(&flags.keyring, &flags.compression, config)?;
    let (document, form, name) = read(flags.file.as_deref())?;
    let migrations = codecs.migrate_all(document.payloads().to_vec().into()).context(name)?;
    let (total, changed) =
        (migrations.len(), migrations.iter().filter(|migration| migration.changed).count());
    if flags.check {
        writeln!(out, "{changed} of {total} payloads need migrating")?;
        return Ok(ExitCode::from(if changed > 0 { NEEDS_MIGRATION } else { 0 }));
    }
    let mut payloads: Vec<Payload> =
        migrations.into_iter().map(|migration| migration.payload).collect();
    let migrated = match document {
        Document::One(_) => Document::One(payloads.remove(0)),
        Document::Many(_) => Document::Many(payloads.into()),
    };
    write(&migrated, flags.format, form, out)?;
    let _ = writeln!(io::stderr(), "{changed} of {total} payloads rewritten");
    Ok(ExitCode::SUCCESS)
}
