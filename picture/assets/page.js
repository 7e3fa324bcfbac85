// Names are the user's text, so they enter the document only as text nodes.

const MAX_LISTED = 200;
const LIST_COLUMNS = 39;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const plural = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Makes a function that gives a class to some elements, and takes it from those that it was given before. */
function highlighter(className) {
  let previous = [];
  return (elements) => {
    previous.forEach((old) => old.classList.remove(className));
    previous = elements.filter(Boolean);
    previous.forEach((current) => current.classList.add(className));
  };
}

// The graphs

function addSection(id) {
  const section = fromTemplate("pane").firstElementChild;
  section.id = id;
  section.querySelector("h2").textContent = id === "tosa" ? "TOSA" : "Layers";
  byId("panes").append(section);
  return section;
}

const panes = data.panes.map((pane) => {
  const section = addSection(pane.id);
  section.querySelector(".count").textContent = plural(pane.nodes.length, "node");
  return new Pane(section, pane, { onSelect: (node) => select(node, { isClicked: true }), onMove: showWindow });
});
if (data.refusal) {
  const section = addSection("tosa");
  section.querySelectorAll("button").forEach((button) => button.remove());
  section.append(element("p", "refusal", data.refusal));
}

const nodes = panes.flatMap((pane) => pane.nodes);
const linked = new Map(nodes.map((node) => [node.link, []]));
for (const node of nodes) {
  linked.get(node.link).push(node);
  if (data.overlay) node.element.classList.add(data.marks[node.mark]?.tone ?? "neutral");
  if (node.mark !== null) data.marks[node.mark].node ??= node;
}

// The selection

const [showSelected, showLinked, showFound] = ["selected", "linked", "found"].map(highlighter);
let selected;

/** A node that is clicked stays under the pointer. */
function select(node, { isClicked = false } = {}) {
  selected = node;
  const family = node ? linked.get(node.link) : [];
  const counterparts = family.filter((other) => other.pane !== node.pane);
  const frames = family.map((other) => other.frame);
  showSelected([node?.element]);
  showLinked([...counterparts.map((other) => other.element), ...frames, ...(node?.edges ?? [])]);
  if (node && !isClicked) node.pane.reveal([node]);
  counterparts[0]?.pane.reveal(counterparts);
  byId("details").replaceChildren(...(node ? details(node, counterparts) : [fromTemplate("help")]));
  byId("details").scrollTop = 0;
  showCursor(node?.mark ?? null);
}

function jump(node, label = node.kind, remark = node.name) {
  // As in the graph, a long name keeps the end of its first part.
  const room = Math.max(LIST_COLUMNS - label.length, 12);
  const letters = [...(remark.length > room ? remark.split(";")[0] : remark)];
  const short = (letters.length > room ? "…" : "") + letters.slice(-room).join("");
  const button = Object.assign(element("button", "jump", label, element("span", "", short)), { title: node.name });
  button.addEventListener("click", () => select(node));
  return button;
}

function listed(items, show) {
  const rest = items.length > MAX_LISTED ? [element("p", "", `and ${items.length - MAX_LISTED} more`)] : [];
  return [...items.slice(0, MAX_LISTED).map((item) => show(item)), ...rest];
}

function details(node, counterparts) {
  const section = (title, children) => (children.length > 0 ? [element("h3", "", title), ...children] : []);
  const row = ([name, value]) => [element("dt", "", name), element("dd", "", value)];
  const table = (rows) => (rows.length > 0 ? [element("dl", "", ...rows.flatMap(row))] : []);
  const port = ({ name, facts, source }) => {
    const heading = source === undefined ? name : jump(node.pane.nodes[node.base + source], name, "");
    return element("div", "port", heading, ...facts.map((fact) => element("p", "", fact)));
  };
  return [
    element("h2", "", node.kind),
    element("p", "name", node.name),
    ...section("Measured", table(data.marks[node.mark]?.facts ?? [])),
    ...section("Parameters", table(node.parameters)),
    ...section("Inputs", listed(node.inputs, port)),
    ...section("Outputs", listed(node.outputs, port)),
    ...section(node.pane.id === "tosa" ? "Made from" : "Lowered to", listed(counterparts, jump)),
    ...section("Read by", listed(node.readers, jump)),
  ];
}

// The search

let matches = [];

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const isMatch = (node) => {
    const types = node.outputs.map(({ facts }) => facts[0]);
    node.text ??= [node.kind, node.name, ...types, ...node.parameters.flat()].join(" ").toLowerCase();
    return words.every((word) => node.text.includes(word));
  };
  matches = words.length > 0 ? nodes.filter(isMatch) : [];
  showFound(matches.map((node) => node.element));
  byId("results").hidden = words.length === 0;
  byId("results").replaceChildren(
    element("h3", "", plural(matches.length, "match", "matches")),
    ...listed(matches, jump),
  );
}

