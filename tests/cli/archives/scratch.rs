//! The scratch folder is private, and goes however the run ends.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rowcast::{Indexer, Progress, Settings, Shutdown};

use super::Desk;
use crate::follow::wait_until;
use crate::harness::{BINARY, write};

/// An `index` that has unpacked the state, and waits for the archive's end, which is returned.
fn stalled(desk: &Desk, db: &str) -> (Child, Vec<u8>) {
    stalled_after(desk, "true", db)
}

fn stalled_after(desk: &Desk, script: &str, db: &str) -> (Child, Vec<u8>) {
    write(&desk.path("home/wasm/a.wasm"), vec![1; 200_000]);
    let mut tar = desk.shell("tar -cf - home/data home/wasm").output().unwrap().stdout;
    let (rest, earlier) = (tar.split_off(tar.len() - 50_000), desk.scratch_folders());
    let mut command = desk.shell(&format!("{script}; exec '{BINARY}' index - --db {db}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&tar).unwrap();
    let started = Instant::now();
    let has_begun = |folder: &std::path::PathBuf| {
        !earlier.contains(folder) && folder.join("content/home/data").exists()
    };
    while !desk.scratch_folders().iter().any(has_begun) {
        assert!(started.elapsed() < Duration::from_secs(120), "it never began");
        std::thread::sleep(Duration::from_millis(10));
    }
    (child, rest)
}

/// The tests themselves may run under `nohup`, or in a script's background.
fn is_ignored(desk: &Desk, signal: i32) -> bool {
    desk.shell(&format!("kill -{signal} $$")).status().unwrap().success()
}

#[test]
fn a_signal_removes_it() {
    let Some(desk) = Desk::new(&[]) else { return };
    let hangup = cfg!(target_os = "linux").then_some(1);
    for signal in [2, 15].into_iter().chain(hangup).filter(|signal| !is_ignored(&desk, *signal)) {
        let (mut child, _) = stalled(&desk, "a.db");
        assert_eq!(desk.scratch_folders()[0].metadata().unwrap().permissions().mode() & 0o077, 0);
        let _open = child.stdin.take();
        assert!(desk.shell(&format!("kill -{signal} {}", child.id())).status().unwrap().success());
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert!(desk.scratch_folders().is_empty() && !desk.path("a.db").exists());
    }
}

#[test]
fn the_next_run_removes_a_killed_ones_and_not_a_running_ones() {
    let Some(desk) = Desk::new(&[]) else { return };
    let (mut running, rest) = stalled(&desk, "running.db");
    let in_use = desk.scratch_folders();
    let (mut killed, _) = stalled(&desk, "killed.db");
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_eq!(desk.scratch_folders().len(), 2);

    assert!(desk.shell("index home").output().unwrap().status.success());
    assert_eq!(desk.scratch_folders(), in_use);
    running.stdin.take().unwrap().write_all(&rest).unwrap();
    assert!(running.wait().unwrap().success());
    assert!(desk.scratch_folders().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn an_ignored_signal_stays_ignored() {
    let Some(desk) = Desk::new(&[]) else { return };
    let (mut child, rest) = stalled_after(&desk, "trap '' HUP INT", "a.db");
    assert!(
        desk.shell(&format!("kill -1 {0}; kill -2 {0}", child.id())).status().unwrap().success()
    );
    child.stdin.take().unwrap().write_all(&rest).unwrap();
    assert!(child.wait().unwrap().success() && desk.path("a.db").exists());
}

#[test]
fn a_followers_second_signal_removes_it() {
    let Some(desk) = Desk::new(&["mkfifo"]) else { return };
    // The follower unpacks, and then waits for the writer of a pipe, where it cannot stop.
    let script = format!(
        "mkdir stream; tar -cf a home; mkfifo first second; echo '[' > first &
         exec '{BINARY}' index a stream first second --follow &> log"
    );
    let mut follower = desk.shell(&script).spawn().unwrap();
    let has_said =
        |phrase| std::fs::read_to_string(desk.path("log")).is_ok_and(|log| log.contains(phrase));
    wait_until(|| has_said("Reading histories") || follower.try_wait().unwrap().is_some());
    assert_eq!(desk.scratch_folders().len(), 1);
    let signals = format!("kill -2 {0}; kill -15 {0}", follower.id());
    assert!(desk.shell(&signals).status().unwrap().success());
    assert_eq!(follower.wait().unwrap().code(), Some(130));
    assert!(desk.scratch_folders().is_empty());
}

#[test]
fn only_what_a_run_of_this_user_and_machine_made_is_removed() {
    let Some(desk) = Desk::new(&[]) else { return };
    let (mut killed, _) = stalled(&desk, "killed.db");
    killed.kill().unwrap();
    killed.wait().unwrap();
    let script = "cd scratch; mv rowcast-scratch-* ../left
        copy() { cp -a ../left rowcast-scratch-$1; }
        copy open; chmod 755 *open
        copy remote; echo other.example > *remote/lock
        copy unnamed; : > *unnamed/lock
        copy foreign; chown -R 12345 *foreign 2> /dev/null || chmod 755 *foreign
        ln -s ../left rowcast-scratch-link
        copy notes; touch rowcast-scratch-notes/notes
        copy own
        (cd ..; index home > /dev/null); ls -d */*";
    let output = desk.shell(script).output().unwrap();
    let left = String::from_utf8(output.stdout).unwrap().replace("rowcast-scratch-", "");
    assert_eq!(
        Vec::from_iter(left.lines()).join(" "),
        "foreign/content foreign/lock link/content link/lock notes/notes open/content open/lock \
         remote/content remote/lock unnamed/content unnamed/lock"
    );
    assert!(!desk.path("scratch/rowcast-scratch-own").exists());
}

#[test]
fn the_library_reports_progress_and_stops_at_a_shutdown() {
    let Some(desk) = Desk::new(&[]) else { return };
    write(&desk.path("home/wasm/a.wasm"), vec![1; 2 << 20]);
    desk.run("tar -cf a.tar home");
    let settings =
        Settings::new(desk.path("a.db").display().to_string()).source(desk.path("a.tar"));

    let shutdown = Shutdown::new();
    let stop = |progress: Progress<'_>| {
        if matches!(progress, Progress::Unpacking { .. }) {
            shutdown.stop();
        }
    };
    assert!(Indexer::open(&settings).unwrap().run(&shutdown, stop).is_err());
    assert!(!desk.path("a.db").exists());

    let mut last = None;
    let watch = |progress: Progress<'_>| {
        if let Progress::Unpacking { read, total } = progress {
            last = Some((read, total));
        }
    };
    let report = Indexer::open(&settings).unwrap().run(&Shutdown::new(), watch).unwrap();
    let size = desk.path("a.tar").metadata().unwrap().len();
    assert!(last == Some((size, Some(size))) && report.entries["chain"]["bank"].decoded > 0);
}
