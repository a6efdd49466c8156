//! The one rule for who may read a file with decrypted values, whichever sink writes it.

/// The Unix mode that a file or folder with decrypted values must have, if its mode is `mode`.
///
/// Until it `was_closed` once, the umask chose its mode, so only its owner keeps access. After that,
/// a group's access was granted on purpose and stays. Access for all users is always removed.
pub fn private_mode(mode: u32, was_closed: bool) -> u32 {
    if was_closed && mode & 0o007 == 0 { mode } else { mode & !0o077 }
}
