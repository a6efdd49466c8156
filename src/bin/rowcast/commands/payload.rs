//! `rowcast payload`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use rowcast::{Error, Settings};
use rowcast_payload::{
    Allowance, Codec, Codecs, Content, Document, ErrorKind, Form, Keyring, MessageTypes, Payload,
    Renderer, Rendering, Reservation, encoding,
};
use rowcast_temporal::KeyScan;
use serde_json::value::RawValue;

use super::report::wants_json;
use crate::cli::{DecodeFlags, EncodeFlags, InputKind, MigrateFlags, PayloadCommand, ShowFlags};
use crate::input::Input;
use crate::render::printable;

/// Apart from 1, a failure, and 2, a wrong flag.
const NEEDS_MIGRATION: u8 = 3;

pub(super) fn run(
    command: &PayloadCommand,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    match command {
        PayloadCommand::Encode(flags) => encode(flags, settings, out)?,
        PayloadCommand::Decode(flags) => decode(flags, settings, out)?,
        PayloadCommand::Show(flags) => show(flags, settings, out)?,
        PayloadCommand::Migrate(flags) => return migrate(flags, settings, out),
    }
    Ok(ExitCode::SUCCESS)
}

fn keyring(settings: &Settings) -> Result<Option<Keyring>, Error> {
    Ok(settings.general_keyring()?.map(Keyring::load).transpose()?)
}

fn codecs(settings: &Settings) -> Result<Codecs, Error> {
    Ok(keyring(settings)?.into_iter().fold(Codecs::new(), Codecs::encrypt))
}

fn writing_codecs(keyring: Option<Keyring>, settings: &Settings) -> Result<Codecs, Error> {
    if keyring.is_none() {
        tracing::warn!("there is no --keyring, so nothing is encrypted");
    }
    let codecs = keyring.into_iter().fold(Codecs::new(), Codecs::encrypt);
    Ok(codecs.compress(settings.compression.unwrap_or_default()))
}

fn read(file: Option<&Path>) -> Result<(Document, Form, String), Error> {
    let Input { name, bytes } = Input::read(file)?;
    let (document, form) = Document::recognise(&bytes).map_err(Error::within(&name))?;
    Ok((document, form, name))
}

fn encode(flags: &EncodeFlags, settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let codecs = writing_codecs(keyring(settings)?, settings)?;
    let types = settings.message_types()?;
    let input = Input::read(flags.file.as_deref())?;
    let (mut document, form) =
        to_encode(flags, &types, &input).map_err(Error::within(&input.name))?;

    let payloads = match &mut document {
        Document::One(payload) => std::slice::from_mut(payload),
        Document::Many(list) => &mut list.payloads,
    };
    if payloads.iter().any(|payload| payload.encoding() == Some(encoding::ENCRYPTED)) {
        tracing::warn!(
            "the input is encrypted already, and gets another layer; `payload migrate` changes its key"
        );
    }
    if flags.name.len() > payloads.len() {
        let message =
            format!("there are {} names for {} arguments", flags.name.len(), payloads.len());
        return Err(Error::settings(message));
    }
    for (payload, name) in payloads.iter_mut().zip(&flags.name) {
        payload.metadata.insert("name".into(), name.clone().into());
    }
    let encoded = match document {
        Document::One(payload) => Document::One(codecs.encode(payload)?),
        Document::Many(list) => Document::Many(codecs.encode_all(list)?),
    };
    Ok(out.write_all(&encoded.to_bytes(flags.format.unwrap_or(form)))?)
}

fn to_encode(
    flags: &EncodeFlags,
    types: &MessageTypes,
    input: &Input,
) -> Result<(Document, Form), Error> {
    let one = |payload: Payload| Ok((Document::One(payload), Form::Json));
    if let Some(name) = &flags.message_type {
        // No message starts with `{`, which would open a group; but one may start with a line feed.
        let is_text = |text: String| {
            text.starts_with('{')
                || (text.trim_start().starts_with('{') && json_values(input).is_ok())
        };
        let is_json = flags
            .kind
            .map_or_else(|| input.text().is_ok_and(is_text), |kind| kind == InputKind::Json);
        let bytes = if is_json {
            types.to_binary(name, input.text()?.as_bytes())?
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
            let payload = |json: String| match json.as_str() {
                "null" => Payload::new(encoding::NULL, []),
                _ => Payload::new(encoding::JSON, json),
            };
            let payloads: Vec<Payload> = json_values(input)?.into_iter().map(payload).collect();
            match <[Payload; 1]>::try_from(payloads) {
                Ok([only]) => one(only),
                Err(several) => Ok((Document::Many(several.into()), Form::Json)),
            }
        }
    }
}

/// At least one, each exactly as it is written.
fn json_values(input: &Input) -> Result<Vec<String>, Error> {
    const ADVICE: &str =
        "this is neither JSON nor a payload; to encode it as it is, pass --as bytes";
    let text = input.text().map_err(|_| Error::settings(ADVICE))?;
    let values = serde_json::Deserializer::from_str(&text)
        .into_iter::<&RawValue>()
        .map(|value| value.map(|value| value.get().to_owned()));
    let values: Vec<String> = values.collect::<Result<_, _>>().map_err(|error| {
        Error::settings(format!("line {}, column {}: {ADVICE}", error.line(), error.column()))
    })?;
    if values.is_empty() { Err(Error::settings(ADVICE)) } else { Ok(values) }
}

