//! Advice for the remedies of `rowcast_temporal`.

use rowcast_temporal::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    let advice = match remedy {
        Remedy::CodecAuthorization => "check TEMPORAL_CODEC_AUTH",
        Remedy::GiveEarlierDefinitions => "give the --proto that it was indexed with",
        Remedy::GiveEarlierKeys => {
            "give the keys, the --proto or the codec endpoint that it was indexed with"
        }
        Remedy::OneNamespace => "leave out --namespace, or the namespace in the URL",
        Remedy::OtherNamespace => "give it another --namespace to keep both",
        Remedy::Redecode => "run `rowcast redecode` to apply the new setting to it",
        Remedy::RedecodeWithCodecServer => {
            "once it is mended, `rowcast redecode` with the same endpoint fills them in"
        }
        Remedy::RedecodeWithKeys => "`rowcast redecode --keyring FILE` fills them in",
    };
    advice.to_owned()
}
