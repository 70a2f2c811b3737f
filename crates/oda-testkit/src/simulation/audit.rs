//! The rules that the simulation checks. They are stated over the records and the effects, not over the core's own state.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use oda_core::text::is_blank;
use oda_core::{
    Actor, CallId, CallStatus, Command, Cut, Effect, GoalCommand, GoalEvent, GoalState, Line,
    Message, MessageId, Opening, Outcome, Part, Record, Request, Seq, Settings, State, Status,
};
use oda_host::{DurableChat, KINDS, News};
use oda_log::{Encoding, Log, Place};

use crate::FakeDisk;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Accepted,
    Refused,
    /// Oda died before it answered, or said that it could not undo the save.
    Unknown,
}

/// A message as the user knows it.
struct Sent {
    command: Command,
    id: MessageId,
    /// More than one after an edit whose answer was lost.
    texts: Vec<String>,
    must_be_there: bool,
    may_be_there: bool,
    /// False if it may have got its place in line only when it was sent again.
    in_order: bool,
}

#[derive(Default)]
pub(super) struct Audit {
    /// The records that have been written.
    lines: Vec<Rc<Line>>,
    /// What the log held when it was last read, so that the same bytes are not decoded again.
    decoded: Vec<(Vec<u8>, Rc<Line>)>,
    sent: Vec<Sent>,
    ran: BTreeSet<CallId>,
    last_request: Option<(Seq, Request)>,
    /// The last turn that sent a request.
    requesting_turn: u64,
    user_has_acted: bool,
    /// The log may then hold bytes that this process knows to ignore, and another would not.
    pub rollback_failed: bool,
}

fn decode(record: oda_log::Record) -> Line {
    Line::decode(record.seq, record.json, record.fields).expect("whatever Oda writes, it can read")
}

fn read(durable: &DurableChat, from: Seq, mut visit: impl FnMut(oda_log::Record)) {
    for reader in durable.reader().iter() {
        let read = reader.read(from, |record| {
            visit(record);
            ControlFlow::Continue(())
        });
        read.expect("the log can be read");
    }
}

fn replay<'l>(lines: impl IntoIterator<Item = &'l Line>) -> State {
    let mut state = State::default();
    for line in lines {
        state.apply(line, oda_host::TOOLS);
    }
    state
}

/// No effect and no acknowledgement comes before its save. Only streamed text may still be on its way to the disk.
pub(super) fn check_synced(
    durable: &DurableChat,
    disk: &FakeDisk,
    path: &Path,
    encoding: Encoding,
) {
    assert!(
        durable.chat().unsaved().is_empty(),
        "an effect or an acknowledgement came before its save"
    );
    if disk.is_durable(path) {
        return;
    }
    let synced_bytes = disk
        .durable(path)
        .expect("an effect or an acknowledgement came before the log was durable");
    let disk = FakeDisk::new(0);
    let place = Place {
        disk: Arc::new(disk.clone()),
        folder: "/after-a-power-cut".into(),
        kinds: KINDS,
    };
    disk.put(&place.path(encoding), &synced_bytes);
    let synced = Log::open(place, None)
        .expect("the synced bytes are a valid log")
        .last_seq();
    read(durable, synced + 1, |record| {
        assert!(
            !decode(record).record.needs_sync(),
            "an effect or an acknowledgement came before its sync"
        );
    });
}

impl Audit {
    pub fn new(durable: &DurableChat) -> Self {
        let mut audit = Self::default();
        audit.read_again(durable);
        audit
    }

    fn read_again(&mut self, durable: &DurableChat) {
        let mut earlier = std::mem::take(&mut self.decoded).into_iter();
        read(durable, 1, |record| {
            let same = earlier.next().filter(|(json, _)| json == record.json);
            self.decoded
                .push(same.unwrap_or_else(|| (record.json.to_vec(), decode(record).into())));
        });
        self.lines = self.decoded.iter().map(|(_, line)| line.clone()).collect();
    }

