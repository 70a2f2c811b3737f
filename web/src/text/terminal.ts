// Text that was meant for a terminal, or that is meant to mislead.

import stripAnsi from "strip-ansi";

/** Output as a terminal would leave it: no escapes, and of a line that was redrawn, the last version. */
export function printed(output: string): string {
  return stripAnsi(output)
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n")
    .replace(/[^\P{Cc}\n\t]/gu, "")
    .trimEnd();
}

export function lastLines(output: string, lines: number): string {
  return printed(output.slice(-4000)).split("\n").slice(-lines).join("\n");
}

/** Spells out control and direction characters in a command that the engine has not escaped. */
export function exact(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16) ?? ""}}`);
}
