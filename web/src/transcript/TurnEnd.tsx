// A turn that did not end well: stopped, failed, cut by a crash or a branch, or with nothing to compact.

import { CircleAlert, CircleStop, FoldVertical, GitBranch, ZapOff } from "lucide-react";
import type { ReactNode } from "react";
import { api } from "../api/routes";
import { isWritable, useChat } from "../state/chat";
import type { EntryOf } from "../state/entries";
import { openDialog } from "../state/screen";
import { sendText } from "../state/send";
import { count, moment, sentence } from "../text/format";
import { lastLines } from "../text/terminal";
import { Button, Problem } from "../ui/controls";
import { useAction } from "../ui/requests";
import { Remark } from "./markers";
import { turnBefore } from "./rows";

interface Props {
  chat: string;
  entry: EntryOf<"turnEnd">;
}

/**
 * Offered only on the chat's last turn. A round goes on by resuming its goal. Any other turn goes on by `message`,
 * and a goal that is on hold follows it.
 */
function GoOn({
  chat,
  entry,
  label,
  message,
  children,
}: Props & { label: string; message: string; children?: ReactNode }): ReactNode {
  const view = useChat((state) => state.view);
  const { run, busy, error } = useAction();
  if (!isWritable(view) || view.status !== "idle" || view.lastTurn?.id !== entry.turn) return null;
  const goOn = async (): Promise<void> => {
    const { goal } = view;
    const wasRound = turnBefore(useChat.getState().entries, entry).turn.some(({ kind }) => kind === "round");
    const canResume = goal?.resumable && !goal.going && goal.state !== "paused";
    const resumes = canResume && (wasRound || goal.state === "active");
    if (!resumes || !wasRound) await sendText(chat, message);
    if (resumes) await api.changeGoal(chat, { action: "resume", revision: goal.revision });
  };
  return (
    <>
      <Problem>{error}</Problem>
      <div className="buttons">
        <Button look="primary" disabled={busy} onClick={() => run(goOn)}>
          {label}
        </Button>
        {children}
        {view.queue.length > 0 && <small>{count(view.queue.length, "waiting message")} will run first.</small>}
      </div>
    </>
  );
}

function UnknownCall({ call }: { call: EntryOf<"call"> }): ReactNode {
  const evidence = lastLines(call.output, 8) || lastLines(call.result?.evidence ?? "", 8);
  return (
    <div className="panel">
      <div className="panel-head clip">
        {call.label} {call.subject}
      </div>
      <pre className="output" tabIndex={0}>
        {evidence || "No output was saved."}
      </pre>
    </div>
  );
}

function Interrupted({ chat, entry }: Props): ReactNode {
  const entries = useChat((state) => state.entries);
  const { turn, cutByBranch } = turnBefore(entries, entry);
  const calls = turn.filter((each) => each.kind === "call");
  const unknown = calls.filter(({ result }) => result?.status === "TOOL_OUTCOME_UNKNOWN");
  const finished = calls.filter(({ result }) => result?.status === "OK" || result?.status === "ERROR").length;
  const incomplete = turn.some(({ kind }) => kind === "notice");
  const cause = cutByBranch ? "The parent chat may have finished" : "Oda cannot tell whether it finished";
  return (
    <div
      className={cutByBranch && unknown.length === 0 ? "card" : "card warn"}
      role="group"
      aria-label="Interrupted turn"
    >
      <div className="card-title">
        {cutByBranch ? <GitBranch /> : <ZapOff />}
        {cutByBranch
          ? "This branch starts in the middle of a turn"
          : incomplete
            ? "This turn is incomplete"
            : "Oda was interrupted"}
      </div>
      {incomplete && <p>Part of this turn’s record is lost. Nothing is run again by itself.</p>}
      {!cutByBranch && !incomplete && (
        <p>
          Everything up to {moment(entry.time)} is saved
          {finished > 0 && `, with the results of ${count(finished, "finished call")}`}. Nothing is run again by itself.
        </p>
      )}
      {unknown.length > 0 && (
        <p>
          <b>Outcome unknown.</b> {cause} {unknown.length === 1 ? "this call" : "these calls"}:
        </p>
      )}
      {unknown.map((call) => (
        <UnknownCall key={call.id} call={call} />
      ))}
      <GoOn
        chat={chat}
        entry={entry}
        label={unknown.length > 0 ? "Check and continue" : "Continue"}
        message={unknown.length > 0 ? "Check what the interrupted work did, then continue." : "Continue."}
      />
    </div>
  );
}

export function TurnEnd({ chat, entry, isExplained }: Props & { isExplained?: boolean }): ReactNode {
  if (entry.outcome === "interrupted") return <Interrupted chat={chat} entry={entry} />;
  if (entry.outcome === "completed") return <Remark icon={FoldVertical}>The context is too short to compact.</Remark>;
  if (entry.outcome !== "failed") return <Remark icon={CircleStop}>Stopped</Remark>;
  return (
    <div className="card bad" role="group" aria-label="Failed turn">
      <div className="card-title">
        <CircleAlert />
        The turn failed
      </div>
      {entry.error && !isExplained && <p className="verbatim">{sentence(entry.error.message)}</p>}
      <GoOn chat={chat} entry={entry} label="Try again" message="Try again.">
        {(entry.error?.cause ?? entry.error?.code.startsWith("model/")) && (
          <Button onClick={() => openDialog({ kind: "setup", purpose: "chat" })}>Set up a model</Button>
        )}
      </GoOn>
    </div>
  );
}
