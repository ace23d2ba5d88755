//! added_content
