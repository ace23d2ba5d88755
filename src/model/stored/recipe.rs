//! A recipe as a job stores it.
