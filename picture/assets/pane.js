const MAX_ZOOM = 3;
/** Below this zoom no text can be read, so none is drawn. */
const LEGIBLE_ZOOM = 0.4;
/** A pointer that moves further, in pixels, drags instead of clicking. */
const CLICK_SLOP = 4;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const fromTemplate = (id) => document.getElementById(id).content.cloneNode(true);

function boundsOf(boxes) {
  const least = (get) => boxes.reduce((value, box) => Math.min(value, get(box)), Infinity);
  const [x, y] = [least((box) => box.x), least((box) => box.y)];
  return { x, y, width: -least((box) => -box.x - box.width) - x, height: -least((box) => -box.y - box.height) - y };
}

/** One graph that can be panned and zoomed. Only what is in view is drawn, which keeps large graphs quick. */
class Pane {
  /** The point of the graph at the middle of the view, and the pixels for each of its units. */
  view = { x: 0, y: 0, zoom: 1 };
  #isStale = false;

  constructor(section, { id, size, nodes, edges, frames }, { onSelect, onMove }) {
    section.append(fromTemplate(`${id}-drawing`));
    Object.assign(this, { id, section, size, nodes, onSelect, onMove, svg: section.querySelector("svg") });
    const [nodeElements, edgeElements, frameElements, labels] = ["node", "edge", "frame", "label"].map((name) => [
      ...this.svg.getElementsByClassName(name),
    ]);
    nodes.forEach((node, index) => {
      Object.assign(node, { pane: this, index, element: nodeElements[index], edges: [], readers: [] });
    });
    this.nodeOf = new Map(nodes.map((node) => [node.element, node]));
    this.shapes = nodes.map((node) => ({ box: node, elements: [node.element] }));
    frames.forEach(([box, first], index) => {
      nodes[first].frame = frameElements[index];
      this.nodeOf.set(frameElements[index], nodes[first]);
      this.shapes.push({ box, elements: [frameElements[index], labels[index]] });
    });
    edges.forEach(([from, to], index) => {
      nodes[from].readers.push(nodes[to]);
      [from, to].forEach((end) => nodes[end].edges.push(edgeElements[index]));
      // An edge may swing out to either side.
      const box = { ...boundsOf([nodes[from], nodes[to]]), x: 0, width: size[0] };
      this.shapes.push({ box, elements: [edgeElements[index]] });
    });
    this.shapes.forEach((shape) => this.#setShown(shape, false));
    this.#listen();
  }

  get #fittingZoom() {
    const room = [this.svg.clientWidth, this.svg.clientHeight].map((pixels) => Math.max(pixels - 16, 1));
    return Math.min(1, room[0] / this.size[0], room[1] / this.size[1]);
  }

  /** The rectangle of the graph that is in view. */
  get window() {
    const [width, height] = [this.svg.clientWidth / this.view.zoom, this.svg.clientHeight / this.view.zoom];
    return { x: this.view.x - width / 2, y: this.view.y - height / 2, width, height };
  }

