// The HTML page in Chromium. TOSAKIT names the command and CHROMIUM the browser, if they are not the usual ones.
// TOSAKIT_BLESS=1 also rewrites the README's screenshot.

import assert from "node:assert/strict";
import { execSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const project = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const EXAMPLE = project("examples/tiny_int8.tflite");
const folder = mkdtempSync(join(tmpdir(), "tosakit-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-background-networking", "--disable-component-update"],
});
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

function tosakit(words, expectedStatus = 0) {
  const command = process.env.TOSAKIT ?? project("target/debug/tosakit");
  const { status, stdout, stderr, error } = spawnSync(command, words, { cwd: folder, encoding: "utf8" });
  assert.equal(status, expectedStatus, error ?? stderr);
  return stdout;
}

/** Writes a layer graph whose input is `x` and whose output is the last layer. */
function model(file, layers) {
  const inputs = [{ name: "x", dtype: "f32", shape: [4] }];
  writeFileSync(join(folder, file), JSON.stringify({ version: 1, inputs, layers, outputs: [layers.at(-1).name] }));
  return file;
}

/** Opens a file without a network. The test fails if the page asks for anything else, or reports an error. */
async function open(context, file = "page.html") {
  const page = await browser.newPage({ viewport: { width: 1400, height: 840 }, offline: true });
  const [address, troubles] = [pathToFileURL(join(folder, file)).href, []];
  page.on("request", (request) => request.url() === address || troubles.push(request.url()));
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(troubles, []);
  });
  await page.goto(address);
  await drawn(page);
  return page;
}

function show(context, file) {
  tosakit(["show", file, "-o", "page.html"]);
  return open(context);
}

const drawn = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
const texts = (page, selector) => page.locator(selector).allTextContents();
const details = (page) => page.locator("#details").innerText();
const layer = (page, name) => page.locator("#layers .node").filter({ has: page.getByText(name, { exact: true }) });

async function assertInView(page, pane, selector) {
  await drawn(page);
  const view = await page.locator(`${pane} > svg`).boundingBox();
  const box = await page.locator(`${pane} ${selector}`).first().boundingBox();
  assert.ok(box.x >= view.x && box.x + box.width <= view.x + view.width, `${pane} ${selector} is to one side`);
  assert.ok(box.y >= view.y && box.y + box.height <= view.y + view.height, `${pane} ${selector} is above or below`);
}

async function find(page, words) {
  await page.locator("#search").fill(words);
  await page.keyboard.press("Enter");
  await drawn(page);
}

test("a layer and its operators select each other", async (context) => {
  const page = await show(context, EXAMPLE);
  await layer(page, "depthwise").click();
  assert.deepEqual(await texts(page, "#tosa .node.linked .kind"), ["depthwise_conv2d", "rescale"]);
  await assertInView(page, "#tosa", ".frame.linked");
  for (const fact of [
    /stride\s+\[1, 1\]/,
    /clamp\s+0 to 6/,
    /i8\[1x8x8x24\]/,
    /scale 0.012, zero/,
    /24 scales along/,
  ]) {
    assert.match(await details(page), fact);
  }

  await page.locator("#details").getByRole("button", { name: "rescale" }).click();
  assert.match(await details(page), /rounding\s+double[^]*output_zp\s+i8\[1\]\s+= -128/);
  await page.locator("#tosa .node.selected + .node").click();
  assert.deepEqual(await texts(page, "#layers .node.linked .name"), ["project"]);
  await page.keyboard.press("ArrowUp");
  assert.deepEqual(await texts(page, "#layers .node.linked .name"), ["depthwise"]);
  await page.keyboard.press("Escape");
  assert.equal(await page.locator(".selected, .linked").count(), 0);
});

test("a graph pans and zooms", async (context) => {
  const page = await show(context, EXAMPLE);
  const place = () => drawn(page).then(() => layer(page, "expand").boundingBox());
  const start = await place();
  await layer(page, "expand").hover();
  await page.mouse.down();
  await page.mouse.move(start.x + start.width / 2 + 30, start.y + start.height / 2 - 70, { steps: 3 });
  await page.mouse.up();
  const dragged = await place();
  assert.deepEqual([dragged.x - start.x, dragged.y - start.y].map(Math.round), [30, -70]);
  assert.equal(await page.locator(".selected").count(), 0, "a drag selects nothing");

  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await page.waitForFunction(() => !document.querySelector("#layers svg > g").outerHTML.includes("scale(1)"));
  const zoomed = await place();
  assert.ok(zoomed.width > 1.2 * dragged.width);
  assert.ok(Math.abs(zoomed.y + zoomed.height / 2 - dragged.y - dragged.height / 2) < 2, "it stays under the pointer");

  await page.locator("#tosa .fit").click();
  await assertInView(page, "#tosa", ".node");
  await assertInView(page, "#tosa", ".node:last-child");
});

test("search finds names, operators and types", async (context) => {
  const page = await show(context, EXAMPLE);
  await page.keyboard.press("/");
  await page.keyboard.type("CONV i32[1x8x8x24]");
  assert.deepEqual(await texts(page, ".node.found .kind"), ["conv2d", "depthwise_conv2d"]);
  await find(page, "logits");
  assert.deepEqual(await texts(page, ".node.selected .kind"), ["FullyConnected"]);
  await assertInView(page, "#layers", ".selected");
  await find(page, "no such (thing");
  assert.deepEqual(await texts(page, "#results h3"), ["0 matches"]);
});

