// What is said beside the page: in the tab's title, and to a screen reader.

import { type ReactNode, useEffect, useState } from "react";
import type { Outcome, View } from "../api/schema";
import { useNews } from "../state/attention";
import { isBusy, useChat } from "../state/chat";

const OUTCOMES: Record<Outcome, string> = {
  completed: "Oda has finished.",
  stopped: "Stopped.",
  failed: "The turn failed.",
  interrupted: "Oda was interrupted.",
};
const SPOKEN_CHARACTERS = 2000;

export function TabTitle({ title, view }: { title: string | undefined; view: View | null }): ReactNode {
  const news = useNews(({ news }) => [...news.values()].at(-1));
  // An open question stays in the title even while its chat is watched.
  const headline = view?.attention === "needs-you" ? view.announcement?.headline : news;
  useEffect(() => {
    document.title = [headline && `● ${headline}`, title, "Oda"].filter(Boolean).join(" · ");
  }, [headline, title]);
  return null;
}

/** Streamed text is not read out piece by piece. The reply is read once, when its turn ends. */
export function Announcer({ view }: { view: View | null }): ReactNode {
  const [worked, setWorked] = useState(false);
  if (isBusy(view) && !worked) setWorked(true);
  const words = useChat(({ view, entries }) => {
    if (view?.asking) {
      const { question } = view.asking;
      return question.kind === "approval"
        ? `Oda needs your approval: ${question.action}`
        : `Oda asks: ${question.text}`;
    }
    if (isBusy(view)) return "Oda is working.";
    if (!worked || !view?.lastTurn) return "";
    const { outcome, error } = view.lastTurn;
    const reply = outcome === "completed" ? entries.findLast((entry) => entry.kind === "reply") : undefined;
    return `${OUTCOMES[outcome]} ${error?.message ?? reply?.text ?? ""}`;
  });
  return (
    <p className="unseen" aria-live="polite">
      {words.slice(0, SPOKEN_CHARACTERS)}
    </p>
  );
}
