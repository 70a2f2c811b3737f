//! The token that lets a client use the HTTP API.

use std::io::ErrorKind;

use oda_core::{Code, Refusal};

use crate::clock::random_text;
use crate::private::staged;
use crate::{Paths, codec};

const TOKEN_LENGTH: usize = 40;

impl Paths {
    /// Made at first use, and the same for every copy and after every restart.
    pub fn token(&self) -> Result<String, Refusal> {
        let path = self.data.join("token");
        let read = || std::fs::read_to_string(&path);
        let token = read().or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            // If another copy is first, its token counts.
            let _ = staged(&path, &random_text(TOKEN_LENGTH))?.persist_noclobber(&path);
            read()
        });
        let token = token
            .map_err(|error| codec::unsaved(&format!("keep the token in {path:?}"), error))?
            .trim()
            .to_owned();
        if token.len() < TOKEN_LENGTH / 2 || !token.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} holds no usable token; delete it to get a new one"),
            ));
        }
        Ok(token)
    }
}
