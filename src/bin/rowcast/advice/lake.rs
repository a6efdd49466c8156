//! Advice for the remedies of `rowcast_lake`.

use rowcast_lake::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    let advice = match remedy {
        Remedy::InstanceCredentials => {
            "set them, or pass --instance-credentials to use this machine's role"
        }
        Remedy::FixHeights => "for a node that runs, give every part the same --from and --height",
    };
    advice.to_owned()
}
