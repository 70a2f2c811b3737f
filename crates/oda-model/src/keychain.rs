//! The system's keychain. Both calls block, and may wait for the user to unlock it.

pub(crate) use platform::{fetch, store};

const SERVICE: &str = "oda";

#[cfg(target_os = "macos")]
mod platform {
    use super::SERVICE;
    use crate::Environment;

    pub fn store(environment: &Environment, account: &str, key: &str) -> bool {
        environment.system
            && keyring::Entry::new(SERVICE, account)
                .and_then(|entry| entry.set_password(key))
                .is_ok()
    }

    pub fn fetch(environment: &Environment, account: &str) -> Option<String> {
        if !environment.system {
            return None;
        }
        let entry = keyring::Entry::new(SERVICE, account).ok()?;
        entry.get_password().ok()
    }
}

/// The Secret Service, through libsecret's own command, which spares Oda a D-Bus client.
#[cfg(not(target_os = "macos"))]
mod platform {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::SERVICE;
    use crate::Environment;

    fn secret_tool(
        environment: &Environment,
        action: &[&str],
        account: &str,
        input: &str,
    ) -> Option<Vec<u8>> {
        // Without a session bus there is no Secret Service.
        environment.variable("DBUS_SESSION_BUS_ADDRESS")?;
        let mut command = Command::new(environment.program("secret-tool")?);
        command
            .args(action)
            .args(["service", SERVICE, "account", account]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let written = child.stdin.take()?.write_all(input.as_bytes());
        let output = child.wait_with_output().ok()?;
        (written.is_ok() && output.status.success()).then_some(output.stdout)
    }

    pub fn store(environment: &Environment, account: &str, key: &str) -> bool {
        secret_tool(environment, &["store", "--label=Oda"], account, key).is_some()
    }

    pub fn fetch(environment: &Environment, account: &str) -> Option<String> {
        String::from_utf8(secret_tool(environment, &["lookup"], account, "")?).ok()
    }
}
