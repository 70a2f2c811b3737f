//! The live area: what is under way, the goal, the queue, the message box and the line below it.

use std::time::Duration;

use oda_core::text::one_line;
use oda_core::{GoalState, GoalView, PlanStatus, Question, Refusal, Status, Time, View};

use super::app::App;
use super::lists::mode_name;
use super::text::{ACCENT, BOLD, DIM, GOOD, PLAIN, Row, WARN, clip, count, duration, hang, piece};
use crate::cli::spelling;
use crate::run::asking::choices;

const SPINNER: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
const SPIN_MS: u64 = 125;
const QUEUE_ROWS: usize = 4;
const PLAN_ROWS: usize = 5;
const BOX_ROWS: usize = 10;
const LINE_BYTES: usize = 1000;

impl App {
    /// How soon the live area changes by itself. An idle one never does.
    pub fn next_tick(&self) -> Option<Duration> {
        let view = self
            .view
            .as_ref()
            .filter(|view| view.is_working() && view.asking.is_none() && !self.lost)?;
        Some(Duration::from_millis(if view.status == Status::Idle {
            1000
        } else {
            SPIN_MS
        }))
    }

    pub fn live(&self, now: Time, height: usize) -> Vec<Row> {
        let (width, mut standing) = (self.width, Vec::new());
        if let Some(view) = &self.view {
            standing.extend(plan(view, width));
            standing.extend(view.goal.iter().flat_map(|view| goal(view, now, width)));
            standing.extend(self.activity(view, now));
            standing.extend(queue(view, width));
        }
        standing.extend(
            self.starting
                .iter()
                .map(|line| clip(vec![piece(format!("  {line}"), DIM)], width)),
        );
        standing.extend(
            self.way_on()
                .map(|(words, _)| clip(vec![piece(format!("  {words}"), ACCENT)], width)),
        );

        let mut dock = vec![Row::default()];
        if !standing.is_empty() {
            dock.extend(standing.into_iter().chain([Row::default()]));
        }
        match &self.picker {
            Some(picker) => dock.extend(picker.rows(width)),
            None => {
                dock.extend(self.composer.rows(
                    &self.placeholder(),
                    width,
                    (height / 3).clamp(1, BOX_ROWS),
                ));
                let names: Vec<_> = self
                    .uploads
                    .iter()
                    .map(|upload| format!("+ {}", upload.name))
                    .collect();
                dock.extend(
                    (!names.is_empty())
                        .then(|| clip(vec![piece(format!("  {}", names.join("  ")), DIM)], width)),
                );
                let offers = self.completion.rows(width);
                dock.extend(if offers.is_empty() {
                    vec![self.footer()]
                } else {
                    offers
                });
            }
        }
        // The question above stands for its call. One row is spare, so that the area's top never leaves the screen.
        let mut rows = if self.asking().is_some() {
            Vec::new()
        } else {
            self.scroll.live(now, width)
        };
        rows.drain(
            ..rows
                .len()
                .saturating_sub(height.saturating_sub(dock.len() + 1)),
        );
        rows.extend(dock);
        rows
    }

    fn activity(&self, view: &View, now: Time) -> Vec<Row> {
        let warn = |text: &str| hang(piece("! ", WARN), text, PLAIN, self.width);
        let until = |time: Time| duration(time.saturating_sub(now) + 999);
        let waiting = view.goal.as_ref().and_then(|goal| goal.waiting);
        let doing = match (view.status, &view.asking, waiting) {
            _ if self.lost => return warn("Reconnecting…"),
            _ if view.held_elsewhere => return warn(&Refusal::writer_held().message),
            (_, Some(asking), _) => return asked(&asking.question, self.width),
            (Status::Stopping, ..) => "Stopping".to_owned(),
            (Status::Running, ..) => match view.retry_at {
                Some(time) => format!("Trying again in {}", until(time)),
                None if view.compacting => "Summarising the chat".to_owned(),
                None => format!("Working {}", duration(now.saturating_sub(self.turn_began))),
            },
            (.., Some(waiting)) => waiting
                .until
                .map_or("Waiting for a job".to_owned(), |time| {
                    format!("Waiting {}", until(time))
                }),
            _ => return Vec::new(),
        };
        let mark = if view.status == Status::Idle {
            "◦ "
        } else {
            SPINNER[(now / SPIN_MS) as usize % SPINNER.len()]
        };
        let ends = if self.scroll.running_call().is_some() {
            " · Ctrl+X ends the call"
        } else {
            ""
        };
        let keys = piece(format!(" · Esc stops{ends}"), DIM);
        vec![clip(
            vec![piece(mark, ACCENT), piece(doing, PLAIN), keys],
            self.width,
        )]
    }

    fn placeholder(&self) -> String {
        match (
            self.view.as_deref(),
            self.asking().map(|asking| &asking.question),
        ) {
            (_, Some(Question::Approval(_))) => {
                "y, a or n, then Enter; or say what to do instead".to_owned()
            }
            (_, Some(Question::Open { options, .. })) if !options.is_empty() => {
                "A number, or your own answer".to_owned()
            }
            (_, Some(_)) => "Your answer".to_owned(),
            (Some(view), _) if view.queue_held => {
                format!(
                    "{} will run first",
                    count(view.queue.len(), "waiting message")
                )
            }
            (Some(view), _) if view.steerable => "Enter queues · Ctrl+S steers".to_owned(),
            (Some(_), _) => "Message Oda".to_owned(),
            (None, _) => "Message Oda · / for commands · @ for files · /help for keys".to_owned(),
        }
    }

