//! branch_diff