    fn written(&self) -> impl DoubleEndedIterator<Item = &Line> {
        self.lines.iter().map(|line| &**line)
    }

    /// Takes in what has been written, and returns it.
    pub fn observe(&mut self, durable: &mut DurableChat) -> Vec<Rc<Line>> {
        let Some(Ok(view)) = durable
            .has_news()
            .then(|| durable.view(Settings::default()))
        else {
            return Vec::new();
        };
        let News { rewound, written } = durable.news();
        let written: Vec<_> = written.into_iter().map(Rc::new).collect();
        if rewound {
            self.rollback_failed |= view
                .notices
                .iter()
                .any(|notice| notice.message.starts_with("failed to roll back"));
            self.read_again(durable);
            self.check_history(durable);
        } else {
            self.lines.extend(written.iter().cloned());
        }
        let saved_goal = self.written().rev().find_map(|line| match &line.record {
            Record::GoalChanged { goal, .. } => Some(
                goal.as_ref()
                    .map(|goal| (&goal.objective, goal.state, goal.revision, &goal.blocker)),
            ),
            _ => None,
        });
        let shown_goal = view.goal.as_ref().map(|view| {
            (
                &view.goal.objective,
                view.goal.state,
                view.goal.revision,
                &view.goal.blocker,
            )
        });
        assert_eq!(
            shown_goal,
            saved_goal.flatten(),
            "the goal shown is the goal saved"
        );
        written
    }

    pub fn restarted(&mut self, durable: &DurableChat) {
        (self.user_has_acted, self.rollback_failed) = (false, false);
        self.read_again(durable);
        self.check_history(durable);
        let view = durable.view(Settings::default()).expect("a view");
        assert!(
            !view.is_working() && view.queue_held != view.queue.is_empty(),
            "after a restart, everything waits"
        );
    }

    pub fn any_message(&self, rng: &mut Rng) -> Option<MessageId> {
        rng.choice(&self.sent).map(|sent| sent.id.clone())
    }

    pub fn resend(&self, id: &MessageId) -> Command {
        self.sent
            .iter()
            .find(|sent| sent.id == *id)
            .map_or(Command::RunQueue, |sent| sent.command.clone())
    }

    /// `waiting` was the queue just before the command.
    pub fn answered(&mut self, command: &Command, verdict: Verdict, waiting: &[MessageId]) {
        let (done, maybe) = (verdict == Verdict::Accepted, verdict != Verdict::Refused);
        let starts = matches!(
            command,
            Command::Send { .. }
                | Command::RunQueue
                | Command::Goal {
                    command: GoalCommand::Create(_) | GoalCommand::Resume,
                    ..
                }
        );
        self.user_has_acted |= starts && done;
        let mut take_away = |id: &MessageId| {
            for sent in self.sent.iter_mut().filter(|sent| sent.id == *id) {
                (sent.must_be_there, sent.may_be_there) =
                    (sent.must_be_there && !maybe, sent.may_be_there && !done);
            }
        };
        match command {
            Command::Remove { id } => take_away(id),
            Command::Archive => waiting.iter().for_each(take_away),
            Command::Edit { id, text } if maybe => {
                let texts = &mut self
                    .sent
                    .iter_mut()
                    .find(|sent| sent.id == *id)
                    .expect("a message that was sent")
                    .texts;
                texts.retain(|_| !done);
                texts.push(text.clone());
            }
            Command::Send { message, .. } if maybe => {
                let taken_in = self
                    .written()
                    .any(|line| arrival(line) == Some(&message.id));
                match self.sent.iter_mut().find(|sent| sent.id == message.id) {
                    Some(sent) if !taken_in => {
                        (
                            sent.must_be_there,
                            sent.may_be_there,
                            sent.in_order,
                            sent.texts,
                        ) = (done, true, false, vec![message.text.clone()])
                    }
                    Some(_) => {}
                    None => {
                        let (command, id, texts) = (
                            command.clone(),
                            message.id.clone(),
                            vec![message.text.clone()],
                        );
                        self.sent.push(Sent {
                            command,
                            id,
                            texts,
                            must_be_there: done,
                            may_be_there: true,
                            in_order: true,
                        });
                    }
                }
            }
            _ => {}
        }
    }

