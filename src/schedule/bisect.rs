//! Finds the branch that makes a check fail, with as few runs of the check as possible.

/// Returns an `n` such that the check fails with the first `n` branches merged, and passes with one
/// fewer. It is 0 if the check fails on the target itself.
///
/// The check is known to fail with all `count` branches. `passes(n)` runs it with the first `n`.
pub fn first_failing<E>(
    count: usize,
    mut passes: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let mut low = 0;
    let mut failing = count;

    while low < failing {
        let middle = low.midpoint(failing);
        if passes(middle)? {
            low = middle + 1;
        } else {
            failing = middle;
        }
    }
    Ok(failing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_culprit_among_thirty_is_found_in_five_checks() {
        for culprit in 0..=30 {
            let mut checks = 0;
            let found = first_failing(30, |merged| {
                checks += 1;
                Ok::<_, ()>(merged < culprit)
            });

            assert_eq!(found, Ok(culprit));
            assert!(checks <= 5, "{checks} checks for branch {culprit}");
        }
    }

    #[test]
    fn a_branch_is_blamed_only_if_the_check_passes_just_before_it() {
        for results in 0..1_u32 << 6 {
            let passes = |merged: usize| results & (1 << merged) != 0;
            let found = first_failing(6, |merged| Ok::<_, ()>(passes(merged))).unwrap();

            assert!(!passes(found));
            assert!(found == 0 || passes(found - 1));
        }
    }
}
