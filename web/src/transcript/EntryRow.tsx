// One row of the transcript, by the kind of its entry.

import { CircleAlert, RotateCw } from "lucide-react";
import { memo, type ReactNode } from "react";
import { sentence } from "../text/format";
import { Markdown } from "../text/Markdown";
import { Call } from "./Call";
import { Changes } from "./Changes";
import { BranchMarker, Compaction, GoalMarker, Remark } from "./markers";
import { Prompt, Reply } from "./messages";
import { ReportRow } from "./ReportRow";
import { RoundLine } from "./RoundLine";
import type { GroupedRow } from "./rounds";
import { TaskMarker } from "./TaskMarker";
import { TurnEnd } from "./TurnEnd";

type Props = GroupedRow & { chat: string };

function body({ chat, entry, end, round, isExplained }: Props): ReactNode {
  switch (entry.kind) {
    case "user":
      return <Prompt chat={chat} entry={entry} />;
    case "reply":
      return <Reply chat={chat} entry={entry} end={end} />;
    case "call":
      return <Call chat={chat} entry={entry} />;
    case "round":
      return <RoundLine entry={entry} round={round} />;
    case "report":
      return <ReportRow chat={chat} entry={entry} />;
    case "failedRequest":
      return <Remark icon={entry.retryAt ? RotateCw : CircleAlert}>The request failed: {entry.message}</Remark>;
    case "goal":
      return <GoalMarker entry={entry} />;
    case "closing":
      return <Markdown text={entry.text} />;
    case "compaction":
      return <Compaction entry={entry} />;
    case "turnEnd":
      return <TurnEnd chat={chat} entry={entry} isExplained={isExplained} />;
    case "changes":
      return <Changes chat={chat} turn={entry.turn} list={entry} />;
    case "folderTask":
      return <TaskMarker chat={chat} entry={entry} />;
    case "branch":
      return <BranchMarker parent={entry.parent} />;
    case "notice":
      return <Remark icon={CircleAlert}>{sentence(entry.notice.message)}</Remark>;
  }
}

export const EntryRow = memo(function EntryRow({ found, ...props }: Props & { found: boolean }): ReactNode {
  return <div className={`row row-${props.entry.kind}${found ? " found" : ""}`}>{body(props)}</div>;
});
