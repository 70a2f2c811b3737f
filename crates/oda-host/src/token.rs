//! The token that lets a client use the HTTP API.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use oda_core::{Code, Refusal};

use crate::clock::random_text;
use crate::private::staged;
use crate::{Paths, codec};

const TOKEN_LENGTH: usize = 40;

impl Paths {
    /// Made at first use, and the same for every copy and after every restart.
    pub fn token(&self) -> Result<String, Refusal> {
        let path = self.data.join("token");
        let token = read_or_create(&path)
            .map_err(|error| codec::write_failed(&format!("keep the token in {path:?}"), error))?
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

fn read_or_create(path: &Path) -> io::Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            // If another copy is first, its token counts.
            let _ = staged(path, &random_text(TOKEN_LENGTH))?.persist_noclobber(path);
            fs::read_to_string(path)
        }
        read => read,
    }
}