    fn footer(&self) -> Row {
        let said = |text: &str| clip(vec![piece(format!("  {text}"), WARN)], self.width);
        match self.leaving {
            true if self.api.has_own_work() => {
                return said("Leaving interrupts the work. Press again to leave.");
            }
            true => return said("Press again to leave."),
            false if self.editing.is_some() => {
                return said("Editing a waiting message · Enter saves · Esc cancels");
            }
            false => {}
        }
        let settings = self.settings();
        // Permissions come first, so that a narrow terminal never cuts them off.
        let mut facts: Vec<_> = [settings.permissions.map(spelling), settings.model]
            .into_iter()
            .flatten()
            .collect();
        facts.extend(
            settings
                .effort
                .map(|effort| format!("effort {}", spelling(effort))),
        );
        if let Some(view) = &self.view {
            let used = view
                .context
                .window
                .and_then(|window| (view.context.tokens * 100).checked_div(window));
            facts.extend(used.map(|percent| format!("{percent}% context")));
            facts.extend(
                view.usage
                    .cost
                    .filter(|cost| *cost > 0.0)
                    .map(|cost| format!("${cost:.2}")),
            );
            let jobs = view.jobs.iter().filter(|job| job.ended.is_none()).count();
            facts.extend((jobs > 0).then(|| count(jobs, "job")));
            facts.extend(
                (view.steerable && !self.composer.is_empty()).then(|| "Ctrl+S steers".to_owned()),
            );
        }
        clip(
            vec![piece(format!("  {}", facts.join(" · ")), DIM)],
            self.width,
        )
    }
}

fn asked(question: &Question, width: usize) -> Vec<Row> {
    let Question::Approval(approval) = question else {
        return vec![piece("  Oda waits for your answer.", WARN).into()];
    };
    choices(approval)
        .iter()
        .map(|(key, does)| {
            clip(
                vec![piece(format!("  {key}  "), ACCENT), piece(does, PLAIN)],
                width,
            )
        })
        .collect()
}

fn plan(view: &View, width: usize) -> Vec<Row> {
    let open = view
        .plan
        .iter()
        .position(|item| item.status != PlanStatus::Done)
        .filter(|_| view.is_working());
    let Some(open) = open.filter(|_| view.asking.is_none()) else {
        return Vec::new();
    };
    let first = open
        .saturating_sub(1)
        .min(view.plan.len().saturating_sub(PLAN_ROWS));
    let rows = view.plan.iter().skip(first).take(PLAN_ROWS).map(|item| {
        let (mark, style) = match item.status {
            PlanStatus::Done => ("✓", DIM),
            PlanStatus::Doing => ("▸", PLAIN),
            PlanStatus::Todo => ("·", DIM),
        };
        clip(vec![piece(format!("{mark} {}", item.text), style)], width)
    });
    rows.collect()
}

fn goal(view: &GoalView, now: Time, width: usize) -> Vec<Row> {
    let mut goal = view.goal.clone();
    goal.spent.time_ms += view
        .counted_until
        .map_or(0, |counted| now.saturating_sub(counted));
    let (state, style) = match goal.state {
        GoalState::Active if view.going => ("Goal", ACCENT),
        GoalState::Active => ("Goal on hold", WARN),
        GoalState::Paused => ("Goal paused", WARN),
        GoalState::Blocked => ("Goal blocked", WARN),
        GoalState::Complete => ("Goal complete", GOOD),
    };
    let check = match &goal.last_check {
        Some(result) if result.passed => " · check passed",
        Some(_) => " · check failed",
        None => "",
    };
    let title = vec![
        piece(format!("◎ {state}  "), style),
        piece(one_line(&goal.objective, LINE_BYTES), BOLD),
    ];
    let facts = format!(
        "  round {} of {} · {}{check}",
        goal.rounds,
        goal.max_rounds,
        goal.spend()
    );
    let mut rows = vec![clip(title, width), clip(vec![piece(facts, DIM)], width)];
    if let Some(blocker) = &goal.blocker {
        rows.extend(
            hang(
                piece("  ", PLAIN),
                &one_line(&blocker.message, LINE_BYTES),
                PLAIN,
                width,
            )
            .into_iter()
            .take(2),
        );
        rows.extend(
            (!view.resumable).then(|| piece("  /goal edit raises its limits", ACCENT).into()),
        );
    }
    rows
}

fn queue(view: &View, width: usize) -> Vec<Row> {
    let rows = view.queue.iter().take(QUEUE_ROWS).map(|item| {
        let files: String = item
            .attachments
            .iter()
            .map(|file| format!(" + {}", file.name))
            .collect();
        let text = piece(one_line(&item.text, LINE_BYTES), PLAIN);
        clip(
            vec![
                piece(format!("  {:9}", mode_name(item.mode)), DIM),
                text,
                piece(files, DIM),
            ],
            width,
        )
    });
    let held = if view.queue_held { ", on hold" } else { "" };
    let total = format!(
        "  {} waiting{held} · Ctrl+Q edits or removes",
        view.queue.len()
    );
    rows.chain((!view.queue.is_empty()).then(|| clip(vec![piece(total, DIM)], width)))
        .collect()
}
