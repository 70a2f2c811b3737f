// Chooses which entries get a row, and gives a row what it shows of its neighbours.

import type { Entry } from "../api/schema";
import type { EntryOf } from "../state/entries";

export interface Row {
  entry: Entry;
  /** On a reply that finishes its turn: that turn's end. */
  end?: EntryOf<"turnEnd">;
  /** On a failed turn's end: the report that follows gives the reason. */
  isExplained?: boolean;
}

function isShown(entry: Entry): boolean {
  switch (entry.kind) {
    case "reply":
      return entry.text.trim() !== "" || entry.reasoning.trim() !== "" || entry.draft !== "";
    case "goal":
      return entry.event !== "counted";
    default:
      return true;
  }
}

/** A goal that a failed request blocks says so in a marker and a closing message, ahead of the turn's end. */
function repeats(entry: Entry, failure: string): boolean {
  if (entry.kind === "closing") return entry.text.includes(failure);
  return entry.kind === "goal" && entry.event === "blocked" && entry.goal?.blocker?.message === failure;
}

function isCompactCommand(entry: Entry | undefined): boolean {
  return entry?.kind === "user" && /^\s*\/compact(\s|$)/.test(entry.text);
}

export function rowsOf(entries: Entry[]): Row[] {
  const rows: Row[] = [];
  for (const entry of entries) {
    if (entry.kind === "turnEnd" && (entry.outcome === "completed" || entry.outcome === "stopped")) {
      const last = rows.at(rows.at(-1)?.entry.kind === "changes" ? -2 : -1);
      const reply = last?.entry.kind === "reply" && !last.end ? last.entry : undefined;
      if (last && reply) last.end = entry;
      // The only completed turn whose end gets a row: a `/compact` that did nothing.
      if (entry.outcome === "completed" && entry.usage.input === 0 && isCompactCommand(last?.entry))
        rows.push({ entry });
      // A cut reply already says that the turn was stopped.
      if (entry.outcome === "completed" || reply?.cut === "stopped") continue;
    }
    if (entry.kind === "turnEnd" && entry.outcome === "failed" && entry.error) {
      for (let last = rows.at(-1); last && repeats(last.entry, entry.error.message); last = rows.at(-1)) rows.pop();
    }
    const before = rows.at(-1);
    if (entry.kind === "report" && before?.entry.kind === "turnEnd" && before.entry.error) {
      before.isExplained = entry.report.headline.includes(before.entry.error.message);
    }
    // Of a run of failed requests only the last is shown, and not even that once the failed turn says the same.
    const supersedes = entry.kind === "failedRequest" || (entry.kind === "turnEnd" && entry.outcome === "failed");
    if (supersedes && rows.at(-1)?.entry.kind === "failedRequest") rows.pop();
    if (isShown(entry)) rows.push({ entry });
  }
  return rows;
}

/** The entries of the turn that `end` closes, as far as they are loaded, and whether a branch was cut in it. */
export function turnBefore(entries: Entry[], end: Entry): { turn: Entry[]; cutByBranch: boolean } {
  const last = entries.findLastIndex(({ id }) => id === end.id);
  const before = entries.slice(0, last);
  const turn = before.slice(before.findLastIndex(({ kind }) => kind === "turnEnd") + 1);
  const next = entries[last + 1];
  return { turn, cutByBranch: next?.kind === "branch" && next.time === end.time };
}
