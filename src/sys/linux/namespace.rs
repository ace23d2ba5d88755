//! The PID namespace that this process runs in.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::process::start_ticks;
use crate::sys::process::PidNamespace;

/// The kernel gives the machine's own namespace this fixed number.
const INITIAL_NAMESPACE: &str = "pid:[4026531836]";
/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub fn pid_namespace() -> Option<PidNamespace> {
    if fs::read_link("/proc/self/ns/pid").ok()? == Path::new(INITIAL_NAMESPACE) {
        return None;
    }

    let own_pid = std::process::id();
    let mut namespace = PidNamespace {
        own_pid,
        first_process_name: String::new(),
        age: None,
    };

    // A sandbox may keep the outer `/proc`, whose process 1 is another.
    if fs::read_link("/proc/self").ok()? == Path::new(&own_pid.to_string()) {
        let name = fs::read_to_string("/proc/1/comm").ok()?;
        let ticks = start_ticks(own_pid)?.saturating_sub(start_ticks(1)?);
        name.trim_end()
            .clone_into(&mut namespace.first_process_name);
        namespace.age = Some(TICK.saturating_mul(u32::try_from(ticks).unwrap_or(u32::MAX)));
    }
    Some(namespace)
}
