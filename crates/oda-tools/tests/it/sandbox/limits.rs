//! One command cannot take the machine with it.

use super::*;

#[test]
fn a_command_that_uses_too_much_memory_is_ended() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            options.sandbox.memory_mib = 64.try_into().ok()
        });
        fails(
            chat.bash(&python(
                "import time; held = b'x' * (200 << 20); time.sleep(60)",
            ))
            .await,
            "memory",
        );
        ok(chat
            .bash(&python("import mmap; mmap.mmap(-1, 1 << 30)"))
            .await);
    });
}

#[test]
fn a_job_with_too_many_processes_is_ended() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            options.sandbox.processes = 20.try_into().ok()
        });
        ok(chat.call("bash", json!({"command": "for i in {1..30}; do sleep 60 & done; wait", "background": true})).await);
        let text = ok(chat
            .call("jobs", json!({"action": "read", "id": 1, "wait": 30}))
            .await);
        assert!(text.contains("processes, so it was ended"), "{text}");
        ok(chat.bash("true").await);
    });
}

#[test]
fn a_disk_cannot_be_filled_in_one_call() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        refused(
            &chat,
            &["fallocate -l $(( $(df -B1 --output=avail . | tail -1) - (1 << 20) )) large"],
        )
        .await;
        ok(chat.bash("fallocate -l 1M small").await);
    });
}
