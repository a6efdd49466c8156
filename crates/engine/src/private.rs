//! The one rule for who may read a file with decrypted values, whichever sink writes it.

/// The Unix mode that a file or folder with decrypted values must have, if its mode is `mode`.
///
/// Until it `was_closed` once, its mode is the umask's doing, and only its owner may stay. After
/// that, a group was let in on purpose. What is open to all users is always closed.
pub fn private_mode(mode: u32, was_closed: bool) -> u32 {
    if was_closed && mode & 0o007 == 0 { mode } else { mode & !0o077 }
}
