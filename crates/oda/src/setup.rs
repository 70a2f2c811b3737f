//! `oda models`, `oda setup` and `oda doctor`.

use std::io::{self, IsTerminal, Read};

use oda_core::Refusal;
use oda_host::{Choice, Finding, Host, Listing, SetupResult};

use crate::cli::SetupArgs;
use crate::exit::{Ending, Exit, Failure};
use crate::output::{ask, by_number, note, say, say_json, show_start};

const MAX_KEY_BYTES: u64 = 16 << 10;
/// What the user picks for a server that belongs to no preset. The engine then names it.
const OTHER: &str = "other";

pub async fn models(host: &Host, json: bool) -> Ending {
    let listings = host.models().await;
    if json {
        say_json(&listings)?;
        return Ok(Exit::Done);
    }
    for listing in &listings {
        say_models(&listing.provider, &listing.models)?;
    }
    for listing in listings.iter().filter(|listing| !listing.ready) {
        note(format!("{}: {}", listing.provider, readiness(listing)));
    }
    if !listings.iter().any(|listing| listing.ready) {
        note("No model can be reached. `oda setup` helps you to choose one.");
    }
    Ok(Exit::Done)
}

pub async fn update_prices(host: &Host, url: Option<String>) -> Ending {
    host.update_prices(url.as_deref()).await?;
    say(format!(
        "The prices are now those of {}.",
        host.preferences().prices_date
    ))?;
    Ok(Exit::Done)
}

fn say_models(provider: &str, models: &[String]) -> io::Result<()> {
    for model in models {
        say(format!("{provider}/{model}"))?;
    }
    Ok(())
}

fn readiness(listing: &Listing) -> String {
    if listing.ready {
        "ready".to_owned()
    } else if listing.needs_key
        && let Some(variable) = &listing.key_variable
    {
        format!("needs a key ({variable})")
    } else if let Some(problem) = &listing.problem {
        problem.clone()
    } else {
        "not reachable".to_owned()
    }
}

/// The provider and the model in `PROVIDER` or `PROVIDER/MODEL`.
fn split_name(name: Option<&str>) -> (Option<&str>, Option<&str>) {
    match name.and_then(|name| name.split_once('/')) {
        Some((provider, model)) => (Some(provider), Some(model)),
        None => (name, None),
    }
}

pub async fn set_up(host: &Host, arguments: SetupArgs) -> Ending {
    let interactive = io::stdin().is_terminal() && !arguments.key_stdin;
    let (named_provider, named_model) = split_name(arguments.model.as_deref());
    let mut base_url = arguments.base_url;
    let mut key = None;
    if arguments.key_stdin {
        key = Some(io::read_to_string(io::stdin().take(MAX_KEY_BYTES))?);
    }
    let listings = if interactive {
        host.models().await
    } else {
        Vec::new()
    };
    let provider = match named_provider {
        Some(provider) => provider.to_owned(),
        None if base_url.is_some() => String::new(),
        None if interactive => Some(pick_provider(&listings)?)
            .filter(|name| name != OTHER)
            .unwrap_or_default(),
        None => {
            return Err(Refusal::invalid("name a model, as in: oda setup PROVIDER/MODEL").into());
        }
    };
    if interactive {
        let listing = listings.iter().find(|listing| listing.provider == provider);
        if listing.is_none_or(|listing| listing.address.is_none() && !listing.local)
            && base_url.is_none()
        {
            let form = listing.and_then(|listing| listing.address_form.as_deref());
            let example = form.map_or("http://127.0.0.1:8080/v1".to_owned(), |form| {
                form.replace("{}", "…")
            });
            base_url = ask(&format!("Its address, such as {example}:"))?;
        }
        if listing.is_none_or(|listing| listing.needs_key && !listing.ready) {
            key = Some(rpassword::prompt_password(
                "Its key (not shown; Enter for none): ",
            )?);
        }
    }

    let choice = |model| Choice {
        provider: provider.clone(),
        base_url: base_url.clone(),
        key: key.clone(),
        model,
        keep_default: false,
    };
    let model = match named_model {
        Some(model) => model.to_owned(),
        None => {
            let SetupResult {
                provider,
                models,
                remote_models,
                ..
            } = host.set_up(choice(None)).await?;
            if !interactive {
                say_models(&provider, &models)?;
                return Err(Refusal::invalid("name one of these models to save it").into());
            }
            let row = |id: String| {
                let about = if remote_models.contains(&id) {
                    "runs remotely"
                } else {
                    ""
                };
                (id, about.to_owned())
            };
            pick("model", models.into_iter().map(row).collect())?
        }
    };
    show_start(host);
    let result = host.set_up(choice(Some(model))).await?;
    say(result.saved.unwrap_or_default())?;
    Ok(Exit::Done)
}

fn pick_provider(listings: &[Listing]) -> Result<String, Failure> {
    let mut rows = Vec::new();
    for listing in listings {
        rows.push((listing.provider.clone(), readiness(listing)));
    }
    let about_custom = "any server that speaks Chat Completions";
    rows.push((OTHER.to_owned(), about_custom.to_owned()));
    pick("provider", rows)
}

/// Takes a number from the list, or any name.
fn pick(what: &str, rows: Vec<(String, String)>) -> Result<String, Failure> {
    for (index, (name, about)) in rows.iter().enumerate() {
        note(format!("{:3}  {name:12} {about}", index + 1).trim_end());
    }
    let answer = ask(&format!("Which {what}?"))?.filter(|answer| !answer.is_empty());
    let answer = answer.ok_or_else(|| {
        Refusal::invalid(format!("no {what} was chosen, and nothing was changed"))
    })?;
    match by_number(&rows, &answer) {
        Some((name, _)) => Ok(name.clone()),
        None => Ok(answer),
    }
}

pub async fn doctor(host: Result<Host, Refusal>, tests_notifications: bool) -> Ending {
    let findings = match host {
        Ok(host) if tests_notifications => host.test_notifications().await,
        Ok(host) => {
            show_start(&host);
            host.doctor().await
        }
        Err(refusal) => vec![Finding::new("config", Err(refusal.message))],
    };
    for Finding { name, ok, detail } in &findings {
        let hint = match (name.as_str(), ok) {
            ("model", false) => "\n`oda setup` tests and saves a model, its key and its address",
            ("prices", _) => "; `oda models --update-prices` fetches the newest",
            ("notify", true) if !tests_notifications && detail.starts_with("by ") => {
                "; `oda doctor --notify` sends a test"
            }
            _ => "",
        };
        let detail = format!("{detail}{hint}");
        say(format!(
            "{:7} {name:8} {}",
            if *ok { "ok" } else { "PROBLEM" },
            detail.replace('\n', "\n                 ")
        ))?;
    }
    Ok(if findings.iter().all(|finding| finding.ok) {
        Exit::Done
    } else {
        Exit::Failed
    })
}
