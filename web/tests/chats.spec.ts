import { readFileSync } from "node:fs";
import type { View } from "../src/api/schema";
import { expect, test } from "./fixtures";
import { call, fail, gate, say } from "./model";

test("a prompt can be edited into a branch, which links to its parent", async ({ app, model }) => {
  model.reply(say("A queue would do.")).reply(say("Redis it is.")).reply(say("Postgres it is."));
  await app.send("How should jobs be run?");
  await app.finished("A queue would do.");
  await app.send("Use Redis");
  await app.finished("Redis it is.");
  const parent = app.path;
  await app.button("Edit and branch").last().click();
  await expect(app.log).toContainText("files are shared");
  await expect(app.box).toHaveValue("Use Redis");
  await app.send("Use Postgres");
  await app.finished("Postgres it is.");
  expect(model.heard).toContain("A queue would do.");
  expect(model.heard).not.toContain("Redis");
  await expect(app.sidebar.getByRole("link").nth(1)).toHaveAccessibleName(/^Branch:/);
  await app.inspect("branch");
  await app.log.getByRole("link", { name: "How should jobs be run?" }).click();
  await expect(app.log).toContainText("Redis it is.");
  expect(app.path).toBe(parent);
});

test("a branch cut in mid-command says that the parent may have finished it", async ({ app, model }) => {
  model.reply(call("bash", { command: "echo $((6*7)); sleep 600", timeout: 600 }));
  await app.send("Deploy");
  await expect(app.log.locator(".tail")).toHaveText("42");
  await app.menu("Branch from now");
  await expect(app.log).toContainText("The parent chat may have finished this call");
  await expect(app.log).not.toContainText("Oda was interrupted");
  await expect(app.sidebar.getByRole("img", { name: "Working" })).toHaveCount(1);
  await app.inspect("branch-mid-turn");
});

test("search jumps to a message far back, and scrolling up loads the rest", async ({ app, page, model, server }) => {
  const { id } = await server.api<View>("POST", "/sessions", {});
  model.otherwise = () => [
    say(model.requests.length === 5 ? "The key is under the heron statue." : `Answer ${model.requests.length}.`),
  ];
  for (let turn = 1; turn <= 80; turn++)
    await server.api("POST", `/sessions/${id}/messages`, { text: `Question ${turn}?` });
  await expect.poll(async () => (await server.api<View>("GET", `/sessions/${id}`)).status).toBe("idle");

  await page.keyboard.press("Control+k");
  await app.dialog.getByRole("combobox").fill("heron");
  await expect(page.getByRole("option").locator("mark")).toHaveText("heron");
  await app.inspect("search");
  await page.keyboard.press("Enter");
  await expect(app.log.getByText("heron statue")).toBeInViewport();
  await expect(app.log.getByText("Answer 80.")).toBeHidden();
  // For a moment after a jump, the list holds on to its target while it measures rows.
  await expect(async () => {
    if (await app.button("Go to the end").isVisible()) await app.button("Go to the end").click({ timeout: 5000 });
    await expect(app.log.getByText("Answer 80.")).toBeInViewport({ timeout: 5000 });
  }).toPass();

  await page.reload();
  await expect(app.log.getByText("Answer 80.")).toBeInViewport();
  await app.log.hover();
  await expect(async () => {
    await page.mouse.wheel(0, -2500);
    expect(await app.log.getByText("Question 1?").isVisible()).toBe(true);
  }).toPass({ intervals: [50] });
});

test("a chat can be compacted, renamed, exported, archived and deleted", async ({ app, page, model, server }) => {
  for (const topic of ["tides", "stars"]) {
    model.reply(say(`${`A sentence on ${topic}. `.repeat(100)}So much for ${topic}.`));
    await app.send(`Tell me of ${topic}`);
    await app.finished(`So much for ${topic}.`);
  }
  model.reply(say("We spoke of nature."));
  await app.button(/^Context used/).click();
  await app.inspect("meter");
  await app.button("Compact now").click();
  await app.button(/^Context compacted/).click();
  await expect(app.log).toContainText("We spoke of nature.");

  await app.menu("Rename");
  await page.getByLabel("Title").fill("Nature");
  await page.reload();
  await app.menu("Rename");
  await expect(page.getByLabel("Title")).toHaveValue("Nature");
  await page.keyboard.press("Enter");
  await expect(app.sidebar.getByRole("link")).toContainText("Nature");
  const downloading = page.waitForEvent("download");
  await app.menu("Export as Markdown");
  const download = await downloading;
  expect(download.suggestedFilename()).toMatch(/^nature.*\.md$/i);
  expect(readFileSync(await download.path(), "utf8")).toContain("So much for tides.");

  await app.menu("Archive");
  await expect(app.box).toBeHidden();
  await app.button("Archived 1").click();
  await app.button("Chat menu").click();
  await app.inspect("archived");
  await page.keyboard.press("Escape");
  await app.button("Unarchive").click();
  await expect(app.box).toBeVisible();

  const url = page.url();
  await app.menu("Delete");
  await app.button("Delete", app.dialog).click();
  await expect(app.sidebar.getByRole("link")).toHaveCount(0);
  expect(await server.api("GET", "/sessions")).toEqual([]);
  await page.goto(url);
  await expect(page.getByRole("heading", { name: "There is no such chat" })).toBeVisible();
});

