//! Runs attempts on the cluster.
