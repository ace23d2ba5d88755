//! What each layer may refer to.

/// The top-level modules, lowest first. Each may import only from those before it.
pub const MODULES: [&str; 28] = [
    "base",
    "sys",
    "model",
    "evidence",
    "source",
    "recipe",
    "schedule",
    "report",
    "fs",
    "process",
    "http",
    "ledger",
    "git",
    "watch",
    "analysis",
    "project",
    "landing",
    "worker",
    "executor",
    "publish",
    "notification",
    "terminal",
    "cluster",
    "ops",
    "doctor",
    "runner",
    "mcp",
    "cli",
];

/// The modules whose results depend on their arguments alone.
const PURE_MODULES: [&str; 6] = [
    "model", "evidence", "source", "recipe", "schedule", "report",
];

/// What reaches the disk, the network, other processes, the environment or a clock.
const IO_AND_CLOCKS: &[&str] = &[
    "crate::base::clock",
    "crate::base::poll",
    "crate::sys",
    "std::env",
    "std::fs",
    "std::io::stderr",
    "std::io::stdin",
    "std::io::stdout",
    "std::net::TcpListener",
    "std::net::TcpStream",
    "std::process",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "git2",
    "ignore",
    "tempfile",
    "tokio",
    "reqwest",
    "walkdir",
    "which",
    "eprint!",
    "eprintln!",
    "print!",
    "println!",
    ".canonicalize",
    ".exists",
    ".is_dir",
    ".is_file",
    ".is_symlink",
    ".metadata",
    ".read_dir",
    ".read_link",
    ".symlink_metadata",
    ".try_exists",
];

/// Functions that read a clock or the environment, on types that are otherwise plain data.
const IMPURE_CONSTRUCTORS: &[&str] = &[
    "Secrets::from_environment",
    "TimeZone::system",
    "TimeZone::try_system",
    "Timestamp::now",
    "Zoned::now",
];

/// What differs between operating systems.
const SYSTEM_CALLS: &[&str] = &[
    "fs2",
    "libc",
    "rustix",
    "signal_hook",
    "std::os",
    "tokio::net::unix",
    "tokio::signal",
    "unsafe",
];

/// Whether code in a top-level module breaks a rule by referring to a path.
pub type Rule = fn(module: &str, path: &str) -> bool;

pub fn is_upward_import(module: &str, path: &str) -> bool {
    let Some(rest) = path.strip_prefix("crate::") else {
        return false;
    };

    let target = rest.split("::").next().unwrap();
    let rank = |name| MODULES.iter().position(|known| *known == name);
    // Whatever is not a module belongs to the crate's root, which is above them all.
    rank(target).is_none() || rank(target) > rank(module)
}

pub fn is_impure(module: &str, path: &str) -> bool {
    PURE_MODULES.contains(&module)
        && (is_within(path, IO_AND_CLOCKS)
            || IMPURE_CONSTRUCTORS.iter().any(|name| path.ends_with(name)))
}

pub fn is_stray_system_call(module: &str, path: &str) -> bool {
    module != "sys" && is_within(path, SYSTEM_CALLS)
}

fn is_within(path: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| {
        path.strip_prefix(prefix)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    })
}
