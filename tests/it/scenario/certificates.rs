//! Certificates for the tests' own servers.

use std::process::Command;

use super::Scenario;

impl Scenario {
    /// Writes `NAME.pem` and `NAME.key` in the scenario's home.
    pub fn issue_certificate(&self, name: &str, more_args: &str) {
        let args = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {more_args}"
        );
        let output = Command::new("openssl")
            .current_dir(self.base().join("home"))
            .args(args.split_whitespace())
            .output()
            .expect("install openssl");

        assert!(output.status.success(), "{output:?}");
    }
}