test("names stay text", async (context) => {
  const names = ["</script><img src=x>", "<!--<script>", '"&amp;\\ @@data@@', "</text></svg><img src=x>", "слой 層"];
  const file = model(
    "<img src=x>.json",
    names.map((name, at) => ({ name, inputs: [names[at - 1] ?? "x"], layer: "Floor" })),
  );
  const commands = [
    ["show", file, "-o"],
    ["check", file, "--report"],
    ["bench", file, "--report"],
  ];
  for (const command of commands) {
    tosakit([...command, "page.html"]);
    const page = await open(context);
    assert.deepEqual([await page.title(), ...(await texts(page, "h1"))], [file, file]);
    assert.deepEqual(await texts(page, "#tosa .label"), names);
    // A profile opens at whichever layer was slowest, and a search goes on from the selection.
    await page.keyboard.press("Escape");
    for (const name of names) {
      await find(page, name);
      assert.ok(await page.locator("#layers .selected").getByText(name, { exact: true }).isVisible());
      assert.deepEqual(await texts(page, "#details > .name"), [name]);
      assert.ok((await page.locator("#reading").innerText()).endsWith(name));
    }
    assert.equal(await page.locator("img").count(), 0);
  }

  tosakit(["show", file, "-o", "graph.svg"]);
  const svg = await open(context, "graph.svg");
  assert.deepEqual((await texts(svg, ".name")).slice(1, -1), names);

  tosakit(["show", file, "-o", "graph.dot"]);
  execSync("dot -Tsvg graph.dot -o dot.svg", { cwd: folder });
  const labels = await texts(await open(context, "dot.svg"), "text");
  names.forEach((name) => assert.ok(labels.includes(name), name));
});

test("a check's report opens at the wrong layer, even in TOSA without locations", async (context) => {
  const changed = tosakit(["show", EXAMPLE, "--lowered"]).replace("-957, 802", "-957, 4802");
  writeFileSync(join(folder, "changed.txt"), changed.replaceAll(/at ".*"/g, ""));
  tosakit(["check", EXAMPLE, "--tosa", "changed.txt", "--report", "page.html"], 1);
  const page = await open(context);
  assert.deepEqual(await texts(page, "#layers .node.good .name"), ["stem", "expand", "depthwise"]);
  assert.deepEqual(await texts(page, "#layers .node.hot.selected .name"), ["project"]);
  assert.deepEqual(await texts(page, "#tosa .node.hot .kind"), ["conv2d", "rescale"]);
  assert.deepEqual(await texts(page, "#reading"), ["7 steps at project"]);
  if (process.env.TOSAKIT_BLESS) await page.screenshot({ path: project("docs/page.png") });

  const [wrong, inheriting] = await Promise.all(
    [".hot", ".mild"].map((tone) => page.locator(`#plot ${tone}`).boundingBox()),
  );
  assert.ok(wrong.height > 20 && wrong.x + wrong.width <= inheriting.x);
  await page.mouse.click(inheriting.x + 5, inheriting.y + inheriting.height - 2);
  assert.match(await details(page), /^Add\s+residual[^]*inherits a difference/);
});

test("a profile's report opens at the slowest layer", async (context) => {
  tosakit(["bench", EXAMPLE, "--iterations", "3", "--report", "page.html"]);
  const page = await open(context);
  assert.equal(await page.locator("#layers .node.hot.selected").count(), 1);
  assert.deepEqual(await texts(page, "#layers .node.neutral .kind"), ["Input", "Output"]);
  assert.match(await details(page), /time\s+[\d.]+ [µm]s, [\d.]+% of all/);
});

test("a page has TOSA alone, or layers with the reason that they have no TOSA", async (context) => {
  const regions = await show(context, project("tosa-ir/tests/version_1.txt"));
  assert.deepEqual(await texts(regions, ".pane h2, .part"), ["TOSA", "same", "same again", "below", "step"]);
  await find(regions, "greater");
  await regions.locator("#details .port").getByRole("button").click();
  assert.match(await details(regions), /^input\s+i\s/);

  const unknown = { StandIn: { domain: "example", operator: "Mystery", outputs: [{ dtype: "f32", shape: [4] }] } };
  const refused = await show(context, model("unknown.json", [{ name: "y", inputs: ["x"], layer: unknown }]));
  assert.deepEqual(await texts(refused, "#layers .kind"), ["Input", "Mystery", "Output"]);
  assert.match(await refused.locator(".refusal").innerText(), /Mystery/);
});

test("with 2,000 layers, only what is in view is drawn", async (context) => {
  const name = (at) => (at < 0 ? "x" : `layer ${at}.`);
  const layers = Array.from({ length: 2000 }, (_, at) => ({
    name: name(at),
    inputs: [name(at - 1), name(at - 1 - (at % 5))],
    layer: { ElementwiseBinary: "Maximum" },
  }));
  const page = await show(context, model("deep.json", layers));
  assert.deepEqual(await texts(page, ".count"), ["2,002 nodes", "2,002 nodes"]);
  await page.locator("#layers .fit").click();
  await assertInView(page, "#layers", ".node:last-child");
  assert.equal(await page.locator("#layers text:visible").count(), 0);

  await find(page, "1234.");
  await assertInView(page, "#layers", ".selected .name");
  await assertInView(page, "#tosa", ".linked .kind");
  assert.ok((await page.locator(".node:visible, .edge:visible").count()) < 100);
});
