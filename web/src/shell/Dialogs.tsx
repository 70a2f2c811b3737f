// Shows the dialog that is open. The short ones are defined here.

import { type ReactNode, useEffect } from "react";
import { api } from "../api/routes";
import { Grants } from "../composer/Grants";
import { FileDialog } from "../folder/FileDialog";
import { RewindDialog } from "../folder/RewindDialog";
import { TaskDialog } from "../folder/TaskDialog";
import { GoalDialog } from "../goal/GoalDialog";
import { ReportDialog } from "../report/ReportDialog";
import { Settings } from "../settings/Settings";
import { Setup } from "../setup/Setup";
import { deleteChat } from "../state/actions";
import { useChat } from "../state/chat";
import { useKept } from "../state/kept";
import { closeDialog, useScreen } from "../state/screen";
import { Button, Field, Problem } from "../ui/controls";
import { Dialog } from "../ui/overlays";
import { useAction } from "../ui/requests";
import { FolderPicker } from "./FolderPicker";
import { Search } from "./Search";
import { TrustDialog } from "./TrustDialog";

function Rename({ chat, title }: { chat: string; title: string }): ReactNode {
  const [text, setText] = useKept(`title ${chat}`, title);
  const { run, busy, error } = useAction();
  const finish = (): void => {
    closeDialog();
    setText(null);
  };
  return (
    <Dialog title="Rename the chat">
      <form
        className="form"
        onSubmit={(event) => {
          event.preventDefault();
          run(() => api.rename(chat, text).then(finish));
        }}
      >
        <Field label="Title" required value={text} onChange={({ target }) => setText(target.value)} />
        <Problem>{error}</Problem>
        <div className="buttons end">
          <Button onClick={finish}>Cancel</Button>
          <Button type="submit" look="primary" disabled={busy}>
            Rename
          </Button>
        </div>
      </form>
    </Dialog>
  );
}

interface ConfirmProps {
  title: string;
  verb: string;
  action: () => Promise<unknown>;
  children: ReactNode;
}

function Confirm({ title, verb, action, children }: ConfirmProps): ReactNode {
  const { run, busy, error } = useAction();
  return (
    <Dialog title={title}>
      <div className="form">
        <p className="verbatim">{children}</p>
        <Problem>{error}</Problem>
        <div className="buttons end">
          <Button onClick={closeDialog}>Cancel</Button>
          <Button look="danger" disabled={busy} onClick={() => run(() => action().then(closeDialog))}>
            {verb}
          </Button>
        </div>
      </div>
    </Dialog>
  );
}

/** It names the goal as that is now, which is the one that it clears. */
function ClearGoal({ chat }: { chat: string }): ReactNode {
  const goal = useChat(({ view }) => (view?.id === chat && view.goal?.state !== "complete" ? view.goal : null));
  useEffect(() => {
    if (!goal) closeDialog();
  }, [goal]);
  return (
    goal && (
      <Confirm
        title="Clear this unfinished goal?"
        verb="Clear"
        action={() => api.changeGoal(chat, { action: "clear", revision: goal.revision })}
      >
        “{goal.objective.slice(0, 300).toWellFormed()}”{"\n\n"}No further round starts, and it cannot be resumed. The
        chat and the work so far stay.
      </Confirm>
    )
  );
}

export function Dialogs(): ReactNode {
  const dialog = useScreen((screen) => screen.dialog);
  switch (dialog?.kind) {
    case undefined:
      return null;
    case "search":
      return <Search />;
    case "settings":
      return <Settings first={dialog.section} />;
    case "folder":
      return <FolderPicker />;
    case "goal":
      return <GoalDialog />;
    case "grants":
      return <Grants chat={dialog.chat} />;
    case "report":
      return <ReportDialog chat={dialog.chat} />;
    case "task":
      return <TaskDialog dialog={dialog} />;
    case "trust":
      return <TrustDialog dialog={dialog} />;
    case "file":
      return <FileDialog {...dialog} />;
    case "rewind":
      return <RewindDialog {...dialog} />;
    case "rename":
      return <Rename {...dialog} />;
    case "delete":
      return (
        <Confirm title="Delete this chat?" verb="Delete" action={() => deleteChat(dialog.chat)}>
          “{dialog.title}” will be gone for good, with its checkpoints, so it can no longer undo its changes. Its
          branches and the files in its folder stay.
          {dialog.worktree &&
            `\n\nIts git branch ${dialog.worktree.branch} stays, and so does its worktree, unless you remove that first in the chat’s menu: ${dialog.worktree.root}`}
        </Confirm>
      );
    case "clear":
      return <ClearGoal chat={dialog.chat} />;
    case "setup":
      return (
        <Dialog key="setup" title="Connect a model" holdsSecret>
          <Setup purpose={dialog.purpose} />
        </Dialog>
      );
    case "message":
      return (
        <Dialog key="message" title={dialog.title}>
          <p className="verbatim">{dialog.text}</p>
        </Dialog>
      );
  }
}
