//! `oda models`, `oda setup` and `oda doctor`.

use std::io::{self, IsTerminal, Read};

use oda_core::Refusal;
use oda_host::{Choice, Finding, Host, Listing};

use crate::cli::Setup;
use crate::exit::{Ending, Exit, Failure};
use crate::output::{ask, note, say, say_json, show_start};

const MAX_KEY_BYTES: u64 = 16 << 10;
/// The provider under which an address that belongs to no preset is saved.
const CUSTOM: &str = "custom";

pub async fn models(host: &Host, json: bool) -> Ending {
    let listings = host.models().await;
    if json {
        say_json(&listings)?;
        return Ok(Exit::Done);
    }
    for Listing {
        provider, models, ..
    } in &listings
    {
        models
            .iter()
            .try_for_each(|model| say(format!("{provider}/{model}")))?;
    }
    for listing in listings.iter().filter(|listing| !listing.ready) {
        note(format!("{}: {}", listing.provider, standing(listing)));
    }
    if !listings.iter().any(|listing| listing.ready) {
        note("No model can be reached. `oda setup` helps you to choose one.");
    }
    Ok(Exit::Done)
}

fn standing(listing: &Listing) -> String {
    match (&listing.problem, &listing.key_variable) {
        _ if listing.ready => "ready".to_owned(),
        (_, Some(variable)) if listing.needs_key => format!("needs a key ({variable})"),
        (Some(problem), _) => problem.clone(),
        (None, _) => "not reachable".to_owned(),
    }
}

pub async fn set_up(
    host: &Host,
    Setup {
        model,
        mut base_url,
        key_stdin,
    }: Setup,
) -> Ending {
    let interactive = io::stdin().is_terminal() && !key_stdin;
    let named = model.as_deref().map(|name| {
        name.split_once('/')
            .map_or((name, None), |(provider, model)| (provider, Some(model)))
    });
    let mut key = key_stdin
        .then(|| io::read_to_string(io::stdin().take(MAX_KEY_BYTES)))
        .transpose()?;
    let listings = if interactive {
        host.models().await
    } else {
        Vec::new()
    };
    let provider = match named {
        Some((provider, _)) => provider.to_owned(),
        None if base_url.is_some() => CUSTOM.to_owned(),
        None if interactive => {
            let rows = listings
                .iter()
                .map(|listing| (listing.provider.clone(), standing(listing)));
            pick(
                "provider",
                rows.chain([(
                    CUSTOM.to_owned(),
                    "any server that speaks Chat Completions".to_owned(),
                )])
                .collect(),
            )?
        }
        None => {
            return Err(Refusal::invalid("name a model, as in: oda setup PROVIDER/MODEL").into());
        }
    };
    if interactive {
        let listing = listings.iter().find(|listing| listing.provider == provider);
        if listing.is_none() && base_url.is_none() {
            base_url = ask("Its address, such as http://127.0.0.1:8080/v1:")?;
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
    };
    let model = match named.and_then(|(_, model)| model) {
        Some(model) => model.to_owned(),
        None if interactive => pick(
            "model",
            host.set_up(choice(None))
                .await?
                .models
                .into_iter()
                .map(|id| (id, String::new()))
                .collect(),
        )?,
        None => {
            host.set_up(choice(None))
                .await?
                .models
                .iter()
                .try_for_each(|model| say(format!("{provider}/{model}")))?;
            return Err(Refusal::invalid("name one of these models to save it").into());
        }
    };
    show_start(host);
    say(host
        .set_up(choice(Some(model)))
        .await?
        .saved
        .unwrap_or_default())?;
    Ok(Exit::Done)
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
    let numbered = answer
        .parse::<usize>()
        .ok()
        .and_then(|number| rows.get(number.checked_sub(1)?));
    Ok(numbered.map_or(answer.clone(), |(name, _)| name.clone()))
}

pub async fn doctor(host: Result<Host, Refusal>) -> Ending {
    let findings = match host {
        Ok(host) => {
            show_start(&host);
            host.doctor().await
        }
        Err(refusal) => vec![Finding::new("config", Err(refusal.message))],
    };
    for Finding { name, ok, detail } in &findings {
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
