//! `AGENTS.md` and skills.

use oda_core::Permissions::Workspace;
use serde_json::json;

use crate::chat::*;

async fn instructions(chat: &Chat) -> String {
    chat.tools
        .prepare(Workspace)
        .await
        .instructions
        .unwrap_or_default()
}

#[tokio::test]
async fn instructions_run_from_the_personal_file_down_to_the_folder() {
    let chat = Chat::with(Workspace, |options| options.cwd.push("a/b"));
    assert_eq!(chat.tools.prepare(Workspace).await.instructions, None);
    chat.put("../../../AGENTS.md", "above-the-repository");
    chat.put("../../.git/HEAD", "");
    chat.put(chat.data.join("AGENTS.md"), "rule-1");
    chat.put("../../AGENTS.md", "\u{feff}rule-2\r\n");
    chat.put("../../CLAUDE.md", "rule-shadowed");
    chat.put("../CLAUDE.md", "rule-3");
    chat.put("AGENTS.md", b"\xff\xfer\0u\0l\0e\0-\x004\0");
    let text = instructions(&chat).await;
    assert_eq!(
        text.lines()
            .filter(|line| line.contains("rule-"))
            .collect::<Vec<_>>(),
        ["rule-1", "rule-2", "rule-3", "rule-4"]
    );
    assert!(!text.contains("above") && !text.contains('\r'));
}

#[tokio::test]
async fn a_projects_file_cannot_reach_odas_data_or_hang_a_turn() {
    let chat = Chat::new(Workspace);
    chat.put(chat.data.join("token"), "private");
    chat.user("ln -s ../data/token AGENTS.md; mkfifo CLAUDE.md");
    let prepared = chat.tools.prepare(Workspace).await;
    assert_eq!(prepared.instructions, None);
    assert!(
        prepared.notices[0]
            .message
            .starts_with("AGENTS.md is left out: it is private")
    );
    assert!(
        prepared.notices[1]
            .message
            .starts_with("CLAUDE.md is left out: it is a pipe")
    );
}

#[tokio::test]
async fn skills_are_listed_and_can_be_read() {
    let chat = Chat::new(Workspace);
    chat.put(
        chat.data.join("skills/mine/SKILL.md"),
        "---\nname: \"pdf\"\ndescription: >-\n  Fills\n  forms.\nlicense: x\n---\nSteps",
    );
    chat.put(
        ".agents/skills/ship/SKILL.md",
        "\u{feff}--- \r\nDescription: Use when: shipping \r\n---\r\nBody",
    );
    let path = chat.data.join("skills/mine/SKILL.md").display().to_string();
    let listed = format!(
        "\n- pdf ({path}): Fills forms.\n- ship (.agents/skills/ship/SKILL.md): Use when: shipping"
    );
    assert!(instructions(&chat).await.ends_with(&listed));
    assert!(ok(chat.call("read", json!({"path": path})).await).ends_with("Steps\n"));
    assert_eq!(ok(chat.bash(&format!("tail -1 {path}")).await), "Steps");
    fails(
        chat.call("write", json!({"path": path, "content": ""}))
            .await,
        "private",
    );
}

#[tokio::test]
async fn letter_case_and_stray_spaces_in_a_files_name_make_no_difference() {
    for (rules, skill) in [
        ("AGENTS.MD", "SKILL.MD"),
        ("claude.md", "skill.md"),
        ("Agents.md ", " Skill.md"),
    ] {
        let chat = Chat::new(Workspace);
        chat.put(rules, "the-rule");
        chat.put(format!(".agents/skills/ship/{skill}"), "Steps");
        let text = instructions(&chat).await;
        assert!(
            text.contains("the-rule") && text.contains("\n- ship ("),
            "{rules}: {text}"
        );
    }
}