    pub fn check_effect(&mut self, durable: &DurableChat, effect: &Effect) {
        assert!(
            self.user_has_acted,
            "something ran after a restart before the user acted"
        );
        match effect {
            Effect::Run { call, .. } => assert!(self.ran.insert(*call), "call {call} ran twice"),
            Effect::Request { request, .. } => {
                check_valid(&request.messages);
                self.check_spending(durable);
                let last_step = self.written().rev().find(|line| {
                    line.starts_page()
                        || matches!(
                            line.record,
                            Record::Replied { .. } | Record::StepFailed { .. }
                        )
                });
                // A request for a summary has no step, and starts afresh.
                if let Some(&Line {
                    seq,
                    record: Record::StepStarted { .. },
                    ..
                }) = last_step
                {
                    self.check_growth(seq, request);
                }
            }
            _ => {}
        }
    }

    fn check_growth(&mut self, seq: Seq, request: &Request) {
        let Some((before_seq, before)) = self.last_request.replace((seq, request.clone())) else {
            return;
        };
        let rewrites = |line: &Line| {
            matches!(
                line.record,
                Record::Compacted { .. } | Record::ReasoningDropped | Record::PrefixSet(_)
            )
        };
        if !self
            .written()
            .any(|line| line.seq > before_seq && rewrites(line))
        {
            assert!(
                request.prefix == before.prefix && request.messages.starts_with(&before.messages),
                "a request does not extend the last"
            );
        }
    }

    fn check_spending(&mut self, durable: &DurableChat) {
        let (mut goal, mut round_of, mut turn, mut in_rounds, mut in_all) = (None, None, 0, 0, 0);
        for line in &self.lines {
            match &line.record {
                Record::GoalChanged {
                    event,
                    goal: changed,
                    ..
                } => {
                    in_rounds *= u64::from(*event != GoalEvent::Created);
                    goal = changed.as_ref();
                }
                Record::TurnStarted { turn: id, opening } => {
                    (turn, round_of) = (
                        *id,
                        goal.filter(|_| matches!(opening, Opening::Round { .. }))
                            .map(|goal| goal.id),
                    );
                }
                Record::Steered { .. } => self.requesting_turn = self.requesting_turn.max(turn),
                Record::Replied { usage, .. } | Record::Used { usage } => {
                    in_all += usage.tokens();
                    in_rounds += usage.tokens()
                        * u64::from(round_of.is_some() && round_of == goal.map(|goal| goal.id));
                }
                _ => {}
            }
        }
        let allowance = durable
            .chat()
            .rules()
            .helper
            .as_ref()
            .and_then(|helper| helper.allowance.tokens);
        assert!(
            allowance.is_none_or(|allowance| in_all < allowance),
            "a helper made a request past its budget"
        );
        let is_first = std::mem::replace(&mut self.requesting_turn, turn) != turn;
        let Some(round_of) = round_of else { return };
        assert!(
            !is_first || goal.is_some_and(|goal| goal.state == GoalState::Active),
            "a round made its first request after a pause"
        );
        let budget = goal
            .filter(|goal| goal.id == round_of)
            .and_then(|goal| goal.budget.tokens);
        assert!(
            budget.is_none_or(|budget| in_rounds < budget),
            "a round made a request past the budget"
        );
    }

    /// Everything that must hold of the records, with their repairs, at any moment.
    fn check_history(&self, durable: &DurableChat) {
        let lines: Vec<_> = self.written().chain(durable.chat().unsaved()).collect();
        assert_eq!(
            replay(lines.iter().copied()),
            *durable.chat().state(),
            "replay equals the live state"
        );
        self.check_messages(&lines, durable.chat().state());
        self.check_calls(&lines);
        check_goal(&lines);
    }

