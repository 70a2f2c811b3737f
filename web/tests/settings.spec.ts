import type { Locator } from "@playwright/test";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { Computer } from "./computer";
import { type App, expect, test } from "./fixtures";
import { GuardedMcp } from "./guardedMcp";
import { PRICED } from "./model";

const MCP_SERVER = `import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request: continue
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in os.environ["TOOLS"].split()]},
    }
    method = request["method"]
    answer = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
`;

const saved = (computer: Computer): string => readFileSync(join(computer.home, "config.toml"), "utf8");

async function openSection(app: App, name: string): Promise<void> {
  await app.button("Settings").click();
  await app.dialog.getByRole("radio", { name, exact: true }).check();
}

test("hosts are added and removed, and the open chat's grants withdrawn", async ({ app, page, computer, server }) => {
  await app.send("Hello");
  await app.finished("ok");
  await server.api("POST", `${app.route}/grants`, { kind: "commandPrefix", prefix: "git push" });
  await openSection(app, "Access");
  const field = page.getByRole("textbox", { name: "Host" });
  await field.fill("not a host");
  await field.press("Enter");
  await expect(app.dialog.getByRole("alert")).toContainText(/^"not a host" is not a host/);
  await expect(field).toHaveValue("not a host");
  await app.inspect("settings-access-refused");
  await field.fill("*.example.test");
  await field.press("Enter");
  await expect(app.button("Remove *.example.test")).toBeVisible();
  expect(saved(computer)).toContain("*.example.test");
  await app.inspect("settings-access");
  await app.button("Remove *.example.test").click();
  await app.button(/^Withdraw .*git push/).click();
  await expect(app.dialog.getByRole("listitem")).toHaveCount(0);
  expect(saved(computer)).not.toContain("example.test");
});

test("an MCP server is added, tried and removed, and one that does not start says why", async ({
  app,
  page,
  computer,
}) => {
  computer.write("my server.py", MCP_SERVER);
  await openSection(app, "MCP");
  for (const [name, command] of [
    ["notes", `python3 "${computer.work}/my server.py"`],
    ["broken", "no-such-program"],
  ] as const) {
    await page.getByLabel("Name", { exact: true }).fill(name);
    await page.getByLabel("Command or address").fill(command);
    await page.getByLabel("Variables").fill("TOOLS=read write");
    await app.button("Add the server").click();
    await expect(page.getByLabel("Name", { exact: true })).toHaveValue("");
  }
  const row = (name: string) => app.dialog.getByRole("listitem", { name });
  await expect(row("notes")).toContainText("2 tools");
  await expect(row("broken").locator(".warn")).toContainText("no-such-program");
  await app.inspect("settings-mcp");
  await app.button("Remove", row("broken")).dblclick();
  await app.button("Remove it").click();
  await expect(row("broken")).toBeHidden();
  expect(saved(computer)).not.toContain("broken");
});

test("an MCP server that wants a sign-in gets it from its notice, and can be signed out of", async ({ app, page }) => {
  const mcp = new GuardedMcp();
  await mcp.start();
  try {
    await openSection(app, "MCP");
    await page.getByLabel("Name", { exact: true }).fill("tickets");
    await page.getByLabel("Command or address").fill(mcp.url);
    await app.button("Add the server").click();
    await expect(app.button("Sign in")).toBeVisible();
    await app.button("Close").click();
    await app.send("Hello");
    await expect(app.button("Sign in…")).toBeVisible();
    await app.inspect("notice-sign-in");
    await app.button("Sign in…").click();
    await app.button("Sign in").click();
    const link = app.dialog.getByRole("link", { name: /^Go on at/ });
    await expect(link).toBeVisible();
    await app.inspect("settings-sign-in");
    await link.click();
    await expect(app.dialog.getByRole("listitem", { name: "tickets" })).toContainText("1 tool");
    await app.button("Sign out").click();
    await expect(app.button("Sign in")).toBeVisible();
    await expect(link).toBeHidden();
  } finally {
    mcp.stop();
  }
});