fn decode(flags: &DecodeFlags, settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    // Layers come off first and nested lists later, and both draw on one limit.
    let allowance = Allowance::with_limit(Reservation::LARGE_BYTES);
    let codecs = codecs(settings)?.allowance(allowance);
    let renderer = Renderer::new(codecs.clone()).types(settings.message_types()?);
    let (document, _, name) = read(flags.file.as_deref())?;
    protect_output(&renderer);
    let plain = match document {
        Document::One(payload) => codecs.decode(payload).map(Document::One),
        Document::Many(list) => codecs.decode_all(list).map(Document::Many),
    };
    let plain = plain.map_err(Error::within(&name))?;
    if let Some(form) = flags.format {
        return Ok(out.write_all(&plain.to_bytes(form))?);
    }

    let is_list = matches!(plain, Document::Many(_));
    let renderings = renderer.render_all(plain.payloads());
    drop(plain);
    if let Some(error) = renderings.iter().find_map(Rendering::error) {
        return Err(Error::within(name)(error));
    }
    if is_list {
        write!(out, "[")?;
    }
    for (position, rendering) in renderings.into_iter().enumerate() {
        let comma = if position > 0 { "," } else { "" };
        match &rendering.content {
            Content::Bytes(bytes) if !is_list => return Ok(out.write_all(bytes)?),
            Content::Text(text) if !is_list => write!(out, "{text}")?,
            _ => write!(out, "{comma}{}", rendering.into_value_json()?)?,
        }
    }
    Ok(writeln!(out, "{}", if is_list { "]" } else { "" })?)
}

/// A shell makes the file of `> values.json` readable by all, and decrypted values are about to go there.
fn protect_output(renderer: &Renderer) {
    #[cfg(unix)]
    if renderer.has_keys() {
        use std::os::fd::AsFd;
        use std::os::unix::fs::PermissionsExt;
        let protect = || {
            let file = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let about = file.metadata()?;
            let mode = about.permissions().mode();
            // What `>>` adds to may have been closed, and then shared.
            let closed = rowcast_engine::private_mode(mode, about.len() > 0);
            if about.is_file() && closed != mode {
                file.set_permissions(PermissionsExt::from_mode(closed))?;
            }
            io::Result::Ok(())
        };
        if let Err(error) = protect() {
            tracing::warn!("cannot make the output file private: {error}");
        }
    }
}

fn show(flags: &ShowFlags, settings: &Settings, out: &mut dyn Write) -> Result<(), Error> {
    let renderer = Renderer::new(codecs(settings)?).types(settings.message_types()?);
    let has_keyring = settings.general_keyring()?.is_some();
    let files = if flags.files.is_empty() { &["-".into()] } else { &flags.files[..] };
    // Every file is checked before anything is printed, and only one is unpacked at a time.
    let mut piped = Vec::new();
    for file in files {
        let input = read(Some(file))?;
        piped.push((file == "-" || !file.is_file()).then_some(input));
    }
    protect_output(&renderer);
    let is_json = wants_json(settings);
    let (mut separator, mut failure) = ("", None);
    if is_json {
        write!(out, "[")?;
    }
    for (file, piped) in files.iter().zip(piped) {
        let (document, _, name) = piped.map_or_else(|| read(Some(file)), Ok)?;
        if !is_json && files.len() > 1 && !document.payloads().is_empty() {
            writeln!(out, "== {}", printable(&name))?;
        }
        for rendering in renderer.render_all(document.payloads()) {
            if is_json {
                write!(out, "{}{}", std::mem::replace(&mut separator, ",\n"), rendering.to_json())?;
            } else {
                writeln!(out, "{rendering}")?;
            }
            // Seeing which key is needed is what one does without a keyring, and no failure.
            if let Some(error) = rendering.error()
                && (has_keyring || error.kind() != ErrorKind::UnknownKey)
            {
                failure.get_or_insert_with(|| Error::within(&name)(error));
            }
        }
    }
    if is_json {
        writeln!(out, "]")?;
    }
    failure.map_or(Ok(()), Err)
}

fn migrate(
    flags: &MigrateFlags,
    settings: &Settings,
    out: &mut dyn Write,
) -> Result<ExitCode, Error> {
    let keyring = keyring(settings)?;
    let codecs = writing_codecs(keyring.clone(), settings)?;
    let (document, form, name) = read(flags.file.as_deref())?;
    let migrations =
        codecs.migrate_all(document.payloads().to_vec().into()).map_err(Error::within(&name))?;
    let (total, changed) =
        (migrations.len(), migrations.iter().filter(|migration| migration.changed).count());
    let mut payloads: Vec<Payload> =
        migrations.into_iter().map(|migration| migration.payload).collect();
    let stranded = keyring.map_or(0, |keyring| count_under_other_keys(&payloads, &keyring));
    if stranded > 0 {
        tracing::error!(
            "{stranded} of {total} payloads have another key's ciphertext inside their values, which only the application can rewrite"
        );
    }
    let status =
        |unfinished: usize| ExitCode::from(if unfinished > 0 { NEEDS_MIGRATION } else { 0 });
    if flags.check {
        writeln!(out, "{changed} of {total} payloads need migrating")?;
        return Ok(status(changed + stranded));
    }
    let migrated = match document {
        Document::One(_) => Document::One(payloads.remove(0)),
        Document::Many(_) => Document::Many(payloads.into()),
    };
    out.write_all(&migrated.to_bytes(flags.format.unwrap_or(form)))?;
    tracing::info!("{changed} of {total} payloads rewritten");
    Ok(status(stranded))
}

/// How many of `payloads` still need a key that is not the active one.
fn count_under_other_keys(payloads: &[Payload], keyring: &Keyring) -> usize {
    let active = keyring.active().map(|id| Keyring::fingerprint(id.as_bytes()));
    let needs_another = |payload: &&Payload| {
        let needed = KeyScan::of(&[payload.to_bytes()], keyring).keys;
        needed.iter().any(|key| Some(key) != active.as_ref())
    };
    payloads.iter().filter(needs_another).count()
}
