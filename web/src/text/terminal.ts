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
