// Tells a user who is looking elsewhere that a chat needs them or has finished.

import { create } from "zustand";
import type { Announcement, Summary } from "../api/schema";
import { titleOf, useChats } from "./chats";
import { usePreferences } from "./preferences";
import { goToChat } from "./screen";

declare global {
  interface Window {
    /** The desktop window's channel to its host. */
    ipc?: { postMessage: (message: string) => void };
  }
}

/** For each chat in which something happened unseen, a few words on what. */
export const useNews = create(() => ({ news: new Map<string, string>() }));

const watchLock = (chat: string): string => `oda.watching.${chat}`;
const seen = new BroadcastChannel("oda.seen");

function setNews(chat: string, headline: string | null): void {
  const news = new Map(useNews.getState().news);
  news.delete(chat);
  useNews.setState({ news: headline === null ? news : news.set(chat, headline) });
}

function notify(chat: string, title: string, body: string): void {
  if (window.ipc) {
    window.ipc.postMessage(JSON.stringify({ type: "notify", title, body }));
  } else if ("Notification" in window && Notification.permission === "granted") {
    new Notification(title, { body, tag: chat, icon: "/icon.svg" }).onclick = () => {
      window.focus();
      goToChat(chat);
    };
  }
}

function hasSameAttention(one: Summary, other: Summary): boolean {
  return one.attention === other.attention && one.announcement?.seq === other.announcement?.seq;
}

async function report(chat: Summary, { headline, detail }: Announcement): Promise<void> {
  const { held = [] } = await navigator.locks.query();
  if (held.some(({ name }) => name === watchLock(chat.id))) return;
  // The chat may have moved on while the locks were read.
  const { chats, leading } = useChats.getState();
  if (!chats.some((now) => now.id === chat.id && hasSameAttention(now, chat))) return;
  setNews(chat.id, headline);
  if (leading && usePreferences.getState().notify) notify(chat.id, `${headline} · ${titleOf(chat)}`, detail);
}

/** Watches the list for the life of the page. */
export function reportNews(): void {
  seen.onmessage = ({ data }: MessageEvent<string>) => setNews(data, null);
  useChats.subscribe(({ chats }, before) => {
    const earlier = new Map(before.chats.map((chat) => [chat.id, chat]));
    for (const chat of chats) {
      const was = earlier.get(chat.id);
      earlier.delete(chat.id);
      if (was === undefined || hasSameAttention(was, chat)) continue;
      setNews(chat.id, null);
      // A hold shows only as a mark, and what an unarchived chat has to say is old.
      if (chat.attention === "on-hold" || was.mark === "archived") continue;
      if (chat.announcement) report(chat, chat.announcement).catch(() => undefined);
    }
    for (const removed of earlier.keys()) setNews(removed, null);
  });
}

/** While this tab has the focus, holds a lock that tells every tab that the chat is being watched. */
export function watchChat(chat: string): () => void {
  const closed = new AbortController();
  let release = (): void => undefined;
  const update = (): void => {
    release();
    if (!document.hasFocus()) return;
    const watching = new Promise<void>((resolve) => (release = resolve));
    void navigator.locks.request(watchLock(chat), { mode: "shared" }, () => watching);
    setNews(chat, null);
    seen.postMessage(chat);
  };
  for (const type of ["focus", "blur"]) addEventListener(type, update, { signal: closed.signal });
  update();
  return () => {
    closed.abort();
    release();
  };
}

/** Browsers ask only in answer to a key or click, so this is called when the user starts some work. */
export function askToNotify(): void {
  if (window.ipc || !("Notification" in window) || !usePreferences.getState().notify) return;
  if (Notification.permission === "default") void Notification.requestPermission();
}
