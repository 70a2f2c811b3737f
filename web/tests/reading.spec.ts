import type { Page } from "@playwright/test";
import { expect, test } from "./fixtures";
import { call, fail, gate, say } from "./model";

/** Whether a marked match can be seen, and is not scrolled out of any box. */
function showsMatch(page: Page): Promise<boolean> {
  return page.evaluate(() =>
    [...(CSS.highlights.get("match") ?? [])].some((range) => {
      const { x, y, height } = (range as Range).getBoundingClientRect();
      const parent = range.startContainer.parentElement;
      return parent?.closest(".found") && document.elementFromPoint(x + 2, y + height / 2) === parent;
    }),
  );
}

test("a search result opens on its word, marked, and leads to the other matches", async ({ app, page, model }) => {
  const filler = "A paragraph.\n\n".repeat(60);
  model.reply(say(`${filler}The heron stands here.\n\n${filler}Done.`));
  await app.send("Write at length");
  await app.finished("Done.");
  model.run("seq 100; echo HER''ON; seq 100", "Counted.");
  await app.send("Count");
  await app.finished("Counted.");
  await app.button("New chat").click();
  await app.send("About the walrus");
  await app.finished("ok");

  await page.keyboard.press("Control+k");
  const field = app.dialog.getByRole("combobox");
  await field.fill("walrus");
  await expect(page.getByRole("option").locator("mark")).toHaveText("walrus");
  const answer = gate();
  await page.route("**/search?q=heron", (route) => answer.wait().then(() => route.continue()));
  await field.fill("heron");
  await field.press("Enter");
  answer.open();
  const bar = page.getByRole("search", { name: "Matches" });
  await expect(bar).toContainText("of 2");
  await expect.poll(() => showsMatch(page)).toBe(true);
  const first = await bar.innerText();
  await app.button("Next match").click();
  await expect(bar).not.toHaveText(first, { useInnerText: true });
  await expect.poll(() => showsMatch(page)).toBe(true);
  await app.inspect("match");
  await page.keyboard.press("Escape");
  await expect(bar).toBeHidden();
});

test("long live output stands still for a reader, and its middle opens afterwards", async ({
  app,
  model,
  computer,
}) => {
  const until = (file: string): string => `until test -f ${file}; do sleep 0.05; done`;
  model.run(`seq 10000 15000; ${until("more")}; seq 15001 30000; ${until("end")}`);
  await app.send("Count");
  await app.button(/^Run seq/).click();
  const output = app.log.locator(".output:not(.request)");
  await expect(output).toContainText("15000");
  await output.evaluate(
    (box) =>
      new Promise((resolve) => {
        box.addEventListener("scroll", () => requestAnimationFrame(resolve));
        box.scrollTo(0, 500);
      }),
  );
  const read = await output.textContent();
  computer.write("more", "");
  computer.write("end", "");
  await app.finished("Done.");
  expect(await output.textContent()).toBe(read);
  await app.button("Open the whole output").click();
  await expect(output).toContainText("20000\n20001");
});

test("Copy leaves out escape codes and line numbers", async ({ app, page, model, computer }) => {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  computer.write("notes.txt", "one\n2\ttwo\n");
  model.reply(call("read", { path: "notes.txt" })).run("printf '\\033[32mgreen\\033[0m'");
  await app.send("Look");
  await app.finished("Done.");
  for (const [line, text] of [
    [/^Read/, "one\n2\ttwo"],
    [/^Run/, "green"],
  ] as const) {
    await app.button(line, app.log).click();
    await app.log.locator(".panel").hover();
    await app.button("Copy", app.log.locator(".panel")).click();
    await expect.poll(async () => (await page.evaluate(() => navigator.clipboard.readText())).trim()).toBe(text);
    await app.button(line, app.log).click();
  }
});

test("a silent model has a timer", async ({ app, page, model }) => {
  model.reply(say("Let me see."), gate());
  await app.send("Think");
  await expect(app.log).toContainText("Let me see.");
  await page.clock.setFixedTime(Date.now() + 130_000);
  await expect(app.log).toContainText(/Working… nothing new for 2m/);
});

test("/compact in a short chat says that there was nothing to do", async ({ app }) => {
  await app.send("Hello");
  await app.finished("ok");
  await app.send("/compact ");
  await app.finished("too short to compact");
});

test("a refused key in a goal is said once in the transcript, by its report", async ({ app, model }) => {
  model.otherwise = () => [fail(401, "Bad key.")];
  await app.send("/goal Port the parser");
  await expect(app.report).toBeVisible();
  await app.inspect("goal-refused-key");
  await expect(app.log.getByText("Bad key.")).toHaveCount(1);
  await expect(app.report).toContainText("Bad key.");
  await expect(app.button("Set up a model")).toBeVisible();
});

test("search finds words in the middle of an output, in a written file and across bold text", async ({
  app,
  page,
  model,
}) => {
  model
    .reply(call("write", { path: "birds.txt", content: "first\nkestrel\nlast\n" }))
    .run("seq 900; echo pel''ican; seq 900", "A **snowy** owl.");
  await app.send("Watch birds");
  await app.finished("owl");
  for (const text of ["pelican", "kestrel", "snowy owl"]) {
    await page.keyboard.press("Control+k");
    await app.dialog.getByRole("combobox").fill(text);
    await expect(page.getByRole("option").locator("mark").first()).toHaveText(text);
    await page.keyboard.press("Enter");
    await expect.poll(() => showsMatch(page), text).toBe(true);
  }
});

test("a chat stays at its end when it shrinks and grows within one frame", async ({ app, page, model }) => {
  await page.clock.install();
  model.reply(say(`${"A paragraph.\n\n".repeat(60)}Done.`));
  await app.send("Write at length");
  await app.finished("Done.");
  await expect(app.log.locator(".column")).toHaveCSS("opacity", "1");
  // For a moment after it opens, a chat follows its end whatever moves it.
  await page.clock.fastForward(1000);
  const pad = (heights: number[]): Promise<void> =>
    app.log.locator(".column").evaluate((column, heights) => {
      for (const height of heights) {
        column.style.paddingBottom = `${height}px`;
        column.getBoundingClientRect();
      }
    }, heights);
  const toEnd = (): Promise<number> => app.log.evaluate((box) => box.scrollHeight - box.clientHeight - box.scrollTop);
  await pad([200]);
  await expect.poll(toEnd).toBeLessThan(2);
  await pad([0, 400]);
  await expect.poll(toEnd).toBeLessThan(2);
});
