//! Prompts, the queue, steering and Stop.

use oda_core::*;

use crate::story::*;

fn busy() -> Story {
    let mut story = Story::new();
    story.send("first");
    story
}

#[test]
fn a_prompt_needs_text_or_an_attachment_and_has_limits() {
    assert_eq!(
        Story::new()
            .typed(" \r\n\u{3000}\u{feff}")
            .unwrap_err()
            .message,
        "prompt content must include non-whitespace text or an attachment"
    );
    assert_eq!(check_prompt("", &[0]), Ok(()));
    for (text, files) in [
        ("x".repeat(MAX_PROMPT_BYTES + 1), vec![]),
        (String::new(), vec![1; 21]),
        (String::new(), vec![MAX_ATTACHMENT_BYTES + 1]),
    ] {
        assert_eq!(
            check_prompt(&text, &files).unwrap_err().code,
            Code::PromptTooLarge
        );
    }
}

#[test]
fn a_time_zone_gets_its_official_name() {
    for (sent, official) in [
        ("utc", "UTC"),
        ("Etc/UTC", "UTC"),
        (" europe/oslo ", "Europe/Oslo"),
        ("Europe/Kiev", "Europe/Kyiv"),
        ("US/Eastern", "America/New_York"),
    ] {
        assert_eq!(official_zone(sent), Ok(official));
    }
    for zone in [
        "",
        "Mars/Olympus",
        "+02:00",
        "Etc/Unknown",
        "Europe/Oslo\0",
        "é",
    ] {
        assert_eq!(
            official_zone(zone).unwrap_err().message,
            "clientTimeZone must be UTC or a valid IANA Area/Location name"
        );
    }
}

#[test]
fn an_edit_keeps_its_place_in_line_and_each_message_runs_alone() {
    let mut story = busy();
    story.send("a").send("b").send("c");
    story.command(Command::Edit {
        id: id("a"),
        text: "edited".to_owned(),
    });
    story.command(Command::Remove { id: id("b") });
    assert_eq!(story.says("done").news(), ["edited"]);
    assert_eq!(
        story.refused(Command::Edit {
            id: id("a"),
            text: "late".to_owned()
        }),
        Code::QueueNotPending
    );
    assert_eq!(
        story.refused(Command::Edit {
            id: id("c"),
            text: " \n".to_owned()
        }),
        Code::QueueEmptyEdit
    );
    assert_eq!(
        story.refused(Command::Edit {
            id: id("c"),
            text: "/goal clear".to_owned()
        }),
        Code::RequestInvalid
    );
    assert_eq!(story.says("done").news(), ["c"]);
    assert_eq!(story.says("done").view().status, Status::Idle);
}

#[test]
fn a_message_with_a_file_cannot_be_edited() {
    let mut story = busy();
    let file = Attachment {
        name: "a.bin".to_owned(),
        media_type: "x/y".to_owned(),
        bytes: 1,
        hash: [0; 32].into(),
        shown: None,
    };
    story.command(Command::Send {
        message: UserMessage {
            attachments: vec![file],
            ..message("a")
        },
        mode: Mode::Queue,
    });
    assert_eq!(
        story.refused(Command::Edit {
            id: id("a"),
            text: "new".to_owned()
        }),
        Code::QueueTextOnly
    );
}

#[test]
fn a_steer_waits_for_the_whole_step_and_passes_the_queue() {
    let mut story = busy();
    story.calls(&[bash(), bash()]).send("queued").steer("steer");
    assert_eq!(
        story
            .returns(ToolResult::ok("one"))
            .returns(ToolResult::ok("two"))
            .news(),
        ["one", "two", "steer"]
    );
    story.steer("late");
    assert_eq!(
        (story.says("done").news(), story.outcome()),
        (vec!["late".to_owned()], None)
    );
    assert_eq!(story.says("done").news(), ["queued"]);
}