  /** Shows all of a small graph, and the top of a large one. */
  start() {
    if (this.#fittingZoom >= 0.8) return this.fit();
    const [first] = this.nodes;
    const x = this.size[0] <= this.svg.clientWidth ? this.size[0] / 2 : first.x + first.width / 2;
    this.moveTo({ x, y: Math.max(first.y - 24, 0) + this.svg.clientHeight / 2, zoom: 1 });
  }

  fit() {
    this.moveTo({ x: this.size[0] / 2, y: this.size[1] / 2, zoom: this.#fittingZoom });
  }

  /** Brings nodes into view at a size that can be read: all of them, or else the first. */
  reveal(nodes) {
    const zoom = this.view.zoom < 1.5 * LEGIBLE_ZOOM ? 1 : this.view.zoom;
    const [width, height] = [this.svg.clientWidth / zoom, this.svg.clientHeight / zoom];
    const all = boundsOf(nodes);
    const [across, down] = [all.width < width - 20 ? all : nodes[0], all.height < height - 60 ? all : nodes[0]];
    const [x, y] = [across.x + across.width / 2, down.y + down.height / 2 + (down === all ? 0 : height / 3)];
    const isInView =
      Math.abs(x - this.view.x) < (width - across.width) / 2 &&
      Math.abs(y - this.view.y) < (height - down.height) / 2 - 20;
    if (!isInView || down !== all || zoom !== this.view.zoom) this.moveTo({ x, y, zoom });
  }

  moveTo({ x, y, zoom }) {
    // A tall graph scrolls as a document does, and a short one stays wholly in view.
    const half = this.svg.clientHeight / 2 / zoom;
    const [least, most] = [half, this.size[1] - half].sort((a, b) => a - b);
    this.view = { x: clamp(x, 0, this.size[0]), y: clamp(y, least, most), zoom };
    if (!this.#isStale) requestAnimationFrame(() => this.#draw());
    this.#isStale = true;
  }

  panBy(right, down) {
    const { x, y, zoom } = this.view;
    this.moveTo({ x: x - right / zoom, y: y - down / zoom, zoom });
  }

  /** Keeps what is under `pointer` in place, or else the middle. */
  zoomBy(factor, pointer) {
    const [{ x, y, zoom: old }, { left, top, width, height }] = [this.view, this.svg.getBoundingClientRect()];
    const zoom = clamp(old * factor, Math.min(this.#fittingZoom, LEGIBLE_ZOOM), MAX_ZOOM);
    const [right, down] = pointer ? [pointer.clientX - left - width / 2, pointer.clientY - top - height / 2] : [0, 0];
    this.moveTo({ x: x + right / old - right / zoom, y: y + down / old - down / zoom, zoom });
  }

  #draw() {
    this.#isStale = false;
    const [{ x, y, width, height }, { zoom }] = [this.window, this.view];
    this.svg.firstElementChild.setAttribute("transform", `scale(${zoom}) translate(${-x} ${-y})`);
    this.svg.classList.toggle("distant", zoom < LEGIBLE_ZOOM);
    for (const shape of this.shapes) {
      const { box } = shape;
      this.#setShown(shape, box.x < x + width && x < box.x + box.width && box.y < y + height && y < box.y + box.height);
    }
    this.onMove(this);
  }

  #setShown(shape, isShown) {
    if (shape.isShown !== isShown) shape.elements.forEach((element) => element.classList.toggle("away", !isShown));
    shape.isShown = isShown;
  }

  #listen() {
    const { svg, section } = this;
    const actions = { in: () => this.zoomBy(1.4), out: () => this.zoomBy(1 / 1.4), fit: () => this.fit() };
    Object.entries(actions).forEach(([name, act]) => section.querySelector(`.${name}`).addEventListener("click", act));
    section.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (!ctrlKey && !metaKey) ({ "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.fit })[key]?.();
    });
    svg.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
        if (event.ctrlKey || event.metaKey) this.zoomBy(Math.exp(clamp(-unit * event.deltaY, -30, 30) / 100), event);
        else this.panBy(-unit * event.deltaX, -unit * event.deltaY);
      },
      { passive: false },
    );

    const pointers = new Map();
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    let click = null;
    svg.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      click = pointers.size === 0 ? { event, node: this.nodeOf.get(event.target.closest(".node, .frame")) } : null;
      pointers.set(event.pointerId, event);
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("pointermove", (event) => {
      const last = pointers.get(event.pointerId);
      if (!last || (click && distance(click.event, event) < CLICK_SLOP)) return;
      const other = [...pointers.values()].find((pointer) => pointer !== last);
      if (other) this.zoomBy(distance(event, other) / (distance(last, other) || 1), other);
      else this.panBy(event.clientX - last.clientX, event.clientY - last.clientY);
      pointers.set(event.pointerId, event);
      click = null;
    });
    svg.addEventListener("pointerup", () => click && this.onSelect(click.node));
    svg.addEventListener("lostpointercapture", (event) => {
      pointers.delete(event.pointerId);
      click = null;
    });
    new ResizeObserver(() => this.moveTo(this.view)).observe(svg);
  }
}