    fn check_messages(&self, lines: &[&Line], state: &State) {
        let inherited = lines
            .iter()
            .rposition(|line| matches!(line.record, Record::Branched { .. }))
            .unwrap_or(0);
        let ran = lines[inherited..]
            .iter()
            .filter_map(|line| match &line.record {
                Record::TurnStarted {
                    opening: Opening::Prompt { message } | Opening::Compact { message },
                    ..
                } => Some((message, true)),
                Record::Steered { message } => Some((message, false)),
                _ => None,
            });
        let (mut seen, mut last_place) = (BTreeSet::new(), None);
        for (message, in_line) in ran.chain(
            state
                .saved
                .queue
                .iter()
                .map(|pending| (&pending.message, true)),
        ) {
            let place = self.sent.iter().position(|sent| sent.id == message.id);
            let sent = place
                .map(|place| &self.sent[place])
                .filter(|sent| sent.may_be_there);
            let sent = sent
                .unwrap_or_else(|| panic!("{} was refused or removed, and is there", message.id));
            assert!(seen.insert(&message.id), "{} is there twice", message.id);
            assert!(
                sent.texts.contains(&message.text),
                "{} has the wrong text",
                message.id
            );
            if in_line && sent.in_order {
                assert!(
                    std::mem::replace(&mut last_place, place) < place,
                    "{} is out of order",
                    message.id
                );
            }
        }
        let lost = self
            .sent
            .iter()
            .find(|sent| sent.must_be_there && !seen.contains(&sent.id));
        assert_eq!(
            lost.map(|sent| &sent.id),
            None,
            "an acknowledged message is lost"
        );
    }

    fn check_calls(&self, lines: &[&Line]) {
        let (mut open, mut results) = (BTreeSet::new(), BTreeMap::new());
        for line in lines {
            match &line.record {
                Record::Replied { step, reply, .. } => {
                    open.extend((0..reply.calls.len()).map(|index| CallId { step: *step, index }))
                }
                Record::CallEnded { call, result } => {
                    assert!(
                        open.remove(call),
                        "call {call} has a second result, or was never made"
                    );
                    results.insert(*call, result.status);
                }
                Record::StepStarted { .. } | Record::TurnEnded { .. } => {
                    assert_eq!(open.first(), None, "a call was left without a result")
                }
                _ => {}
            }
        }
        for call in &self.ran {
            let says_not_run = matches!(
                results.get(call),
                Some(
                    CallStatus::ToolNotStarted
                        | CallStatus::AbortedBeforeDispatch
                        | CallStatus::Refused
                )
            );
            assert!(
                !says_not_run && (results.contains_key(call) || open.contains(call)),
                "call {call} ran, and the log denies it"
            );
        }
    }

    pub fn check_follower(&self, follower: &DurableChat) {
        let lines = self.written().chain(follower.chat().unsaved());
        assert_eq!(
            replay(lines),
            *follower.chat().state(),
            "a second copy sees what the first has written"
        );
    }

    pub fn check_branch(&self, durable: &DurableChat) {
        self.check_history(durable);
        let view = durable.view(Settings::default()).expect("a view");
        assert!(
            view.status == Status::Idle && !view.is_working() && view.queue.is_empty(),
            "a branch waits, and has no queue"
        );
    }
}

pub(super) fn check_all_ended(durable: &DurableChat) {
    let ledger = &durable.chat().state().saved;
    assert!(
        ledger.turn.is_none() && ledger.queue.is_empty(),
        "everything has run"
    );
}

/// The message that a record brings into the chat for the first time, or opens a turn with.
fn arrival(line: &Line) -> Option<&MessageId> {
    match &line.record {
        Record::Queued { message, .. }
        | Record::TurnStarted {
            opening: Opening::Prompt { message } | Opening::Compact { message },
            ..
        } => Some(&message.id),
        _ => None,
    }
}

