// Draws the scene that scene.py lays out, and answers the pointer and the keyboard without the
// kernel. Only the controls call back to Python.

const MOST_LISTED = 36; // cells named in the readout
const MOST_ROOMY = 240; // cells drawn at full size
const MOST_NUMBERED = 64; // cells in a strip of memory that still has room for their values
const PLANE_COLOURS = ["#cc79a7", "#009e73", "#7f6bd6", "#b8a400", "#56b4e9", "#d55e00"];

/** A box in the colour of a cell's value, or hatched if it is padding or cropped. */
function tile(className, cell, text) {
  const node = make("span", className, text);
  if (cell.offset === null) node.classList.add("kl-ghost");
  if (cell.tone < 0) node.classList.add("kl-negative");
  node.style.setProperty("--tone", `${Math.round(100 * Math.abs(cell.tone))}%`);
  return node;
}

const minus = (text) => text.replace(/^-/, "−");
const termWith = (terms, id) => terms?.find((term) => term.includes(id, 1)) ?? [];
const isCopy = (terms) => terms?.length === 1 && terms[0].length === 2 && !terms[0][0];
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function overview({ picture, size, window, sliders }, name, move) {
  const frame = make("div", "kl-frame");
  const image = Object.assign(make("img"), { src: picture, alt: `all of ${name}` });
  const node = make("div", "kl-overview", image, frame, make("b", "", name));
  node.dataset.picture = name;
  const percent = (axis, cells) => `${(100 * cells) / size[axis]}%`;
  const spans = window.map(([start, stop]) => stop - start);
  const [top, left] = window.map(([start, stop], axis) => percent(axis, (start + stop) / 2));
  Object.assign(frame.style, { top, left, height: percent(0, spans[0]), width: percent(1, spans[1]) });
  node.style.aspectRatio = `${size[1]} / ${size[0]}`;
  node.style.width = `${9 * Math.min(1, size[1] / size[0])}em`;
  if (sliders && move) {
    node.classList.add("kl-movable");
    node.title = "Click to move the window";
    node.addEventListener("click", (event) => {
      const box = node.getBoundingClientRect();
      const at = [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
      const start = (axis) => Math.max(0, Math.round(at[axis] * size[axis] - spans[axis] / 2));
      move(Object.fromEntries(sliders.map((slider, axis) => [slider, start(axis)])));
    });
  }
  return node;
}

// One scene --------------------------------------------------------------------------------------

class View {
  constructor(scene) {
    this.scene = scene;
    this.nodes = scene.cells.map(() => []); // each cell's boxes: in its grid and in memory
    this.places = []; // each cell's [panel, plane, row, column]
    this.sources = new Map(scene.links.map((link) => [link.cell, link]));
    this.targets = scene.cells.map(() => []);
    for (const link of scene.links) for (const id of link.feeds) this.targets[id].push(link);
    this.lit = [];
    this.current = null;

    const panels = scene.panels.map((panel, p) => this.panel(panel, p));
    const side = (output) => panels.filter((_, p) => scene.panels[p].output === output);
    const outputs = scene.error ? [alertBox(scene.error)] : side(true);
    const arrow = make("div", "kl-arrow", "→");
    const result = make("div", "kl-result", arrow, make("div", "kl-grids", ...outputs));
    this.grids = make("div", "kl-grids", ...side(false), result);
    this.memory = scene.panels.map((panel, p) => this.strip(panel, p));
  }

  box(className, id, text) {
    const node = tile(className, this.scene.cells[id], text);
    node.dataset.id = id;
    this.nodes[id].push(node);
    return node;
  }

  panel(panel, p) {
    const cells = this.scene.cells.filter((cell) => cell.panel === p);
    const planes = make("div", "kl-planes", ...panel.planes.map((_, n) => this.plane(p, n)));
    planes.style.setProperty("--digits", Math.max(1, ...cells.map((cell) => cell.short.length)));
    if (!cells.length) planes.append(make("span", "kl-muted", "empty"));
    planes.tabIndex = 0;
    planes.dataset.panel = p;
    planes.setAttribute("role", "application");
    planes.setAttribute("aria-label", `${panel.name}: the arrow keys move between cells`);
    const shape = make("span", "kl-muted", ` ${panel.shape} ${panel.axes}${panel.saved ? " saved" : ""}`);
    const node = make(
      "div",
      "kl-panel",
      make("div", "kl-title", make("b", "", panel.name), shape),
      planes,
      panel.margins && make("div", "kl-margins", make("span", "kl-key kl-ghost"), panel.margins),
    );
    node.dataset.name = panel.name;
    return node;
  }

  plane(p, n) {
    const { label, rows, columns, cells } = this.scene.panels[p].planes[n];
    const tick = (text) => make("span", "kl-tick", minus(text));
    const grid = make("div", "kl-grid", tick(""), ...columns.map(tick));
    grid.style.gridTemplateColumns = `auto repeat(${columns.length}, max-content)`;
    cells.forEach((ids, r) => {
      grid.append(tick(rows[r]));
      ids.forEach((id, c) => {
        const node = this.box("kl-cell", id, minus(this.scene.cells[id].short));
        node.dataset.index = this.scene.cells[id].index.join(",");
        this.places[id] = [p, n, r, c];
        grid.append(node);
      });
    });
    const caption = label && make("div", "kl-plane-label", make("span", "kl-swatch"), label);
    const node = make("div", "kl-plane", caption, grid);
    node.style.setProperty("--plane", PLANE_COLOURS[n % PLANE_COLOURS.length]);
    return node;
  }

  strip(panel, p) {
    const { cells } = this.scene;
    const ids = [...cells.keys()].filter((id) => cells[id].panel === p && cells[id].offset !== null);
    const numbered = ids.length <= MOST_NUMBERED;
    const strip = make("div", numbered ? "kl-strip" : "kl-strip kl-slim");
    let next = 0;
    for (const id of ids) {
      if (cells[id].offset !== next) strip.append(make("span", "kl-gap", "…"));
      next = cells[id].offset + 1;
      const node = this.box("kl-slot", id, numbered ? minus(cells[id].short) : "");
      const colour = PLANE_COLOURS[this.places[id][1] % PLANE_COLOURS.length];
      if (panel.planes.length > 1) node.style.borderBottom = `3px solid ${colour}`;
      strip.append(node);
    }
    if (next !== panel.size) strip.append(make("span", "kl-gap", "…"));
    strip.dataset.name = panel.name;
    return [make("b", "", panel.name), strip];
  }

  at([p, n, r, c]) {
    return this.scene.panels[p]?.planes[n]?.cells[r]?.[c];
  }

  /** The cell that a key leads to from the current one, if any. */
  step(key) {
    const [p, n, r, c] = this.places[this.current];
    const last = this.scene.panels[p].planes[n].columns.length - 1;
    const tries = {
      ArrowUp: [[n, r - 1, c]],
      ArrowDown: [[n, r + 1, c]],
      ArrowLeft: [[n, r, c - 1], [n - 1, r, last]],
      ArrowRight: [[n, r, c + 1], [n + 1, r, 0]],
      PageUp: [[n - 1, r, c]],
      PageDown: [[n + 1, r, c]],
      Home: [[n, r, 0]],
      End: [[n, r, last]],
    }[key];
    if (!tries) return undefined;
    return tries.map((place) => this.at([p, ...place])).find((id) => id !== undefined) ?? this.current;
  }

  /** Light a cell and those linked to it, and return the words that go with them. */
  point(id) {
    for (const node of this.lit) node.classList.remove("kl-lit", "kl-current");
    const link = this.sources.get(id);
    const linked = link ? link.feeds : this.targets[id].map((target) => target.cell);
    this.current = id;
    const partners = this.targets[id].flatMap(({ terms }) => termWith(terms, id).slice(1));
    this.lit = [id, ...linked, ...partners].flatMap((other) => this.nodes[other]);
    for (const node of this.lit) node.classList.add("kl-lit");
    for (const node of this.nodes[id]) node.classList.add("kl-current");
    return [this.summary(id, link, linked.length), link ? this.origin(link) : this.destiny(id)];
  }

  name(id) {
    const { panel, index } = this.scene.cells[id];
    return this.scene.panels[panel].name + (index.length ? `[${index.join(", ")}]` : "");
  }

  chip(id) {
    const cell = this.scene.cells[id];
    const node = tile("kl-chip", cell, minus(cell.text) || "pad");
    node.title = this.name(id);
    return node;
  }

  summary(id, link, count) {
    const { offset, panel, text } = this.scene.cells[id];
    const { output, saved } = this.scene.panels[panel];
    const windowed = this.scene.controls.some((control) => !control.options);
    let words = `feeds ${plural(count, "cell")}${windowed ? " on show" : ""}`;
    if (output) words = `is fed by ${plural(count, "cell")}`;
    if (link?.terms?.length > 1) words = `is the sum of ${link.terms.length} terms`;
    if (link?.terms?.length === 1) words = "has one term";
    if (isCopy(link?.terms) && !link.partial) words = "is a copy of one cell";
    if (saved) words = "is saved from the forward pass, and may set the slopes of these";
    if (link?.partial) words += " on show, and others outside the window";
    if (!this.scene.links.length) words = "";
    let place = `offset ${offset} in memory`;
    if (offset === null) place = output ? "cropped from the result" : "padding, not stored";
    const named = make("b", "", this.name(id), text && ` = ${minus(text)}`);
    return make("div", "kl-summary", named, ` ${words}`, make("span", "kl-muted", ` · ${place}`));
  }

  /** Chips and constants with a dot between them. */
  product(factor, ids) {
    const parts = ids.map((id) => this.chip(id));
    if (factor) parts.push(make("span", "kl-chip kl-constant", minus(factor)));
    return parts.flatMap((part, i) => (i ? [make("span", "kl-times", "·"), part] : [part]));
  }

  origin({ cell, feeds, terms, rest }) {
    const named = (id) => [this.name(id), this.chip(id)];
    if (!terms) return this.list(feeds, named);
    if (isCopy(terms) && rest === null) return this.list([terms[0][1]], named);
    const parts = terms.map(([factor, ...ids]) => this.product(factor, ids));
    if (rest !== null) parts.push([make("span", "kl-chip kl-constant", `${minus(rest)} from outside`)]);
    if (!parts.length) parts.push(["0"]);
    const sign = (text) => make("span", "kl-sign", ` ${text} `);
    const items = parts.map((part, i) => make("span", "kl-term", i ? sign("+") : "", ...part));
    return make("div", "kl-sum", ...items, make("span", "kl-term kl-total", sign("="), this.chip(cell)));
  }

  destiny(id) {
    return this.list(this.targets[id], ({ cell, terms }) => {
      const [factor, ...ids] = termWith(terms, id);
      if (!ids.length) return [this.name(cell), this.chip(cell)];
      return [`${this.name(cell)} gets`, ...this.product(factor, ids)];
    });
  }

  list(items, describe) {
    const shown = items.slice(0, MOST_LISTED).map((item) => make("span", "kl-item", ...describe(item)));
    const more = items.length - shown.length;
    return make("div", "kl-list", ...shown, more ? make("span", "kl-muted", `and ${more} more`) : "");
  }
}

// The widget -------------------------------------------------------------------------------------

function start({ root, top, stage, move }) {
  const readout = make("div", "kl-readout");
  const method = make("div", "kl-method");
  const strips = make("div", "kl-strips");
  const memory = make("details", "kl-memory", make("summary", "", "Flat memory, in order"), strips);
  const key = make("span", "kl-legend", "negative", make("span", "kl-scale", "0"), "positive");
  const hint = make("span", "", "Point at a cell, or Tab to a grid and use the arrow keys.");
  const pictures = make("div", "kl-pictures");
  top.append(pictures);
  root.append(readout, method, memory, make("div", "kl-footer", hint, key));
  memory.open = true;
  readout.setAttribute("aria-live", "polite");

  let view = null;
  let place = null; // where the reader last pointed, kept from scene to scene

  function point(id) {
    if (id === undefined || id === null) return;
    place = view.places[id];
    if (id !== view.current) readout.replaceChildren(...view.point(id));
  }

  const under = (event) => event.target.closest("[data-id]")?.dataset.id;
  for (const type of ["pointermove", "pointerdown"]) {
    root.addEventListener(type, (event) => under(event) && point(Number(under(event))));
  }
  stage.addEventListener("focusin", ({ target }) => {
    const p = Number(target.dataset.panel);
    if (view.places[view.current]?.[0] !== p) point(view.at([p, 0, 0, 0]));
  });
  stage.addEventListener("keydown", (event) => {
    const id = view.current === null ? undefined : view.step(event.key);
    if (id === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    point(id);
  });

  return (scene) => {
    const names = (shown) => shown?.panels.map((panel) => panel.name).join();
    if (names(scene) !== names(view?.scene)) place = null;
    view = new View(scene);
    const large = scene.panels.filter((panel) => panel.overview);
    pictures.replaceChildren(...large.map((panel) => overview(panel.overview, panel.name, move)));
    root.classList.toggle("kl-dense", scene.cells.length > MOST_ROOMY);
    root.classList.toggle("kl-linked", scene.links.length > 0);
    method.textContent = scene.method ?? "";
    strips.replaceChildren(...view.memory.flat());
    const id = (place && view.at(place)) ?? scene.first;
    readout.replaceChildren(...(id === null ? [] : view.point(id)));
    return view.grids;
  };
}

const render = (context) => mount(context, "kl-explorer", start);
