//! branch_contents