/// What every provider demands of a history, and that no two of the user's messages are one.
fn check_valid(messages: &[Arc<Message>]) {
    let mut unanswered = Vec::new();
    for message in messages {
        if let Message::Result { call, result } = &**message {
            assert!(
                unanswered.pop() == Some(*call) && !is_blank(&result.text),
                "a result is empty, or not in its place"
            );
            continue;
        }
        assert_eq!(unanswered, [], "a call has no result");
        match &**message {
            Message::Assistant { step, reply } => {
                assert!(
                    !is_blank(&reply.text) || !reply.calls.is_empty(),
                    "an assistant message is empty"
                );
                unanswered = (0..reply.calls.len())
                    .rev()
                    .map(|index| CallId { step: *step, index })
                    .collect();
            }
            Message::User { parts } => {
                let said = |part: &Part| {
                    if let Part::Text { text } = part {
                        text.matches("said-").count()
                    } else {
                        0
                    }
                };
                assert!(
                    messages.len() == 1 || parts.iter().map(said).sum::<usize>() <= 1,
                    "two messages were merged"
                );
            }
            Message::Result { .. } => {}
        }
    }
    assert!(
        unanswered.is_empty()
            && !matches!(
                messages.last().map(|last| &**last),
                None | Some(Message::Assistant { .. })
            ),
        "nothing to answer"
    );
}

/// Rounds are counted one by one up to the limit, revisions only rise, and only the user gives the model authority.
fn check_goal(lines: &[&Line]) {
    let (mut goal, mut rounds, mut last_revision, mut has_user) = (None, 0, 0, false);
    for line in lines {
        match &line.record {
            Record::GoalChanged {
                event,
                by,
                revision,
                goal: changed,
                ..
            } => {
                let own = matches!(
                    event,
                    GoalEvent::Completed | GoalEvent::Blocked | GoalEvent::Counted
                );
                assert!(
                    *by != Actor::Model || own || has_user,
                    "the model changed the goal in a round"
                );
                assert!(
                    *revision > last_revision
                        || (*revision == last_revision
                            && matches!(event, GoalEvent::Counted | GoalEvent::Resumed)),
                    "a revision repeats"
                );
                rounds *= u32::from(*event != GoalEvent::Created);
                assert!(
                    changed.as_ref().is_none_or(|goal| goal.rounds == rounds),
                    "the count of rounds was changed"
                );
                (goal, last_revision) = (changed.as_ref(), *revision);
            }
            Record::TurnStarted {
                opening: Opening::Round { round, .. },
                ..
            } => {
                (rounds, has_user) = (rounds + 1, false);
                assert!(
                    *round == rounds
                        && goal.is_some_and(
                            |goal| goal.state == GoalState::Active && rounds <= goal.max_rounds
                        ),
                    "a round is not due"
                );
            }
            Record::TurnStarted { .. } | Record::Steered { .. } => has_user = true,
            _ => {}
        }
    }
}

/// The name under which a record counts toward the coverage.
pub(super) fn kind(line: &Line) -> &'static str {
    match &line.record {
        Record::Steered { .. } => "steered",
        Record::Replied {
            cut: Some(Cut::Stopped),
            ..
        } => "reply stopped",
        Record::CallEnded { result, .. } => match result.status {
            CallStatus::ToolOutcomeUnknown => "outcome unknown",
            CallStatus::ToolNotStarted => "not started",
            CallStatus::AbortedBeforeDispatch => "aborted before dispatch",
            _ => "result",
        },
        Record::TurnStarted {
            opening: Opening::Round { .. },
            ..
        } => "round",
        Record::TurnEnded {
            outcome: Outcome::Interrupted,
            ..
        } => "turn interrupted",
        Record::TurnEnded {
            outcome: Outcome::Failed,
            ..
        } => "turn failed",
        Record::GoalChanged {
            event: GoalEvent::Blocked,
            ..
        } => "goal blocked",
        Record::GoalChanged {
            event: GoalEvent::Completed,
            ..
        } => "goal completed",
        Record::Answered { .. } => "answered",
        Record::Compacted {
            summary: Some(_), ..
        } => "summarised",
        Record::Compacted { summary: None, .. } => "trimmed",
        Record::Dropped { .. } => "records dropped",
        _ => "record",
    }
}
