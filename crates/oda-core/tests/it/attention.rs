//! When a chat wants its user, and how a client's work has ended.

use oda_core::*;
use serde_json::json;

use crate::story::*;

fn told(story: &Story) -> Option<(Attention, String)> {
    let view = story.view();
    let announcement = view.announcement?;
    Some((
        view.attention?,
        format!("{}: {}", announcement.headline, announcement.detail),
    ))
}

fn attention(story: &Story) -> Option<Attention> {
    story.view().attention
}

#[test]
fn a_prompt_needs_nothing_while_it_runs_and_is_finished_with_its_reply() {
    let mut story = Story::new();
    assert_eq!(attention(&story), None);
    story.send("go");
    assert_eq!(attention(&story), None);
    story.calls(&[("ask_user", json!({ "question": "Which?" }))]);
    assert_eq!(
        told(&story),
        Some((Attention::NeedsYou, "Needs you: Which?".to_owned()))
    );
    let call = story.view().asking.unwrap().call;
    story.command(Command::Answer {
        call,
        answer: Answer::Refuse,
    });
    story.says("All done.");
    assert_eq!(
        told(&story),
        Some((Attention::Finished, "Done: All done.".to_owned()))
    );
    assert_eq!(told(&story.restarted()), told(&story));
}

#[test]
fn a_complete_goal_is_news_only_until_the_next_prompt() {
    let mut story = Story::new();
    story
        .send("/goal paint")
        .calls(&[update("complete")])
        .says("Painted.");
    assert_eq!(
        told(&story),
        Some((Attention::Finished, "Goal complete: paint".to_owned()))
    );
    story.send("thanks").says("Welcome.");
    assert_eq!(
        told(&story),
        Some((Attention::Finished, "Done: Welcome.".to_owned()))
    );
}

#[test]
fn what_the_user_stopped_or_paused_is_not_finished() {
    let mut story = Story::new();
    story.send("go").stop();
    assert_eq!(attention(&story), None);
    story
        .send("/goal paint")
        .works()
        .send("/goal pause")
        .says("Half done.");
    assert_eq!(story.outcome(), Some(Outcome::Completed));
    assert_eq!(attention(&story), None);
}

#[test]
fn a_crash_leaves_a_goal_and_a_turn_on_hold() {
    for text in ["/goal paint", "paint"] {
        let mut story = Story::new();
        story.send(text);
        assert_eq!(attention(&story.restarted()), Some(Attention::OnHold));
    }
}

#[test]
fn a_block_ends_only_the_work_that_met_it_or_pursues_the_goal() {
    let mut story = Story::new();
    let before = story.view();
    story
        .send("/goal --rounds 1 paint")
        .works()
        .says("More to do.");
    assert_eq!(attention(&story), Some(Attention::Blocked));
    assert_eq!(
        story.view().ending_since(&before, false),
        WorkEnding::Blocked(None)
    );

    let before = story.view();
    story.send("why?").fails(ModelErrorKind::Final);
    assert_eq!(attention(&story), Some(Attention::Failed));
    assert!(matches!(
        story.view().ending_since(&before, false),
        WorkEnding::Failed(_)
    ));

    let before = story.view();
    story.send("why not?").says("The rounds are used up.");
    assert_eq!(attention(&story), Some(Attention::Blocked));
    assert_eq!(
        story.view().ending_since(&before, false),
        WorkEnding::Finished
    );
    assert_eq!(
        story.view().ending_since(&before, true),
        WorkEnding::Blocked(None)
    );
}
