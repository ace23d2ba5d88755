//! Checks the laws of `src/source/laws.rs` on arbitrary text.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| fbatch::fuzz::inbox(data));