#[test]
fn after_a_stop_the_queue_is_held_and_a_steer_runs_in_its_place() {
    let mut story = busy();
    story.send("a").steer("steer");
    story.streams(Channel::Reasoning, "half a thought");
    story.streams(Channel::Text, "shown");
    story.streams(Channel::Draft, "bash {\"comm");
    story.stop();
    assert!(story.view().queue_held && !story.is_requesting());
    assert_eq!(
        story.refused(Command::Steer { id: id("a") }),
        Code::QueueSteerUnavailable
    );
    assert_eq!(
        story.steer("c"),
        Accepted::Sent {
            id: id("c"),
            mode: Mode::Queue
        }
    );
    assert_eq!(
        *story.last().messages[1],
        Message::Assistant {
            step: 1,
            reply: Reply {
                text: "shown".to_owned(),
                ..Reply::default()
            }
        }
    );
    assert_eq!(
        [
            story.news(),
            story.says("done").news(),
            story.says("done").news()
        ],
        [["a"], ["steer"], ["c"]]
    );
}

#[test]
fn the_turn_ends_only_when_the_command_is_gone_and_the_first_stop_wins() {
    let mut story = busy();
    story.calls(&[bash(), bash()]).stop();
    assert_eq!(
        (story.view().status, story.running[0].1),
        (Status::Stopping, true)
    );
    story.send("while stopping").stop();
    story.returns(ToolResult::aborted());
    assert_eq!(story.outcome(), Some(Outcome::Stopped));
    assert_eq!(
        story.news(),
        [
            "Error: tool call aborted",
            "Error: tool call aborted before dispatch",
            "while stopping"
        ]
    );
}

#[test]
fn a_stop_during_the_save_keeps_the_command_from_running() {
    let mut story = busy();
    story.saving = true;
    story.calls(&[bash()]).stop();
    story.saving = false;
    story.send("next");
    assert_eq!(
        (story.running.len(), story.news()[0].as_str()),
        (0, "Error: tool call aborted before dispatch")
    );
}

#[test]
fn a_stop_for_an_earlier_turn_leaves_the_next_alone() {
    let mut story = busy();
    story
        .send("second")
        .says("done")
        .command(Command::Stop { turn: Some(1) });
    assert_eq!(story.view().turn, Some(2));
}

#[test]
fn an_id_that_was_accepted_changes_nothing_even_after_a_restart() {
    let mut story = busy();
    let mut story = story.send("a").restarted();
    story.send("a").send("first");
    assert!(story.view().queue_held && story.waiting() == ["a"] && story.requests.is_empty());
}

#[test]
fn a_full_queue_refuses_quickly_and_keeps_what_it_has() {
    let mut story = busy();
    for number in 0..MAX_QUEUED_MESSAGES {
        story
            .chat
            .command(
                0,
                Command::Send {
                    message: message(&number.to_string()),
                    mode: Mode::Queue,
                },
            )
            .unwrap();
    }
    assert_eq!(story.typed("one more").unwrap_err().code, Code::QueueFull);
}

#[test]
fn archiving_stops_drops_and_pauses_and_unarchiving_starts_nothing() {
    let mut story = Story::new();
    story
        .send("/goal paint")
        .send("a")
        .command(Command::Archive);
    assert_eq!(
        (
            story.view().status,
            story.waiting().len(),
            story.goal().state
        ),
        (Status::Archived, 0, GoalState::Paused)
    );
    assert_eq!(
        [
            story.typed("b").unwrap_err().code,
            story.typed("/goal resume").unwrap_err().code
        ],
        [Code::SessionArchived; 2]
    );
    story.command(Command::Unarchive);
    assert_eq!(
        (story.view().status, story.requests.len()),
        (Status::Idle, 1)
    );
}

#[test]
fn the_title_comes_from_the_first_prompt_and_is_cut_between_characters() {
    let mut story = Story::new();
    story
        .send(&format!("\n fix\tthis {}", "😀".repeat(40)))
        .says("done")
        .send("second");
    assert_eq!(story.view().title, format!("fix this {}…", "😀".repeat(17)));
    story.command(Command::Rename {
        title: " my\ntitle ".to_owned(),
    });
    assert_eq!(story.view().title, "my title");
}

#[test]
fn streamed_text_is_written_within_a_second_in_few_records() {
    let mut story = busy();
    let before = story.log.len();
    for _ in 0..1000 {
        story.now += 2;
        story.streams(Channel::Text, "x");
    }
    assert_eq!(story.log.len() - before, 2);
    assert!(
        story
            .chat
            .deadline()
            .is_some_and(|deadline| deadline < story.now + 1000)
    );
    story.after(1000);
    assert_eq!(
        text_of(&story.restarted().send("next").last().messages[1]).len(),
        1000
    );
}
