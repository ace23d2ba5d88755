//! Compares fbatch with other job runners, in one run, as ratios. Linux only. `docs/speed.md` has
//! the method.
//!
//! `cargo bench --bench peers -- WORD…` keeps the measures whose name holds a word. A peer that is
//! not on `PATH` is left out. `FBATCH_BASELINE` may name another build of fbatch to compare with.
#![allow(clippy::unwrap_used)]

mod compare;
mod footprint;
mod history;
mod latency;
mod project;
mod scale;
mod throughput;
mod worktrees;

fn main() {
    let measures: [(&str, fn()); 11] = [
        ("drain", throughput::drain),
        ("fsyncs", throughput::fsyncs),
        ("tenfold", throughput::tenfold),
        ("save", latency::save_to_start),
        ("idle", footprint::idle),
        ("supervision", footprint::supervision),
        ("list", scale::list),
        ("design", scale::one_design),
        ("year", history::year),
        ("archived", history::archived),
        ("worktrees", worktrees::large_repository),
    ];

    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    for (name, measure) in measures {
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            println!("{name}");
            measure();
        }
    }
}
