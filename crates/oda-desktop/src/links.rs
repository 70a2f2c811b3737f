//! Where an address may lead. The window shows Oda's page and nothing else.

use url::{Origin, Url};

const MAX_LINK_BYTES: usize = 32 << 10;
/// Some mail programs obey other fields, such as `attach`, which would let a link pick a file to send.
const MAIL_FIELDS: [&str; 5] = ["to", "cc", "bcc", "subject", "body"];

#[derive(Debug, PartialEq)]
pub enum Destination {
    /// Oda's page, or a blob that it made for a download.
    Own,
    /// For the user's browser or mail program.
    Outside(Url),
    Refused,
}

pub fn destination(own: &Origin, address: &str) -> Destination {
    if address.len() > MAX_LINK_BYTES {
        return Destination::Refused;
    }
    let Ok(url) = Url::parse(address) else {
        return Destination::Refused;
    };
    if url.origin() == *own {
        return Destination::Own;
    }
    match url.scheme() {
        "http" | "https" => Destination::Outside(url),
        "mailto" => Destination::Outside(keep_safe_mail_fields(url)),
        _ => Destination::Refused,
    }
}

fn keep_safe_mail_fields(mut url: Url) -> Url {
    let mut kept = Vec::new();
    for field in url.query().unwrap_or_default().split('&') {
        if let Some((name, _)) = field.split_once('=')
            && MAIL_FIELDS.contains(&name.to_lowercase().as_str())
        {
            kept.push(field);
        }
    }
    let query = kept.join("&");
    if query.is_empty() {
        url.set_query(None);
    } else {
        url.set_query(Some(&query));
    }
    url.set_fragment(None);
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(address: &str) -> Destination {
        destination(
            &Url::parse("http://127.0.0.1:4711/#token=t")
                .unwrap()
                .origin(),
            address,
        )
    }

    fn outside(address: &str) -> Destination {
        Destination::Outside(Url::parse(address).unwrap())
    }

    #[test]
    fn the_page_and_its_blobs_stay_in_the_window() {
        for address in [
            "http://127.0.0.1:4711/",
            "HTTP://127.0.0.1:4711/chat/a",
            "blob:http://127.0.0.1:4711/1",
        ] {
            assert_eq!(check(address), Destination::Own, "{address}");
        }
    }

    #[test]
    fn another_origin_goes_outside_however_alike_it_looks() {
        for address in [
            "https://example.org/a?b=c#d",
            "http://127.0.0.1:47110/",
            "https://127.0.0.1:4711/",
            "http://localhost:4711/",
            "http://127.0.0.1:4711@example.org/",
            "mailto:a@example.org",
        ] {
            assert_eq!(check(address), outside(address));
        }
    }

    #[test]
    fn anything_but_web_and_mail_is_refused() {
        let long = format!("https://example.org/{}", "a".repeat(MAX_LINK_BYTES));
        for address in [
            "file:///notes.txt",
            "javascript:alert(1)",
            "data:text/html,a",
            "blob:https://example.org/1",
            "about:blank",
            "ssh://example.org",
            "--help",
            "",
            &long,
        ] {
            assert_eq!(check(address), Destination::Refused, "{address}");
        }
    }

    #[test]
    fn a_mail_link_cannot_attach_a_file() {
        let link = "mailto:a@example.org?Subject=a%20b&attach=notes.txt&%61ttach=notes.txt&body=c#&attach=notes.txt";
        assert_eq!(
            check(link),
            outside("mailto:a@example.org?Subject=a%20b&body=c")
        );
        assert_eq!(
            check("mailto:a@example.org?attach=notes.txt"),
            outside("mailto:a@example.org")
        );
    }
}
