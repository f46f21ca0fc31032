// Starts the programs and the browser that the tests drive.

import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const BUILD = resolve(import.meta.dirname, "../../..", process.env.CARGO_TARGET_DIR ?? "target", "debug");
const ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("A2A")));

/** Starts a program of the debug build, which is killed at the end of the test. */
export function start(t, program, ...args) {
  const child = spawn(join(BUILD, program), args, { env: ENV, stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => child.kill("SIGKILL"));
  return child;
}

/** The first match of `pattern` in what a program prints. */
export async function printed(child, pattern) {
  for await (const line of createInterface(child.stdout)) {
    if (pattern.test(line)) return pattern.exec(line)[0];
  }
  throw new Error(`the program ended without printing ${pattern}`);
}

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "a2actl-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Runs `a2actl broker` or `a2actl dashboard`, and gives what it announces. */
export async function serve(t, ...args) {
  const child = start(t, "a2actl", ...args, "--dashboard-port", "0", "-o", "json");
  return JSON.parse(await printed(child, /^{.*/));
}

export const startBroker = (t) => serve(t, "broker", "--port", "0", "--data-dir", temporaryFolder(t));

export function launchBrowser() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("these tests need Chromium: install it, or set CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Opens a page. The test fails if a script throws, or anything is loaded from elsewhere. */
export async function visit(t, browser, link, options = {}) {
  const context = await browser.newContext({
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const page = await context.newPage();
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  page.on("request", (it) => new URL(it.url()).origin === new URL(link).origin || faults.push(it.url()));
  t.after(async () => {
    await context.close();
    if (faults.length > 0) throw new Error(faults.join("\n"));
  });
  await page.goto(link);
  return page;
}
