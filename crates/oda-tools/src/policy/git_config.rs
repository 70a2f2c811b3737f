//! Reading the values in a git config file.

use gix_config::File;
use gix_config::file::Metadata;

/// The values of `key` in these sections, whatever the subsection. A file that git could not read
/// has none.
pub fn values(config: &str, sections: &[&str], key: &str) -> Vec<String> {
    let Ok(file) =
        File::from_bytes_no_includes(config.as_bytes(), Metadata::api(), Default::default())
    else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for section in file.sections() {
        let name = section.header().name();
        if sections
            .iter()
            .any(|wanted| name.eq_ignore_ascii_case(wanted.as_bytes()))
        {
            found.extend(section.values(key).iter().map(ToString::to_string));
        }
    }
    found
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