test("a chat's URL loads it without waiting for the first drawing or for the list", async ({ app, page }) => {
  await app.send("Hello");
  await app.finished("ok");
  await app.menu("Branch from now");
  await expect(app.log).toContainText("Branched from Hello");
  await page.addInitScript(() => {
    const fetch = window.fetch.bind(window);
    window.fetch = (request) => {
      if ((request as Request).url.includes("/transcript"))
        document.body.dataset.asked ??= document.querySelector("main") ? "after drawing" : "before drawing";
      return fetch(request);
    };
  });
  const list = gate();
  await page.route("**/api/sessions", (route) => list.wait().then(() => route.continue()));
  await page.reload();
  await expect(page.locator("body")).toHaveAttribute("data-asked", "before drawing");
  await expect(app.log).toContainText("Branched from another chat");
  list.open();
  await expect(app.log).toContainText("Branched from Hello");
});

test("a chat out of sight is announced in the engine's words, and only when it has news", async ({
  app,
  page,
  model,
  server,
}) => {
  const { id } = await server.api<View>("POST", "/sessions", {});
  const send = (text: string) => server.api("POST", `/sessions/${id}/messages`, { text });
  const mark = (name: string) => app.sidebar.getByRole("img", { name });
  model.reply(fail(400, "Retired.")).reply(fail(400, "Still retired.")).reply(say("Back again."));
  await send("Hello");
  await expect(mark("Failed")).toBeVisible();

  const notices: unknown[] = [];
  await page.exposeFunction("notice", (message: string) => notices.push(JSON.parse(message)));
  await page.addInitScript("window.ipc = { postMessage: (message) => window.notice(message) }");
  await page.reload();
  await expect(mark("Failed")).toBeVisible();
  await expect(page).toHaveTitle("● Failed · Hello · Oda");

  await server.api("POST", `/sessions/${id}/archive`);
  await expect(app.button("Archived 1")).toBeVisible();
  await server.api("POST", `/sessions/${id}/unarchive`);
  await expect(mark("Failed")).toBeVisible();
  await send("Again");
  await expect.poll(() => notices).toHaveLength(1);
  await send("Once more");
  await expect(page).toHaveTitle("● Done · Hello · Oda");
  await expect(mark("Done")).toBeVisible();
  await expect
    .poll(() => notices)
    .toEqual([
      { type: "notify", title: "Failed · Hello", body: expect.stringContaining("Still retired.") },
      { type: "notify", title: "Done · Hello", body: "Back again." },
    ]);
  await app.sidebar.getByRole("link").click();
  await expect(page).toHaveTitle("Hello · Oda");
  await expect(mark("Done")).toBeHidden();
});

test("folders of one name can be told apart", async ({ app, computer, server }) => {
  for (const folder of ["work/api", "personal/api"]) {
    computer.write(`${folder}/notes.txt`, "");
    const { id } = await server.api<{ id: string }>("POST", "/sessions", { cwd: `${computer.work}/${folder}` });
    await server.api("POST", `/sessions/${id}/messages`, { text: `Hello from ${folder.slice(0, 4)}` });
  }
  await expect(app.sidebar.locator(".side-label")).toHaveText([/personal.api/, /work.api/]);
});

test("a branch and its parent can be told apart", async ({ app }) => {
  await app.send("Hello from work");
  await app.finished("ok");
  await app.menu("Branch from now");
  await expect(app.log).toContainText("Branched from");
  await app.send("Try it in Go");
  await expect(app.sidebar.getByRole("link")).toHaveCount(2);
  await expect(app.sidebar.getByText("Hello from work", { exact: true })).toHaveCount(1);
});
