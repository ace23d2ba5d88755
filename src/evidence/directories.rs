//! The names of directories that several rules treat alike. Each rule adds those that only it can
//! afford to be wrong about.

/// Where most projects put what they build.
pub const BUILD_DIRS: &[&str] = &["_build", "build", "dist", "target"];

/// Where most projects install other people's packages.
pub const PACKAGE_DIRS: &[&str] = &[".venv", "node_modules", "vendor", "venv"];
