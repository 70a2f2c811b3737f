import type { Info, View } from "../src/api/schema";
import { type App, expect, test as base } from "./fixtures";
import { gate, Model, say } from "./model";

/** What only a terminal or the configuration has. */
const OTHER_APPS_WORDS = /api_key_env|base_url|oda (models|setup)|--\w/;

const test = base.extend<{ other: Model }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  other: async ({}, provide) => {
    const model = new Model();
    await model.start();
    await provide(model);
    model.stop();
  },
});

async function connect(app: App, address: string, key = ""): Promise<void> {
  await app.page.getByRole("radio", { name: "Other server" }).check();
  await app.page.getByLabel("Address").fill(address);
  await app.page.getByLabel("API key").fill(key);
  await app.button("Connect").click();
}

async function addProvider(app: App, within = app.page.locator("main")): Promise<void> {
  await app.button(/^Model:/, within).click();
  await app.page.getByRole("option", { name: "Add a provider…" }).click();
}

const pick = (app: App, name: string): Promise<void> => app.dialog.getByRole("option", { name }).click();

test("a wrong address or key is said in the page's terms and in view, and a corrected key is the one sent", async ({
  app,
  page,
  other,
}) => {
  other.key = "dummy-right";
  other.listsOpenly = true;
  await page.setViewportSize({ width: 390, height: 700 });
  await addProvider(app);
  const alert = app.dialog.getByRole("alert");
  await connect(app, other.url.replace("http", "https"));
  await expect(alert).toBeInViewport({ ratio: 0.95 });
  await expect(alert).not.toContainText(OTHER_APPS_WORDS);

  await connect(app, other.url.replace("/v1", ""), "dummy-wrong");
  await expect(page.getByLabel("Address")).toHaveValue(other.url);
  await pick(app, "sage-mini");
  await expect(alert).toBeInViewport({ ratio: 0.95 });
  await expect(alert).not.toContainText(OTHER_APPS_WORDS);
  await expect(page.getByLabel("API key")).toHaveAttribute("aria-invalid", "true");
  await app.inspect("setup-refused");
  await page.getByLabel("API key").fill("dummy-right");
  await page.mouse.click(2, 2);
  await expect(alert).toBeHidden();
  await pick(app, "sage-mini");
  await expect(app.button("Model: custom/sage-mini")).toBeVisible();
});

test("a model that a local server passes on is marked in both lists", async ({ app, page, other }) => {
  other.listed = ["sage-mini", "sage-cloud"];
  const marked = page.getByRole("option", { name: "runs remotely" });
  await addProvider(app);
  await connect(app, other.url);
  await expect(marked).toHaveText(/sage-cloud/);
  await pick(app, "sage-mini");
  await app.button("Model: custom/sage-mini").click();
  await expect(marked).toHaveText(/sage-cloud/);
});

test("a reload keeps the provider and the address, and the key is never stored", async ({ app, page, other }) => {
  other.key = "dummy-right";
  await addProvider(app);
  await connect(app, other.url, other.key);
  await expect(app.dialog.getByRole("option", { name: "sage-mini" })).toBeVisible();
  expect(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).not.toContain(other.key);
  await page.reload();
  await addProvider(app);
  await expect(page.getByRole("radio", { name: "Other server" })).toBeChecked();
  await expect(page.getByLabel("Address")).toHaveValue(other.url);

  await connect(app, other.url, other.key);
  await pick(app, "sage-mini");
  await expect(app.button("Model: custom/sage-mini")).toBeVisible();
  await addProvider(app);
  await page.getByRole("radio", { name: "Other server" }).check();
  await expect(page.getByLabel("Address")).toHaveValue("");
});

test("a provider added from the fallback list is only the fallback", async ({ app, page, server, other }) => {
  await app.button("Settings").click();
  await app.button("Fallback model: none").click();
  await page.getByRole("option", { name: "Add a provider…" }).click();
  await connect(app, other.url);
  await pick(app, "sage-mini");
  await expect(app.button("Fallback model: custom/sage-mini")).toBeVisible();
  expect((await server.api<Info>("GET", "/info")).settings.model).toBe("mock/sage-large");
});

test("a provider added from a chat is that chat's, and one from Settings the default", async ({
  app,
  page,
  server,
  other,
}) => {
  const third = new Model();
  await third.start();
  try {
    other.key = "dummy-first";
    await app.send("Hello");
    await app.finished("ok");
    await addProvider(app);
    await connect(app, other.url, other.key);
    await pick(app, "sage-mini");
    await expect(app.button("Model: custom/sage-mini")).toBeVisible();
    expect((await server.api<Info>("GET", "/info")).settings.model).toBe("mock/sage-large");

    await app.button("Settings").click();
    await addProvider(app, app.dialog);
    await connect(app, third.url);
    await pick(app, "sage-large");
    await expect(app.button("Model: custom-2/sage-large", app.dialog)).toBeVisible();
    await page.keyboard.press("Escape");
    other.reply(say("Still the first."));
    await app.send("Who is there?");
    await app.finished("Still the first.");
  } finally {
    third.stop();
  }
});

test("an expired key is replaced without the address, and the chat still follows the default", async ({
  app,
  page,
  model,
  server,
}) => {
  model.key = "dummy-new";
  await app.send("Hello");
  await app.button("Set up a model").click();
  await expect(page.getByLabel("Address")).toHaveValue(model.url);
  await page.getByLabel("API key").fill(model.key);
  await app.button("Connect").click();
  await pick(app, "sage-large");
  model.otherwise = () => [say("Back again.")];
  await app.button("Try again").click();
  await app.finished("Back again.");
  expect((await server.api<View>("GET", app.route)).ownSettings.model).toBeNull();
});

test("a test that gets no answer can be cancelled, or give way to another pick", async ({ app, other }) => {
  other.reply(gate()).reply(gate());
  await addProvider(app);
  await connect(app, other.url);
  await pick(app, "sage-large");
  await expect.poll(() => other.requests.length).toBe(1);
  await app.inspect("setup-testing");
  await app.button("Cancel").click();
  await expect(app.dialog).not.toContainText("Testing…");
  await pick(app, "sage-large");
  await expect.poll(() => other.requests.length).toBe(2);
  await pick(app, "sage-mini");
  await expect(app.button("Model: custom/sage-mini")).toBeVisible();
});
