//! Limits on the size of input, far above real use. `docs/limits.md` lists them.

const KIB: u64 = 1024;
const MIB: u64 = 1024 * KIB;

pub const MAX_INBOX_BYTES: u64 = 32 * MIB;
pub const MAX_DESIGN_BYTES: u64 = 4 * MIB;
pub const MAX_CONFIG_BYTES: u64 = MIB;
pub const MAX_ENTRY_BYTES: usize = MIB as usize;
pub const MAX_ENTRIES: usize = 100_000;
/// Lines of the inbox, the summary or a design.
pub const MAX_LINES: usize = 1_000_000;
/// Lines of such a file that start a heading or a list item at the margin, as an entry does.
pub const MAX_TOP_LEVEL_BLOCKS: usize = 250_000;
/// Characters of such a file that markdown may give a meaning, such as `*`, `[` and `>`.
pub const MAX_MARKS: usize = 2_000_000;
/// Levels of lists and quotes in markdown, and of collections in YAML and in a result.
pub const MAX_NESTING: usize = 64;
/// Nodes in a YAML document once its aliases are expanded.
pub const MAX_YAML_NODES: usize = 200_000;
pub const MAX_ITERATIONS: u32 = 100;
/// Files that one `each` may match.
pub const MAX_EACH_FILES: usize = 10_000;
pub const MAX_ATTEMPTS: u32 = 1000;
pub const MAX_CONCURRENCY: usize = 1024;
pub const MAX_RESULT_BYTES: u64 = MIB;
/// One line of an agent's event stream.
pub const MAX_EVENT_BYTES: usize = 16 * MIB as usize;
