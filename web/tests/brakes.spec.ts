import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { View } from "../src/api/schema";
import { expect, test } from "./fixtures";
import { call, fail, gate, PRICED, say } from "./model";

test.describe("with a price", () => {
  test.use({ configuration: PRICED });

  test("an edit sends what was changed: more rounds, other globs, and budgets to remove", async ({
    app,
    page,
    model,
    server,
  }) => {
    const goal = async () => (await server.api<View>("GET", app.path.replace("chat", "sessions"))).goal;
    model.reply(gate());
    await app.button("Set a goal").click();
    await page.getByLabel("Objective").fill("Port the parser");
    await page.getByLabel("Read-only paths").fill("tests/**\n\n Makefile ");
    await page.getByLabel("Hours").fill("1.5");
    await page.getByLabel("Tokens").fill("900000");
    await app.button("Start").dblclick();
    await expect(app.goal).toContainText(/round 1 of 256.*of 1h 30m.*of 900k tokens.*of \$50.00/);

    await app.button("Edit goal").click();
    await expect(page.getByLabel("US dollars")).toHaveValue("50");
    await expect(page.getByLabel("Read-only paths")).toHaveValue("tests/**\nMakefile");
    await app.inspect("goal-edit");
    await page.getByLabel("More rounds").fill("5");
    await page.getByLabel("Hours").fill("");
    await page.getByLabel("Read-only paths").fill("spec/**");
    await app.button("Save").dblclick();
    await expect(app.goal).toContainText("round 1 of 261");
    expect(await goal()).toMatchObject({
      costIsDefault: true,
      protect: ["spec/**"],
      budget: { cost: 50, tokens: 900_000, timeMs: null },
    });
    await app.button(/Port the parser/, app.goal).click();
    await expect(app.goal).toContainText("Read-only: spec/**");

    await app.button("Edit goal").click();
    for (const label of ["US dollars", "Tokens", "Read-only paths"]) await app.dialog.getByLabel(label).fill("");
    await app.button("Save").click();
    await expect(app.goal).not.toContainText("$50");
    expect(await goal()).toMatchObject({ maxRounds: 261, protect: [], budget: { cost: null, tokens: null } });
  });
});

test("a weakened check is not shown as a success", async ({ app, model, computer }) => {
  computer.write("check.sh", "test -f fixed\n");
  model
    .reply(call("bash", { command: "echo true > check.sh" }))
    .reply(call("update_goal", { action: "complete" }))
    .reply(say("The test was removed.\nVERDICT: WEAKENED"))
    .reply(gate());
  await app.send('/goal --check "sh check.sh" Fix the parser');
  await expect(app.goal).toContainText(/but the goal is not complete.*check.sh.*found the check weakened/s);
  await expect(app.goal.locator(".good")).toHaveCount(0);
  await expect(app.log).toContainText("found the check weakened");
  await app.inspect("check-weakened");
  await app.log.getByRole("link", { name: "Read the review" }).click();
  await expect(app.log).toContainText("The test was removed.");
});

test("a question in a round says how long it waits, and the goal's clock stands still", async ({
  app,
  page,
  model,
}) => {
  model.reply(call("bash", { command: "echo out", leave_sandbox: "It must." })).reply(gate());
  await app.send("/goal Ship it");
  await expect(app.approval).toContainText(/Without an answer, the goal goes on in (10m|9m \d+s), at /);
  const figures = app.goal.getByRole("list");
  const before = await figures.innerText();
  await app.inspect("approval-deadline");
  await expect(app.approval).toContainText(/in 9m ([0-4]?\d|5[0-6])s/);
  expect(await figures.innerText()).toBe(before);
  await page.goto(new URL("/", page.url()).href);
  await expect(app.approval).toContainText(/Without an answer, the goal goes on in 9m/);
  await page.goBack();
  await app.button("Allow once").click();
  await expect(app.log).toContainText("allowed outside the sandbox");
  await page.reload();
  await expect(app.log).toContainText("allowed outside the sandbox");
  await app.inspect("call-allowed");
});

test.describe("with little patience", () => {
  test.use({ configuration: "[goal]\nanswer_timeout = 1\n" });

  test("a question that nobody answered is marked on its call, its round and the report", async ({ app, model }) => {
    model.reply(call("ask_user", { question: "Which database?" })).reply(say("I chose SQLite."));
    await app.send("/goal --rounds 1 Add a database");
    await expect(app.report).toContainText(/Not answered.*Which database/);
    await expect(app.round(1)).toContainText("not answered");
    await app.round(1).click();
    await expect(app.log.locator(".call")).toContainText("not answered");
  });
});

test("a wait of many hours names the time at which the goal goes on", async ({ app, model }) => {
  model.reply(fail(429, "The quota is used up.", 20 * 3600));
  await app.send("/goal Ship it");
  await expect(app.log).toContainText(/Trying again in (19h 59m|20h.*), at .*\d:\d\d/);
  await expect(app.goal).toContainText(/Waiting.*Goes on at/);
  await app.inspect("goal-quota");
});

test("a job that died with Oda shows once, with its last output", async ({ app, page, model, server, computer }) => {
  model.reply(call("bash", { command: "echo listening on $((3000+80)); sleep 600", background: true }));
  await app.send("Serve");
  await app.finished("ok");
  const jobsAreSaved = (): boolean =>
    readdirSync(computer.home, { recursive: true, encoding: "utf8" })
      .map((name) => join(computer.home, name))
      .some((path) => path.endsWith("jobs.json") && existsSync(path) && readFileSync(path, "utf8").includes("3080"));
  await expect.poll(jobsAreSaved).toBe(true);
  await server.kill();
  await server.start();
  await expect(page.getByText("died when Oda ended")).toHaveCount(1);
  const jobs = page.getByRole("region", { name: "Background jobs" });
  await app.button(/^echo listening/, jobs).click();
  await expect(jobs).toContainText("listening on 3080");
  await app.inspect("job-died");
});

test("the helpers of one reply run side by side", async ({ app, model }) => {
  const both = gate();
  model
    .reply(call("helper", { task: "Read the lexer" }), call("helper", { task: "Read the parser" }, 1))
    .reply(both, say("Read."))
    .reply(both, say("Read."))
    .reply(say("Both are read."));
  await app.send("Read both");
  await expect(app.log.locator(".call .spinner")).toHaveCount(2);
  await expect(app.button("Open")).toHaveCount(2);
  await app.inspect("helpers");
  both.open();
  await app.finished("Both are read.");
});
