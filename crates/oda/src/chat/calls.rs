//! How a tool call looks: one quiet line, the end of its output or its diff, and what it asks.

use oda_core::{
    Answer, Asking, CallEntry, CallStatus, FileChange, Intent, Question, Time, ToolKind, ToolResult,
};

use super::text::{
    ACCENT, BAD, BOLD, Break, DIM, GOOD, PLAIN, Piece, Row, WARN, clip, count, duration, hang,
    piece, prose, width_of, wrap,
};

const OUTPUT_ROWS: usize = 5;
const DIFF_ROWS: usize = 40;
/// Tools whose line says enough when they succeed.
const QUIET: [ToolKind; 5] = [
    ToolKind::Read,
    ToolKind::Search,
    ToolKind::Plan,
    ToolKind::Question,
    ToolKind::Goal,
];

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Whole,
}

pub fn call(call: &CallEntry, now: Time, detail: Detail, width: usize) -> Vec<Row> {
    let mut rows = vec![heading(call, now, width)];
    if detail == Detail::Whole {
        rows.extend(prose(&call.arguments, DIM, width));
    }
    if let Some(Answer::Text { text }) = &call.progress.answer {
        rows.extend(hang(piece("  › ", ACCENT), text, PLAIN, width));
    }
    let Some(result) = &call.progress.result else {
        rows.extend(output(&call.output, detail, width));
        return rows;
    };
    rows.extend(match (result.status, &result.change) {
        (CallStatus::Ok, Some(change)) => diff(change, detail, width),
        (CallStatus::Ok, _) if detail == Detail::Brief && QUIET.contains(&call.tool_kind) => {
            Vec::new()
        }
        (CallStatus::Refused, _) if call.progress.answer.is_some() => Vec::new(),
        (CallStatus::Ok | CallStatus::Error | CallStatus::Refused, _) => {
            output(&result.text, detail, width)
        }
        _ => output(
            result.evidence.as_ref().unwrap_or(&call.output),
            detail,
            width,
        ),
    });
    rows
}

fn heading(call: &CallEntry, now: Time, width: usize) -> Row {
    let progress = &call.progress;
    let (mark, mut facts) = match &progress.result {
        Some(result) => outcome(result),
        None if progress.started_at.is_some() => (piece("◦ ", ACCENT), Vec::new()),
        None => (piece("◦ ", DIM), Vec::new()),
    };
    match progress.answer {
        Some(Answer::AllowOnce) => facts.push(piece("  allowed once", DIM)),
        Some(Answer::AllowForChat) => facts.push(piece("  allowed for this chat", DIM)),
        _ => {}
    }
    let took_ms = progress.started_at.map_or(0, |start| {
        progress.ended_at.unwrap_or(now).saturating_sub(start)
    });
    let is_unknown = progress
        .result
        .as_ref()
        .is_some_and(|result| result.status == CallStatus::ToolOutcomeUnknown);
    facts.extend(
        (took_ms >= 2000 && !is_unknown).then(|| piece(format!("  {}", duration(took_ms)), DIM)),
    );
    let subject = match &progress.intent {
        Some(Intent::Check { command }) => format!(" check: {command}"),
        _ => format!(" {}", call.subject),
    };
    let named = vec![
        mark,
        piece(&call.name, BOLD),
        piece(subject.trim_end(), PLAIN),
    ];
    let mut row = clip(named, width.saturating_sub(width_of(&facts)));
    row.extend(facts);
    row
}

fn outcome(result: &ToolResult) -> (Piece, Vec<Piece>) {
    let said = |text: &str, style| (piece("• ", style), vec![piece(format!("  {text}"), style)]);
    match (result.status, result.exit_code) {
        (CallStatus::Ok, _) => (
            piece("• ", GOOD),
            result.change.iter().flat_map(tally).collect(),
        ),
        (CallStatus::Error, Some(code)) => said(&format!("exit code {code}"), BAD),
        (CallStatus::Error, None) => said("failed", BAD),
        (CallStatus::Aborted, _) => said("stopped", DIM),
        (CallStatus::AbortedBeforeDispatch | CallStatus::ToolNotStarted, _) => {
            said("not started", DIM)
        }
        (CallStatus::Refused, _) => said("refused", DIM),
        (CallStatus::ToolOutcomeUnknown, _) => said("outcome unknown", WARN),
    }
}