test("a notification command is saved, tried and removed, and never shown again", async ({ app, computer }) => {
  await openSection(app, "Notifications");
  const form = app.dialog.getByRole("form", { name: "Command" });
  await form.getByRole("textbox").fill(`cat > ${computer.work}/news.json`);
  await app.button("Save", form).click();
  await expect(app.button("Remove", form)).toBeVisible();
  await expect(form.getByRole("textbox")).toHaveValue("");
  await app.button("Send a test").click();
  await expect.poll(() => computer.has("news.json")).toBe(true);
  await app.dialog.getByRole("radiogroup", { name: "On the desktop" }).getByRole("radio", { name: "Off" }).click();
  await expect.poll(() => saved(computer)).toContain("desktop = false");
  await app.inspect("settings-notifications");
  await app.button("Remove", form).click();
  await expect.poll(() => saved(computer)).not.toContain("news.json");
});

test("a webhook and an ntfy topic get a test, and the token goes with its topic", async ({ app, computer }) => {
  const heard = new Map<string | undefined, string | undefined>();
  const receiver = createServer((request, response) => {
    heard.set(request.url?.split("?")[0], request.headers.authorization);
    response.end();
  });
  await once(receiver.listen(0, "127.0.0.1"), "listening");
  const address = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`;
  const form = (name: string): Locator => app.dialog.getByRole("form", { name });
  try {
    await openSection(app, "Notifications");
    for (const [name, value] of [
      ["Webhook", `${address}/hook`],
      ["ntfy topic", `${address}/night`],
      ["ntfy token", "dummy-token"],
    ] as const) {
      await form(name).locator("input").fill(value);
      await app.button("Save", form(name)).click();
      await expect(app.button("Remove", form(name))).toBeVisible();
    }
    await app.button("Send a test").click();
    await expect.poll(() => heard.size).toBe(2);
    expect(heard.get("/hook")).toBeUndefined();
    expect([...heard.values()]).toContain("Bearer dummy-token");
    await app.button("Remove", form("ntfy topic")).click();
    await expect(form("ntfy token")).toBeHidden();
    expect(saved(computer)).not.toContain("dummy-token");
  } finally {
    receiver.close().closeAllConnections();
  }
});

test("an update of the prices shows their new date, or why it failed", async ({ app, page }) => {
  // The engine would fetch the list from its publisher, so its answers are scripted.
  const answers = [
    { status: 502, json: { error: { code: "model/transport", message: "the price list could not be fetched" } } },
    { json: { pricesDate: "2030-01-02" } },
  ];
  await page.route("**/api/prices/update", (route) => route.fulfill(answers.shift()));
  await openSection(app, "Spending");
  await app.button("Update").click();
  await expect(app.dialog.getByRole("alert")).toContainText("price list could not be fetched");
  await app.button("Update").click();
  await expect(app.dialog).toContainText("As of 2030-01-02.");
  await expect(app.dialog.getByRole("alert")).toBeHidden();
});

test("the default effort and model, and the fallback model, can be set and taken back", async ({
  app,
  page,
  computer,
}) => {
  await app.button("Settings").click();
  await app.button(/^Model:/, app.dialog).click();
  await page.getByRole("radio", { name: "High" }).click();
  await expect(page.getByRole("radio", { name: "High" })).toBeChecked();
  await page.getByRole("radio", { name: "Default" }).click();
  await expect(page.getByRole("radio", { name: "Default" })).toBeChecked();
  await page.keyboard.press("Escape");
  await app.button("Fallback model: none").click();
  await page.getByRole("option", { name: "sage-mini" }).click();
  await expect(app.button("Fallback model: mock/sage-mini")).toBeVisible();
  await app.inspect("settings-general");
  await app.button("Have no fallback model").click();
  await app.button("Let Oda choose the default model").click();
  await expect.poll(() => saved(computer)).not.toMatch(/effort|sage/);
});

test.describe("with a price", () => {
  test.use({ configuration: PRICED });

  test("spending is listed by day and model", async ({ app, page }) => {
    await app.send("Hello");
    await app.finished("ok");
    await app.button(/^Model:/).click();
    await page.getByRole("option", { name: "sage-mini" }).click();
    await expect(app.button("Model: mock/sage-mini")).toBeVisible();
    await app.send("Again");
    await expect(app.log.getByText(/tokens/)).toHaveCount(2);
    await openSection(app, "Spending");
    for (const model of ["sage-large", "sage-mini"]) {
      await expect(app.dialog.getByRole("row", { name: model })).toContainText(/40<?\$0\.0\d/);
    }
    await expect(app.dialog.getByRole("row", { name: "All days" })).toContainText(/80<?\$/);
    await expect(app.dialog).toContainText(/As of \d{4}-\d\d-\d\d/);
    await app.inspect("settings-spending");
  });
});
