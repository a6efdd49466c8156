//! What tests need from outside, which `scripts/test` provides. Without it, they say so and skip.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use tempfile::TempDir;

/// Says that the current test is skipped for lack of `what`, or fails it if skips are forbidden.
pub fn skip<T>(what: &str) -> Option<T> {
    assert!(std::env::var_os("ROWCAST_TEST_NO_SKIPS").is_none(), "this test needs {what}");
    // Past the test harness, which hides the output of tests that pass.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs {what}");
    None
}

pub(crate) fn variable(name: &str, what: &str) -> Option<String> {
    std::env::var(name).ok().or_else(|| skip(&format!("{what}; run scripts/test")))
}

/// The URL of a throwaway PostgreSQL server on loopback, as its superuser.
pub fn postgres_url() -> Option<String> {
    variable("ROWCAST_TEST_POSTGRES", "PostgreSQL")
}

/// The folder with that server's `ca.crt`, a `client.crt` and `client.key`, and `other.crt`.
pub fn certificates() -> Option<PathBuf> {
    variable("ROWCAST_TEST_CERTIFICATES", "PostgreSQL with TLS").map(PathBuf::from)
}

/// `path` under the output of `interop/write-fixtures`.
pub fn interop(path: &str) -> Option<PathBuf> {
    variable("ROWCAST_TEST_INTEROP", "the fixtures that Go writes")
        .map(|root| Path::new(&root).join(path))
}

/// `path` under the real nodes' data, which is not ours to publish and lies beside the checkout.
pub fn shared(path: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3)?.join("shared/data");
    if root.is_dir() { Some(root.join(path)) } else { skip("real nodes' data in ../shared/data") }
}

/// Unpacks a `.tar.gz` into a temporary folder.
pub fn unpack(archive: &Path) -> TempDir {
    let folder = TempDir::new().unwrap();
    tar::Archive::new(GzDecoder::new(File::open(archive).unwrap())).unpack(folder.path()).unwrap();
    folder
}
