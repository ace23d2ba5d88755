//! user_state
