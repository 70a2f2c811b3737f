//! Builds the web page and compresses it for embedding. `ODA_WEB_DIST` names a page that is built already.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use flate2::Compression;
use flate2::write::GzEncoder;

/// The build must write nothing among these, or cargo would run it again each time.
const SOURCES: [&str; 6] = [
    "src",
    "public",
    "index.html",
    "package.json",
    "package-lock.json",
    "vite.config.ts",
];
const NEEDS_NODE: &str = "Oda's web page is built with Node.js 20.19 or newer and npm. Install them (https://nodejs.org, \
                          or your system's nodejs and npm packages) and build again";

fn main() -> ExitCode {
    if let Err(error) = build() {
        println!("cargo::error={error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn build() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed=ODA_WEB_DIST");
    let dist = match env::var_os("ODA_WEB_DIST") {
        Some(dist) => {
            println!("cargo::rerun-if-changed={}", dist.display());
            PathBuf::from(dist)
        }
        None => build_page(
            &Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../web"),
            out.join("dist"),
        )?,
    };
    let page = out.join("page");
    if page.exists() {
        fs::remove_dir_all(&page)?;
    }
    Ok(compress(&dist, &page)?)
}

fn build_page(web: &Path, dist: PathBuf) -> Result<PathBuf, Box<dyn Error>> {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", web.join(source).display());
    }
    let npm = |arguments: &[&str]| {
        let run = Command::new("npm")
            .args(arguments)
            .current_dir(web)
            .env("ODA_WEB_OUT", &dist)
            .stdout(io::stderr())
            .status();
        match run {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(format!(
                "`npm {}` failed in web/; its output is below. {NEEDS_NODE}",
                arguments.join(" ")
            )),
            Err(error) => Err(format!("cannot run npm: {error}. {NEEDS_NODE}")),
        }
    };
    let modified = |file: &str| {
        fs::metadata(web.join(file))
            .and_then(|metadata| metadata.modified())
            .ok()
    };
    if modified("node_modules/.package-lock.json") < modified("package-lock.json") {
        npm(&["ci", "--include=dev", "--no-audit", "--no-fund"])?;
    }
    npm(&["run", "build"])?;
    Ok(dist)
}

fn compress(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        fs::create_dir_all(to)?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            let entry = entry?;
            compress(&entry.path(), &to.join(entry.file_name()))
        });
    }
    let mut encoder = GzEncoder::new(fs::File::create(to)?, Compression::best());
    io::copy(&mut fs::File::open(from)?, &mut encoder)?;
    encoder.finish().map(drop)
}