byId("search").addEventListener("input", search);
document.addEventListener("keydown", (event) => {
  const isSearching = event.target === byId("search");
  if (event.key === "Enter" && isSearching && matches.length > 0) {
    const at = matches.indexOf(selected);
    select(matches.at(event.shiftKey ? Math.max(at, 0) - 1 : (at + 1) % matches.length));
  } else if (isSearching) {
    return;
  } else if (event.key === "/") {
    byId("search").select();
  } else if (event.key === "Escape") {
    select(undefined);
  } else if (event.key === "ArrowUp" || event.key === "ArrowDown") {
    const next = selected ? selected.pane.nodes[selected.index + (event.key === "ArrowUp" ? -1 : 1)] : nodes[0];
    select(next ?? selected);
  } else {
    return;
  }
  event.preventDefault();
});

// The plot: a bar for each mark, above a strip that shows its colour even where it is 0

const plot = byId("plot");
const [PLOT_HEIGHT, BAR_HEIGHT] = [100, 90];
const slots = Math.max(data.marks.length, 1);
const peak = data.marks.reduce((most, mark) => (mark.value > most.value ? mark : most), { value: 0, label: "" });

function addShape(tag, attributes) {
  const shape = document.createElementNS(plot.namespaceURI, tag);
  Object.entries(attributes).forEach(([name, value]) => shape.setAttribute(name, value));
  return plot.appendChild(shape);
}

function span(shape, start, width) {
  shape.setAttribute("x", start);
  shape.setAttribute("width", width);
}

function drawBars() {
  // With more marks than pixels, bars overlap, and those of the graver tones are on top.
  const width = slots < 250 ? 0.86 : Math.max(1, slots / 600);
  const bar = ({ value }, at) => {
    const height = value > 0 ? Math.max(2, (BAR_HEIGHT * value) / peak.value) : 0;
    const start = Math.min(at + Math.max(1 - width, 0) / 2, slots - width);
    return `M${start} ${BAR_HEIGHT + 2}h${width}v${-height}h${-width}zM${start} ${PLOT_HEIGHT - 1}h${width}v-5h${-width}z`;
  };
  for (const tone of ["neutral", "good", "cool", "mild", "warm", "hot"]) {
    addShape("path", {
      class: tone,
      d: data.marks.map((mark, at) => (mark.tone === tone ? bar(mark, at) : "")).join(""),
    });
  }
}

plot.setAttribute("viewBox", `0 0 ${slots} ${PLOT_HEIGHT}`);
const windowShape = addShape("rect", { class: "window", height: PLOT_HEIGHT });
drawBars();
const cursorShape = addShape("rect", { class: "cursor", y: 1, height: PLOT_HEIGHT - 2 });

/** Shades the marks of the layers that are in view. */
function showWindow(pane) {
  if (pane !== panes[0]) return;
  const shown = pane.nodes.filter((node, index) => node.mark !== null && pane.shapes[index].isShown);
  const { x, width } = boundsOf(shown.map((node) => ({ x: node.mark, width: 1 })));
  span(windowShape, ...(shown.length > 0 ? [x, width] : [0, 0]));
}

function showReading(at) {
  const mark = data.marks[at];
  byId("reading").textContent = mark ? `${mark.label} at ${mark.layer}` : "";
}

function showCursor(at) {
  span(cursorShape, at ?? 0, at === null ? 0 : 1);
  showReading(at);
}

/** The highest bar within a few pixels, so that a lone one among thousands can be hit. */
function markAt({ clientX }) {
  const { left, width } = plot.getBoundingClientRect();
  const [first, exact, last] = [-2, 0, 2].map((off) =>
    clamp(Math.floor(((clientX + off - left) * slots) / width), 0, slots - 1),
  );
  const near = width / slots > 4 ? [] : data.marks.slice(first, last + 1);
  return near.reduce((best, mark, at) => (mark.value > data.marks[best].value ? first + at : best), exact);
}

plot.addEventListener("pointermove", (event) => showReading(markAt(event)));
plot.addEventListener("pointerleave", () => showReading(selected?.mark));
plot.addEventListener("click", (event) => select(data.marks[markAt(event)]?.node));

const { summary = "", quantity = "Size of each result", legend = [] } = data.overlay ?? {};
Object.assign(byId("summary"), { textContent: summary, title: summary });
byId("quantity").textContent = quantity;
byId("peak").textContent = peak.label;
byId("legend").append(...legend.map(([tone, meaning]) => element("span", "", element("i", tone), meaning)));

panes.forEach((pane) => pane.start());
panes[0].section.focus({ focusVisible: false });
select(data.marks[data.focus]?.node);
