// What is on screen apart from the chat: the address, the open dialog, the drawer and the toast.

import { navigate } from "wouter/use-browser-location";
import { create } from "zustand";
import { messageOf } from "../api/client";
import type { Settings } from "../api/schema";

export type OpenDialog =
  | { kind: "search" | "settings" | "setup" | "folder" | "goal" }
  | { kind: "rename" | "delete"; chat: string; title: string }
  | { kind: "grants"; chat: string }
  | { kind: "clear"; chat: string; revision: number }
  | { kind: "report"; title: string; text: string };

/** A place in a chat to scroll to: an entry, or else the last one up to `seq`. */
export interface Jump {
  chat: string;
  seq: number;
  entry?: string;
}

interface Screen {
  dialog: OpenDialog | null;
  drawer: boolean;
  toast: { text: string } | null;
  jump: Jump | null;
  /** The folder and choices for the next new chat. What is left out follows the defaults. */
  cwd: string | undefined;
  settings: Settings;
}

export const useScreen = create<Screen>(() => ({
  dialog: null,
  drawer: false,
  toast: null,
  jump: null,
  cwd: undefined,
  settings: {},
}));

export const openDialog = (dialog: OpenDialog): void => useScreen.setState({ dialog, drawer: false });
export const closeDialog = (): void => useScreen.setState({ dialog: null });
export const chatPath = (id: string): string => `/chat/${id}`;
export const chatAt = (path: string): string | undefined => /^\/chat\/([\w-]+)/.exec(path)?.[1];

export function goToChat(id: string, place?: Omit<Jump, "chat">): void {
  useScreen.setState({ dialog: null, drawer: false, jump: place ? { chat: id, ...place } : null });
  if (location.pathname !== chatPath(id)) navigate(chatPath(id));
}

export function goToNewChat(cwd = useScreen.getState().cwd): void {
  useScreen.setState({ dialog: null, drawer: false, cwd });
  if (location.pathname !== "/") navigate("/");
  focusMessageBox();
}

export const MESSAGE_BOX = "message-box";

export function focusMessageBox(): void {
  document.getElementById(MESSAGE_BOX)?.focus();
}

/** Runs an action whose success shows by itself. A failure is shown as a toast. */
export function attempt(action: Promise<unknown>): void {
  action.catch((error: unknown) => useScreen.setState({ toast: { text: messageOf(error) } }));
}