pub fn tally(change: &FileChange) -> [Piece; 2] {
    [
        piece(format!("  +{}", change.added), GOOD),
        piece(format!(" −{}", change.removed), BAD),
    ]
}

fn left_out(lines: usize, which: &str) -> Row {
    piece(format!("  … {} · /output", count(lines, which)), DIM).into()
}

fn output(text: &str, detail: Detail, width: usize) -> Vec<Row> {
    // A progress bar draws over itself, and only its last state counts.
    let lines = text
        .trim_end()
        .lines()
        .map(|line| line.trim_end().rsplit('\r').next().unwrap_or(line));
    if detail == Detail::Whole {
        return lines.map(|line| piece(line, PLAIN).into()).collect();
    }
    let total = lines.clone().count();
    let skipped = if total > OUTPUT_ROWS + 1 {
        total - OUTPUT_ROWS
    } else {
        0
    };
    let shown = lines
        .skip(skipped)
        .map(|line| clip(vec![piece("  ", PLAIN), piece(line, DIM)], width));
    (skipped > 0)
        .then(|| left_out(skipped, "earlier line"))
        .into_iter()
        .chain(shown)
        .collect()
}

fn diff(change: &FileChange, detail: Detail, width: usize) -> Vec<Row> {
    let text = change.diff.as_deref().unwrap_or_default();
    let limit = if detail == Detail::Whole {
        usize::MAX
    } else {
        DIFF_ROWS
    };
    let (mut rows, mut old, mut new) = (Vec::new(), 0, 0);
    for line in text.lines().take(limit) {
        let (number, style) = match line.chars().next() {
            Some('@') => {
                let start = |sign| {
                    line.split([' ', ','])
                        .find_map(|word| word.strip_prefix(sign)?.parse().ok())
                };
                (old, new) = (start('-').unwrap_or(1_u64), start('+').unwrap_or(1));
                rows.extend((!rows.is_empty()).then(|| piece("     ⋮", DIM).into()));
                continue;
            }
            Some('-') => (old, BAD),
            Some('+') => (new, GOOD),
            Some(' ') => (new, DIM),
            _ => continue,
        };
        (old, new) = (
            old + u64::from(style != GOOD),
            new + u64::from(style != BAD),
        );
        let (lead, code) = ([piece(format!("{number:6} "), DIM)], [piece(line, style)]);
        match detail {
            Detail::Brief => rows.push(clip([lead, code].concat(), width)),
            Detail::Whole => rows.extend(wrap(
                &lead,
                &[piece("       ", PLAIN)],
                &code,
                width,
                Break::Anywhere,
            )),
        }
    }
    let more = text.lines().count().saturating_sub(limit);
    rows.extend((more > 0).then(|| left_out(more, "more line")));
    rows
}

/// All of what is asked, however long, so it belongs in the scrollback.
pub fn question(asking: &Asking, width: usize) -> Vec<Row> {
    let exact = |lead: &str, text: &str, style| -> Vec<Row> {
        let (first, rest) = ([piece(lead, WARN)], [piece("  ┆ ", DIM)]);
        let lines = text.split_terminator('\n');
        lines
            .flat_map(|line| wrap(&first, &rest, &[piece(line, style)], width, Break::Anywhere))
            .collect()
    };
    match &asking.question {
        Question::Approval(approval) => {
            let reason = format!("Oda asks to go beyond its permissions: {}", approval.reason);
            let mut rows = hang(piece("? ", WARN), &reason, PLAIN, width);
            rows.extend(exact("  │ ", &approval.action, BOLD));
            if let Some(change) = &asking.display.preview.change {
                rows.extend(exact("  - ", &change.old, BAD));
                rows.extend(exact("  + ", &change.new, GOOD));
                if let Some(remark) = &change.remark {
                    rows.extend(hang(piece("  ", PLAIN), remark, WARN, width));
                }
            }
            rows
        }
        Question::Open { text, options } => {
            let numbered = options.iter().zip(1..);
            let options = numbered.flat_map(|(option, n)| {
                hang(piece(format!("  {n}  "), ACCENT), option, PLAIN, width)
            });
            hang(piece("? ", WARN), text, BOLD, width)
                .into_iter()
                .chain(options)
                .collect()
        }
    }
}
