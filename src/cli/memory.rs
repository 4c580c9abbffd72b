//! Gives freed memory back to the system while the process is large.
//!
//! The allocator keeps freed memory for a few seconds, because taking it anew would slow ingest by a fifth. Under a
//! flood, that much lies idle beside what is in use.

use std::{fs, thread, time::Duration};

use mimalloc::sys::mi_option_purge_delay;

const LARGE_KIB: u64 = 320 << 10;
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Does nothing on a system that has no `/proc`.
pub fn keep_small() {
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    thread::spawn(move || {
        while let Some(is_large) = resident_kib().map(|kib| kib > LARGE_KIB) {
            if is_large {
                mimalloc::collect(true);
            }
            mimalloc::option_set(mi_option_purge_delay, if is_large { 0 } else { usual_delay });
            thread::sleep(LOOK_EVERY);
        }
    });
}

fn resident_kib() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}
