//! Reading the values in a git config file, in the syntax of git-config(1).

use std::iter::Peekable;
use std::str::Chars;

/// The values of `key` in these sections, whatever the subsection. A key that stands alone has an empty one.
pub fn values(config: &str, sections: &[&str], key: &str) -> Vec<String> {
    let config = config.replace("\r\n", "\n");
    let (mut rest, mut is_wanted, mut found) = (config.chars().peekable(), false, Vec::new());
    while let Some(&next) = rest.peek() {
        if next.is_ascii_alphabetic() {
            let (name, value) = (name(&mut rest), value(&mut rest));
            found.extend((is_wanted && name.eq_ignore_ascii_case(key)).then_some(value));
            continue;
        }
        rest.next();
        if next == '[' {
            let section = name(&mut rest);
            is_wanted = sections
                .iter()
                .any(|wanted| section.eq_ignore_ascii_case(wanted));
            text_until(&mut rest, ']');
        } else if matches!(next, '#' | ';') {
            rest.find(|&c| c == '\n');
        }
    }
    found
}

fn name(rest: &mut Peekable<Chars<'_>>) -> String {
    std::iter::from_fn(|| rest.next_if(|&c| c.is_ascii_alphanumeric() || c == '-')).collect()
}

fn value(rest: &mut Peekable<Chars<'_>>) -> String {
    while rest.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
    rest.next_if_eq(&'=');
    text_until(rest, '\n')
}

/// Reads to an unquoted `end` or the line's end, and drops quotes, escapes, a comment and the spaces around it.
fn text_until(rest: &mut Peekable<Chars<'_>>, end: char) -> String {
    let (mut text, mut length, mut is_quoted) = (String::new(), 0, false);
    while let Some(next) = rest
        .next()
        .filter(|&c| c != '\n' && (is_quoted || c != end))
    {
        match next {
            '#' | ';' if !is_quoted => {
                rest.find(|&c| c == '\n');
                break;
            }
            ' ' | '\t' if !is_quoted => {
                text.extend((length > 0).then_some(next));
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => text.extend(rest.next().and_then(|escaped| match escaped {
                '\n' => None,
                'n' => Some('\n'),
                't' => Some('\t'),
                'b' => Some('\u{8}'),
                other => Some(other),
            })),
            other => text.push(other),
        }
        length = text.len();
    }
    text.truncate(length);
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_read_as_git_reads_them() {
        let folder = tempfile::tempdir().unwrap();
        for config in [
            "[core]\n\thooksPath = .githooks # team hooks\n",
            "\u{feff}[Core] HOOKSPATH=a b ;c\r\n[other]\r\nhooksPath = no\r\n",
            "[core]\n# [other]\n; hooksPath = no\nbare\nhooksPath = \" a#b\"c\\\"\\\\ \nhooksPath = x\\\r\ny",
            "[alias \"a]#\\\"\"] x = \"[core]\" \\\nhooksPath = no\n[other][core]hooksPath=é",
        ] {
            std::fs::write(folder.path().join("config"), config).unwrap();
            let mut git = std::process::Command::new("git");
            git.args(["config", "--file", "config", "--get-all", "core.hooksPath"])
                .current_dir(folder.path());
            let expected = String::from_utf8(git.output().unwrap().stdout).unwrap();
            assert_eq!(
                super::values(config, &["core"], "hooksPath").join("\n") + "\n",
                expected
            );
        }
    }
}
