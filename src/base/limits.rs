//! Bounds on input, far above real use. `docs/limits.md` lists them.

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;

pub const INBOX_BYTES: u64 = 32 * MIB;
pub const DESIGN_BYTES: u64 = 4 * MIB;
pub const CONFIG_BYTES: u64 = MIB;
pub const ENTRY_BYTES: usize = MIB as usize;
pub const ENTRIES: usize = 100_000;
/// Levels of lists and quotes in markdown, and of collections in YAML and in a result.
pub const NESTING: usize = 64;
/// Nodes in a YAML document once its aliases are expanded.
pub const YAML_NODES: usize = 200_000;
pub const ITERATIONS: u32 = 100;
/// Files that one `each` may match.
pub const EACH_FILES: usize = 10_000;
pub const ATTEMPTS: u32 = 1000;
pub const CONCURRENCY: usize = 1024;
pub const RESULT_BYTES: u64 = MIB;
/// One line of an agent's event stream.
pub const EVENT_BYTES: usize = 16 * MIB as usize;
