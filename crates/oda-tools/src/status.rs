//! Which sandbox this machine has, found by starting one.

use std::io;

use oda_core::Permissions;

use crate::Options;
use crate::environment::{without_keys, without_secrets};
use crate::os::{StartError, advice_without_namespaces, describe_isolation};
use crate::secrets::Secrets;
use crate::workspace::Workspace;

#[derive(Clone, Debug, PartialEq)]
pub struct SandboxStatus {
    /// What it is built from. None if there is no sandbox.
    pub means: Option<String>,
    /// What is missing, why, and what follows from that.
    pub shortfall: Option<String>,
    /// What the user can do about it.
    pub advice: Option<String>,
    /// The user's variables that do not enter it, apart from the keys of model providers.
    pub withheld_variables: Vec<String>,
}

/// Blocks. The error is a passing one, such as a shortage.
pub fn sandbox_status(options: Options) -> io::Result<SandboxStatus> {
    let variables = without_keys(&options, &Secrets::default());
    let (_, withheld_variables) = without_secrets(&variables, &options);
    let workspace = Workspace::new(options);
    let (means, shortfall) = match workspace.environment(Permissions::ReadOnly) {
        Ok(environment) => (
            environment.isolation().map(describe_isolation),
            environment.shortfall(),
        ),
        Err(StartError::Refused(cause)) => (None, Some(without_sandbox(&cause))),
        Err(StartError::Failed(error)) => return Err(error),
    };
    workspace.close()();
    workspace.options.scratch.remove();
    let advice = shortfall.as_ref().and_then(|_| advice_without_namespaces());
    Ok(SandboxStatus {
        means,
        shortfall,
        advice,
        withheld_variables,
    })
}

pub fn without_sandbox(cause: &str) -> String {
    format!("There is no sandbox: {cause}. Every command asks for approval.")
}
