//! Streams that the real programs wrote, recorded by `scripts/real-agents`.
