// The scrolling list of a chat's entries. Only the rows in view exist, and earlier pages load as they come near.

import { ArrowDown } from "lucide-react";
import { type ReactNode, useEffect, useMemo, useRef, useState } from "react";
import { Virtualizer, type VirtualizerHandle } from "virtua";
import type { Entry } from "../api/schema";
import { useSecondScript } from "../shell/useSecondScript";
import { loadEarlier, setFold, useChat } from "../state/chat";
import { useDraft } from "../state/drafts";
import { attempt, type Jump, useScreen } from "../state/screen";
import { IconButton, Spinner } from "../ui/controls";
import { Activity } from "./Activity";
import { UnlistedChanges } from "./Changes";
import { EntryRow } from "./EntryRow";
import { fromWholeTurn, groupedRows, isOpen } from "./rounds";
import { useFollowing } from "./useFollowing";
import { useReportFromTop } from "./useReportFromTop";

const TOP_PX = 32;
const LOAD_WITHIN_PX = 1500;
const JUMP_PAGE_ENTRIES = 1000;
/** Folded rounds take many entries to fill the screen. */
const ROUNDS_PAGE_ENTRIES = 500;
const FOCUS_FRAMES = 30;

/** Lets the keyboard go on from the round that was jumped to. Its row takes a few frames to appear. */
function focusFoundRound(frames = FOCUS_FRAMES): void {
  requestAnimationFrame(() => {
    const line = document.querySelector<HTMLElement>(".found .round-line");
    line?.focus({ preventScroll: true });
    if (document.activeElement !== line && frames > 0) focusFoundRound(frames - 1);
  });
}

function onlyReasoningHolds(entry: Entry, text: string): boolean {
  const holds = (part: string): boolean => part.toLowerCase().includes(text.toLowerCase());
  return entry.kind === "reply" && holds(entry.reasoning) && !holds(entry.text);
}

export function Transcript({ chat }: { chat: string }): ReactNode {
  const entries = useChat((state) => state.entries);
  const earlier = useChat((state) => state.earlier);
  const prepended = useChat((state) => state.prepended);
  const unlistedTurn = useChat(({ view }) => view?.unlistedTurn);
  const empty = useChat(({ view, entries }) => view?.status === "idle" && entries.length === 0);

  const sending = useDraft(chat).sending.length > 0;
  const jump = useScreen(({ jump }) => (jump?.chat === chat ? jump : null));
  const folds = useChat((state) => state.folds);
  const hasRounds = useChat(
    ({ view, entries }) =>
      Boolean(view?.goal?.rounds) || entries.some(({ kind }) => kind === "round" || kind === "report"),
  );
  const mayStartInRound = hasRounds && earlier !== null;
  const allRows = useMemo(
    () => groupedRows(mayStartInRound ? fromWholeTurn(entries) : entries),
    [entries, mayStartInRound],
  );
  const rows = useMemo(
    () => allRows.filter((row) => !(row.folds && row.round) || isOpen(row.round, folds)),
    [allRows, folds],
  );
  const list = useRef<VirtualizerHandle>(null);
  const lastEndedRound = allRows.findLast(({ round }) => round?.end)?.round;
  const following = useFollowing(lastEndedRound?.id);
  const { scroller, content, settled, away, follow, release } = following;
  useReportFromTop(rows, list, following);
  const [found, setFound] = useState<string>();
  const [searched, setSearched] = useState<Jump>();
  const { script } = useSecondScript();

  const loadIfNear = (): void => {
    const { scrollOffset = 0, scrollSize = 0 } = list.current ?? {};
    // A list that has only just opened is at its top, on the way to its end.
    const near = away ? scrollOffset < LOAD_WITHIN_PX : scrollSize < LOAD_WITHIN_PX && rows.length < 30;
    if (near) loadEarlier(hasRounds ? ROUNDS_PAGE_ENTRIES : undefined).catch(() => undefined);
  };
  useEffect(loadIfNear);

  // The running round must not fold, when it ends, under a user who is reading it.
  const keepReadRoundOpen = (): void => {
    const round = rows.at(-1)?.round;
    if (!list.current || !round || round.end || folds[round.id]) return;
    const lastInView = rows[list.current.findItemIndex(list.current.scrollOffset + list.current.viewportSize)];
    const scrolledTo = away && lastInView?.round === round;
    if (scrolledTo || round.entries.some(({ id }) => folds[id])) setFold(round.id, true);
  };
  useEffect(keepReadRoundOpen);

  useEffect(() => {
    if (!jump) return;
    let target = allRows.find(({ entry }) => entry.id === jump.entry);
    const shownFrom = allRows[0]?.entry.seq ?? Infinity;
    // The other matches of a search can be anywhere in the chat.
    if (earlier !== null && (jump.text !== undefined || (!target && shownFrom > jump.seq))) {
      attempt(loadEarlier(JUMP_PAGE_ENTRIES));
      return;
    }
    target ??= allRows.findLast(({ entry }) => entry.seq <= jump.seq);
    if (target?.round && !folds[target.round.id]) {
      release();
      setFold(target.round.id, true);
      return;
    }
    const frame = requestAnimationFrame(() => {
      useScreen.setState({ jump: null });
      if (!target) return;
      release();
      setFound(target.entry.id);
      setSearched(jump);
      if (jump.entry) setFold(target.entry.id, true);
      if (jump.text && onlyReasoningHolds(target.entry, jump.text)) setFold(`${target.entry.id} reasoning`, true);
      list.current?.scrollToIndex(rows.indexOf(target), { align: "start", offset: -80 });
      if (target.entry.kind === "round") focusFoundRound();
    });
    return () => cancelAnimationFrame(frame);
  }, [jump, allRows, rows, folds, earlier, release]);

  return (
    <>
      {script && searched?.text && (
        <script.MatchBar
          jump={searched}
          text={searched.text}
          scroller={scroller}
          close={() => setSearched(undefined)}
        />
      )}
      <div className="transcript">
        <div ref={scroller} className="scroller" role="log" aria-live="off" aria-label="Transcript" tabIndex={0}>
          <div ref={content} className="column" style={settled ? undefined : { opacity: 0 }}>
            <div className="transcript-top" style={{ height: TOP_PX }}>
              {earlier !== null && <Spinner />}
            </div>
            <Virtualizer
              ref={list}
              data={rows}
              scrollRef={scroller}
              startMargin={TOP_PX}
              shift={prepended}
              bufferSize={400}
              onScroll={loadIfNear}
              onScrollEnd={keepReadRoundOpen}
            >
              {({ entry, end, round, isExplained }) => (
                <EntryRow
                  key={entry.id}
                  chat={chat}
                  entry={entry}
                  isExplained={isExplained}
                  end={end}
                  round={entry.kind === "round" ? round : undefined}
                  found={entry.id === found}
                />
              )}
            </Virtualizer>
            {unlistedTurn != null && <UnlistedChanges key={unlistedTurn} chat={chat} turn={unlistedTurn} />}
            {empty && !sending && <p className="empty">Nothing has been sent in this chat yet.</p>}
            <Activity />
          </div>
        </div>
        {away && <IconButton className="to-end" label="Go to the end" icon={ArrowDown} onClick={follow} />}
      </div>
    </>
  );
}
