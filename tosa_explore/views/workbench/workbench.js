// Steers the workbench: pans, zooms, searches and selects. Python has written every picture and sentence. They come
// from the kernel in a notebook, and from data in the page in a report.
const UPLOAD_PIECE = 4 << 20;
const MARGIN = 100; // pixels of the map that are drawn beyond its view
const SKELETON = `
<header><div class="tx-verdict" data-do="overview" title="Show the overview"></div><nav class="tx-actions"></nav>
  <button class="tx-live" data-do="source" title="Open another model, or give shapes">Source</button></header>
<div class="tx-source" hidden>
  <textarea rows="5" aria-label="Source" placeholder="Paste an error log, MLIR, or the path of a model or a SavedModel folder"></textarea>
  <div><label>Shapes <input name="shapes" placeholder="1x224x224x3, or a=1x8; b=1x8x8"></label>
  <button data-do="open">Open</button><button data-do="choose">Upload</button><input type="file" hidden></div>
</div>
<div class="tx-body">
  <div class="tx-left">
    <div class="tx-tools"><input type="search" aria-label="Search" placeholder="Name or op  ( / )"><span class="tx-hits"></span>
      <select aria-label="Colour by" title="Colour by"></select>
      <button data-do="fold" title="Fold or unfold repeated blocks (Enter)"></button></div>
    <div class="tx-view"><div class="tx-world"></div><div class="tx-tip" hidden></div>
      <nav><button data-do="in" title="Zoom in (+)">+</button><button data-do="out" title="Zoom out (-)">−</button>
      <button data-do="fit" title="Fit the whole network (f)">Fit</button><button data-do="wide" title="Widen the map (w)">⇔</button></nav></div>
    <div class="tx-key"></div>
  </div>
  <div class="tx-panel"><div class="tx-status" role="status"></div><div class="tx-layer"></div><div class="tx-step"></div>
    <nav class="tx-tabs" role="tablist"></nav><div class="tx-tab" role="tabpanel"></div></div>
</div>
<footer><button data-do="back" title="Previous step (←)">‹</button><button data-do="on" title="Next step (→)">›</button>
  <span class="tx-count"></span><div class="tx-track"></div>
  <button data-do="repairBack" title="Previous repair (Shift+R)">‹ ◆</button><button data-do="repair" title="Next repair (r)">◆ repair ›</button>
  <button data-do="blocker" title="Next layer that is blocked or differs (b)">✗ blocker ›</button></footer>`;
const KEYS = {
  ArrowLeft: "back", ArrowRight: "on", ArrowUp: "up", ArrowDown: "down", Home: "first", End: "last", Enter: "fold",
  r: "repair", R: "repairBack", b: "blocker", f: "fit", w: "wide", o: "overview", "/": "search", "+": "in", "=": "in", "-": "out",
};
const MARKS = { repair: "◆", blocker: "✗" };

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const numbers = (text) => text.split(",").filter(Boolean).map(Number);

// The nearest index after `from`, in a direction, for which `wanted` holds. With `around`, it wraps.
function next(items, from, direction, wanted, around = false) {
  for (let moved = 1; moved <= items.length; moved++) {
    let index = from + direction * moved;
    if (around) index = (index + 2 * items.length) % items.length;
    if (items[index] && wanted(items[index])) return index;
  }
  return null;
}

class MapView {
  constructor(view, signal, onPick) {
    [this.view, this.world, this.tip] = [view, view.querySelector(".tx-world"), view.querySelector(".tx-tip")];
    [this.x, this.y, this.zoom] = [0, 0, 1];
    const listen = (type, handler) => view.addEventListener(type, handler, { signal, passive: false });
    const nodeAt = (event) => event.target.closest("g[data-at]")?.dataset.at.slice(1);
    let drag = null;
    listen("pointerdown", (event) => {
      if (event.target.closest("button")) return;
      drag = { node: nodeAt(event), x: event.clientX, y: event.clientY, distance: 0 };
      view.setPointerCapture(event.pointerId);
    });
    listen("pointermove", (event) => {
      if (!drag) return this.hint(nodeAt(event));
      const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
      Object.assign(drag, { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(dx, dy) });
      this.place(this.x + dx, this.y + dy);
    });
    listen("pointerup", () => {
      if (drag?.node && drag.distance < 4) onPick(Number(drag.node));
      drag = null;
    });
    listen("pointerleave", () => this.hint());
    listen("wheel", (event) => {
      // Until the view has been clicked, the wheel goes on scrolling the notebook.
      if (!event.ctrlKey && !view.closest(".tx-bench").matches(":focus-within")) return;
      event.preventDefault();
      const box = view.getBoundingClientRect();
      if (event.ctrlKey) this.scale(Math.exp(-event.deltaY / 300), event.clientX - box.left, event.clientY - box.top);
      else this.place(this.x - event.deltaX, this.y - event.deltaY);
    });
    new ResizeObserver(() => (this.fitted ? this.fit() : this.reveal())).observe(view);
  }

  show(map) {
    const [width, height] = map.size;
    this.world.innerHTML = `<svg class="tx-scene" role="img" aria-label="The network" width="${width}" height="${height}"></svg>`;
    Object.assign(this, { map, drawn: new Map(), selected: null, found: null, colour: "status" });
    this.place(0, 0, 1);
  }

  // Only the tiles in view are in the page, so a large network is as quick as a small one.
  draw() {
    const [left, top] = [-this.x / this.zoom - MARGIN, -this.y / this.zoom - MARGIN];
    const [right, bottom] = [(this.view.clientWidth - this.x) / this.zoom + MARGIN, (this.view.clientHeight - this.y) / this.zoom + MARGIN];
    this.map?.tiles.forEach(([[x1, y1, x2, y2], markup], index) => {
      const inView = x2 > left && x1 < right && y2 > top && y1 < bottom;
      if (inView && !this.drawn.has(index)) {
        const tile = this.world.firstChild.appendChild(document.createElementNS(this.world.firstChild.namespaceURI, "g"));
        tile.innerHTML = markup;
        this.dress(tile);
        this.drawn.set(index, tile);
      } else if (!inView && this.drawn.has(index)) {
        this.drawn.get(index).remove();
        this.drawn.delete(index);
      }
    });
  }

  // Gives the nodes in a part of the page their colours, captions and marks.
  dress(part = this.world) {
    for (const node of part.querySelectorAll("g[data-at]")) {
      const index = Number(node.dataset.at.slice(1));
      const [style, words] = this.map.shades[this.colour].nodes[index];
      if (node.firstChild.getAttribute("class") !== style) node.firstChild.setAttribute("class", style);
      if (node.lastChild.textContent !== words) node.lastChild.textContent = words;
      node.classList.toggle("tx-selected", index === this.selected);
      node.classList.toggle("tx-dimmed", this.found !== null && !this.found.has(index));
    }
  }

  change(properties) {
    Object.assign(this, properties);
    this.dress();
  }

  hint(node) {
    this.tip.hidden = !node;
    if (node) this.tip.textContent = `${this.map.names[node]}: ${this.map.shades[this.colour].nodes[node][1]}`;
  }

  place(x, y, zoom = this.zoom) {
    if (zoom !== this.zoom) {
      this.world.style.setProperty("--zoom", zoom);
      this.world.classList.toggle("tx-far", zoom < 1); // where the labels would be too small to read
    }
    Object.assign(this, { x, y, zoom, fitted: false });
    this.world.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${zoom})`;
    this.draw();
  }

  scale(factor, x = this.view.clientWidth / 2, y = this.view.clientHeight / 2) {
    let zoom = Math.min(Math.max(this.zoom * factor, 0.002), 3);
    if ((zoom - 1) * (this.zoom - 1) < 0) zoom = 1;
    this.place(x - ((x - this.x) * zoom) / this.zoom, y - ((y - this.y) * zoom) / this.zoom, zoom);
  }

  fit() {
    const [width, height] = this.map.size;
    const zoom = Math.min(this.view.clientWidth / width, this.view.clientHeight / height, 1);
    this.place((this.view.clientWidth - width * zoom) / 2, (this.view.clientHeight - height * zoom) / 2, zoom);
    this.fitted = true;
  }

  select(index) {
    this.change({ selected: index ?? null });
    if (!this.fitted) this.reveal();
  }

  // Moves only if the selected node is not well in view, and never leaves more empty room than it must.
  reveal() {
    if (!this.map?.boxes.length || !this.view.clientWidth) return;
    const [x, y, width, height] = this.map.boxes[this.selected ?? 0].map((each) => each * this.zoom);
    const along = (at, start, length, room, size) => {
      if (size <= room) return (room - size) / 2;
      const isInView = at + start > 4 && at + start + length < room - 4;
      return Math.min(Math.max(isInView ? at : (room - length) / 2 - start, room - size - 8), 8);
    };
    this.place(
      along(this.x, x, width, this.view.clientWidth, this.map.size[0] * this.zoom),
      along(this.y, y, height, this.view.clientHeight, this.map.size[1] * this.zoom),
    );
  }
}

// `send` takes a message for the kernel. A report has none.
class Workbench {
  constructor(root, signal, send) {
    Object.assign(this, { root, send, page: {}, layer: null, step: null, tab: "Window", place: "" });
    root.classList.add("tx-root", "tx-canvas", "tx-bench");
    root.classList.toggle("tx-still", !send);
    Object.assign(root, { innerHTML: SKELETON, tabIndex: 0 });
    root.dataset.lmSuppressShortcuts = "true";
    this.$ = (selector) => root.querySelector(selector);
    this.map = new MapView(this.$(".tx-view"), signal, (node) => this.pick(node));
    const listen = (target, type, handler) => target.addEventListener(type, handler, { signal, capture: true });
    listen(root, "click", (event) => this.click(event));
    listen(this.$(".tx-view"), "dblclick", (event) => event.target.closest("button") || this.act("fold"));
    listen(this.$(".tx-tab"), "change", () => this.moveTo(this.chosenPlace()));
    listen(this.$("[type=search]"), "input", () => this.search(0));
    listen(this.$("select"), "change", () => this.paintColours());
    listen(this.$("[type=file]"), "change", (event) => this.upload(event.target));
    listen(window, "keydown", (event) => this.key(event)); // before JupyterLab takes it for a command
  }

  load(page) {
    const kept = page.subject === this.page.subject && this.page.layers;
    [this.page, this.parts] = [page, { ...page.parts }];
    this.root.classList.toggle("tx-empty", !page.layers);
    this.$(".tx-verdict").innerHTML = page.verdict ?? "<b>Open a model, MLIR or an error log.</b>";
    const buttons = (page.actions ?? []).map(([action, label]) => `<button data-do="${action}">${label}</button>`);
    this.$(".tx-actions").innerHTML = buttons.join("");
    if (!kept) {
      this.$(".tx-source").hidden = !this.send || Boolean(page.layers && !page.needsShapes);
      this.$("textarea").value = page.text ?? "";
      [this.mapName, this.tab] = [page.map, page.tab];
    }
    if (!page.layers) return;
    const colours = Object.keys(page.maps.layers.shades).filter((colour) => colour !== "error" || page.compared);
    this.$("select").replaceChildren(...colours.map((colour) => new Option(colour, colour, false, colour === page.colour)));
    this.paintTrack();
    this.paintMap();
    if (kept && !page.layers[page.start]?.faulty) this.select(this.layer, this.step);
    else this.select(page.start);
  }

  receive({ parts, busy, share, part, done, failed, download }, buffers) {
    if (parts) {
      Object.assign(this.parts, parts);
      this.paintPanel();
    } else if (busy) {
      const bar = `<p class="tx-muted"><progress value="${share}"></progress> ${busy}…</p>`;
      if (!part) this.say(bar);
      else if (part === this.tabKey() && !(part in this.parts)) this.$(".tx-tab").innerHTML = bar;
    } else if (download) {
      const href = URL.createObjectURL(new Blob(buffers));
      element("a", { href, download }).click();
      URL.revokeObjectURL(href);
    } else {
      this.say(done);
      this.finished?.(!failed);
    }
  }

  say(html) {
    this.$(".tx-status").innerHTML = html;
    if (html) this.$(".tx-panel").scrollTop = 0;
  }

  // Resolves with whether the kernel could do it.
  command(message, buffers = [], share = null) {
    this.say(`<p class="tx-muted"><progress ${share === null ? "" : `value="${share}"`}></progress> Working…</p>`);
    this.send(message, buffers);
    return new Promise((resolve) => (this.finished = resolve));
  }

  async upload(input) {
    const [file, shapes] = [input.files[0], this.$("[name=shapes]").value];
    input.value = ""; // so that the same file can be chosen again
    for (let offset = 0; file && (offset < file.size || !offset); offset += UPLOAD_PIECE) {
      const piece = await file.slice(offset, offset + UPLOAD_PIECE).arrayBuffer();
      const message = { do: "upload", name: file.name, size: file.size, offset, shapes };
      if (!(await this.command(message, [piece], offset / (file.size || 1)))) return;
    }
  }

  open() {
    this.command({ do: "open", text: this.$("textarea").value, shapes: this.$("[name=shapes]").value });
  }

  paintMap() {
    this.map.show(this.page.maps[this.mapName]);
    const fold = this.$("[data-do=fold]");
    [fold.hidden, fold.textContent] = [!this.page.maps.blocks, this.mapName === "blocks" ? "Unfold" : "Fold"];
    this.paintColours();
    if (this.$("[type=search]").value) this.search(null);
  }

  paintColours() {
    const colour = this.$("select").value;
    this.map.change({ colour });
    const entries = this.map.map.shades[colour].key;
    this.$(".tx-key").replaceChildren(
      ...entries.map(([style, words]) => element("span", { className: `tx-badge tx-${style}`, textContent: words })),
    );
  }

  paintTrack() {
    const marks = new Map(); // one for each half per cent, and a blocker before a repair
    this.page.steps.forEach(({ topic }, index) => {
      const at = Math.round((200 * (index + 0.5)) / this.page.steps.length) / 2;
      if (topic === "blocker" || (topic === "repair" && !marks.has(at))) marks.set(at, [topic, index]);
    });
    const html = [...marks].map(
      ([at, [topic, index]]) => `<span class="tx-${topic}-mark" data-step="${index}" style="left:${at}%">${MARKS[topic]}</span>`,
    );
    this.$(".tx-track").innerHTML = `<i></i>${html.join("")}`;
  }

  select(layer, step = this.page.layers[layer]?.step ?? null) {
    if (layer !== this.layer || step !== this.step) [this.place, this.ran, this.raising] = ["", false, false];
    Object.assign(this, { layer, step });
    this.map.select(this.map.map.nodeOf[layer]);
    const total = this.page.steps.length;
    this.$(".tx-count").textContent = step === null ? "no step chosen" : `step ${step + 1} of ${total}`;
    this.$(".tx-track i").style.left = `${(100 * ((step ?? -0.5) + 0.5)) / (total || 1)}%`;
    this.$(".tx-track i").hidden = step === null;
    this.ask();
    this.onSelect?.(this.page.layers[layer]?.name);
  }

  goTo(step) {
    if (step !== null) this.select(this.page.steps[step].layer, step);
  }

  // A click on a block that is selected already goes on to its next layer.
  pick(node) {
    const { nodeOf } = this.map.map;
    const inside = this.page.layers.map((layer, index) => ({ ...layer, index })).filter(({ index }) => nodeOf[index] === node);
    const following = inside[inside.findIndex(({ index }) => index === this.layer) + 1] ?? inside[0];
    this.select((nodeOf[this.layer] === node ? following : (inside.find(({ faulty }) => faulty) ?? inside[0])).index);
  }

  tabs() {
    if (this.layer === null) return this.page.overviewTabs;
    const tabs = { ...this.page.layers[this.layer].tabs };
    if (this.step !== null) {
      tabs.Window = this.page.steps[this.step].window ?? tabs.Window;
      tabs["Step IR"] = `ir:${this.step}`;
      if (this.ran) tabs.Run = `run:${this.step}`;
    }
    return Object.fromEntries(Object.entries(tabs).filter(([, key]) => key));
  }

  // The tab that the user chose last, if this layer has it.
  openTab() {
    return this.tab in this.tabs() ? this.tab : Object.keys(this.tabs())[0];
  }

  showTab(name) {
    [this.tab, this.place, this.raising] = [name, "", true];
    this.ask();
  }

  tabKey() {
    return this.openTab() && this.tabs()[this.openTab()] + this.place;
  }

  keys() {
    if (this.layer === null) return ["overview:0", null, this.tabKey()];
    return [`layer:${this.layer}`, this.step === null ? null : `step:${this.step}`, this.tabKey()];
  }

  ask() {
    const missing = this.keys().filter((key) => key && !(key in this.parts));
    if (missing.length) this.send({ ask: missing });
    this.paintPanel();
  }

  paintPanel() {
    const [layerKey, stepKey, tabKey] = this.keys();
    if ([layerKey, stepKey].some((key) => key && !(key in this.parts))) return; // the old panel stays until then
    const fill = (selector, key) => {
      const [box, html] = [this.$(selector), this.parts[key] ?? ""];
      if (box.html !== html) [box.innerHTML, box.html] = [html, html];
    };
    const hadFocus = this.root.contains(document.activeElement);
    const field = this.fields().indexOf(document.activeElement);
    if (this.shown !== `${layerKey} ${stepKey}`) this.$(".tx-panel").scrollTop = 0;
    this.shown = `${layerKey} ${stepKey}`;
    fill(".tx-layer", layerKey);
    fill(".tx-step", stepKey);
    this.$(".tx-tabs").innerHTML = Object.keys(this.tabs())
      .map((name) => `<button role="tab" aria-selected="${name === this.openTab()}">${name}</button>`)
      .join("");
    const waiting = Boolean(tabKey) && !(tabKey in this.parts);
    this.$(".tx-tab").classList.toggle("tx-stale", waiting);
    if (!waiting || !this.place) fill(".tx-tab", tabKey);
    if (this.raising && !waiting) this.raiseTab();
    this.$(".tx-steps [aria-current]")?.removeAttribute("aria-current");
    const chip = this.$(`.tx-steps [data-step="${this.step}"]`);
    chip?.setAttribute("aria-current", "step");
    if (chip) chip.parentNode.scrollTop = chip.offsetTop - chip.parentNode.offsetTop;
    if (hadFocus && !this.root.contains(document.activeElement)) (this.fields()[field] ?? this.root).focus({ preventScroll: true });
  }

  // Scrolls until the tab that was just chosen is whole, or its name is at the top.
  raiseTab() {
    const [panel, tab] = [this.$(".tx-panel"), this.$(".tx-tab")];
    const whole = tab.offsetTop + tab.offsetHeight - panel.clientHeight;
    panel.scrollTop = Math.max(panel.scrollTop, Math.min(whole, this.$(".tx-tabs").offsetTop - 4));
    this.raising = false;
  }

  fields() {
    return [...this.root.querySelectorAll(".tx-place input")];
  }

  chosenPlace() {
    return this.fields().map((field) => field.value);
  }

  moveTo(index) {
    if (!this.send) return;
    this.place = `:${index.map((at) => Math.max(parseInt(at) || 0, 0)).join(",")}`;
    this.ask();
  }

  // A click on an output cell of the window, or on a heat map.
  clickPicture(spot, event) {
    const [index, place] = [this.chosenPlace(), numbers(spot.dataset.at.slice(1))];
    if (spot.dataset.at.startsWith("p")) {
      const [[rowAxis, columnAxis, rows, columns], box] = [place, spot.getBoundingClientRect()];
      index[rowAxis] = Math.floor(((event.clientY - box.top) / box.height) * rows);
      index[columnAxis] = Math.floor(((event.clientX - box.left) / box.width) * columns);
    } else if (index.length) {
      numbers(this.$(".tx-place").dataset.origin).forEach((start, axis) => (index[axis + 1] = start + place[axis]));
    }
    if (index.length) this.moveTo(index);
  }

  // `direction` is where to go among the matches. With 0 it is the first, and with null the selection stays.
  search(direction) {
    const words = this.$("[type=search]").value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (layer) => words.every((word) => layer.words.includes(word));
    const found = this.page.layers.flatMap((layer, index) => (matches(layer) ? [index] : []));
    this.map.change({ found: words.length ? new Set(found.map((index) => this.map.map.nodeOf[index])) : null });
    if (words.length && found.length && direction !== null) {
      const exact = found.find((index) => this.page.layers[index].name.toLowerCase() === words[0]);
      this.select(direction ? next(this.page.layers, this.layer ?? -1, direction, matches, true) : (exact ?? found[0]));
    }
    this.$(".tx-hits").textContent = words.length ? `${found.indexOf(this.layer) + 1}/${found.length}` : "";
  }

  act(action) {
    if (action === "source") return (this.$(".tx-source").hidden = !this.$(".tx-source").hidden && Boolean(this.page.layers));
    if (action === "open") return this.open();
    if (action === "choose") return this.$("[type=file]").click();
    if (!this.page.layers) return;
    const { steps, layers } = this.page;
    const listed = ({ topic }) => topic !== "housekeeping" || this.root.classList.contains("tx-every-step");
    const firstAfter = steps.findIndex((step) => step.layer > (this.layer ?? -1));
    const between = (firstAfter < 0 ? steps.length : firstAfter) - 0.5; // where a layer with no step stands
    const move = (direction, wanted, around) =>
      this.goTo(next(steps, this.step ?? between - direction / 2, direction, wanted, around));
    const toLayer = (index) => index === null || this.select(index);
    const isRepair = ({ topic }) => topic === "repair";
    const local = {
      back: () => move(-1, listed),
      on: () => move(1, listed),
      first: () => this.goTo(next(steps, -1, 1, listed)),
      last: () => this.goTo(next(steps, steps.length, -1, listed)),
      repair: () => move(1, isRepair, true),
      repairBack: () => move(-1, isRepair, true),
      up: () => toLayer(next(layers, this.layer ?? 0, -1, () => true)),
      down: () => toLayer(next(layers, this.layer ?? -1, 1, () => true)),
      blocker: () => toLayer(next(layers, this.layer ?? -1, 1, ({ faulty }) => faulty, true)),
      overview: () => this.select(null),
      minor: () => this.root.classList.toggle("tx-every-step"),
      search: () => this.$("[type=search]").select(),
      in: () => this.map.scale(1.5),
      out: () => this.map.scale(1 / 1.5),
      wide: () => this.root.classList.toggle("tx-wide"),
      fit: () => {
        if (!this.map.fitted || this.map.zoom === 1) return this.map.fit();
        this.map.place(0, 0, 1);
        this.map.reveal();
      },
      fold: () => {
        if (!this.page.maps.blocks) return;
        this.mapName = this.mapName === "blocks" ? "layers" : "blocks";
        this.paintMap();
        this.select(this.layer, this.step);
      },
      run: () => {
        this.ran = true;
        this.showTab("Run");
      },
    };
    (local[action.split(":")[0]] ?? (() => this.command({ do: action })))();
  }

  click(event) {
    const target = event.target.closest("[data-do], [data-step], [data-layer], [role=tab], .tx-tab [data-at], .tx-track");
    if (!target) return;
    const { do: action, step, layer, at } = target.dataset;
    if (action) return this.act(action);
    if (step) return this.goTo(Number(step));
    if (layer) return this.select(Number(layer));
    if (at) return this.clickPicture(target, event);
    if (target.matches(".tx-track")) {
      const [box, total] = [target.getBoundingClientRect(), this.page.steps.length];
      return this.goTo(total ? Math.min(Math.floor(((event.clientX - box.left) / box.width) * total), total - 1) : null);
    }
    this.showTab(target.textContent);
  }

  key(event) {
    const { target, key } = event;
    const inside = this.root.contains(target) || (!this.send && target === document.body && window.scrollY < 100);
    if (!inside || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("[type=search]") && key === "Enter") this.search(event.shiftKey ? -1 : 1);
    else if (target.matches("[type=search]") && key === "Escape") this.root.focus();
    else if (target.matches("[name=shapes]") && key === "Enter") this.open();
    else if (target.matches(".tx-place input") && key === "Enter") this.moveTo(this.chosenPlace());
    else if (target.matches("input, select, textarea") || (target.matches("button") && key === "Enter")) return;
    else if (key in KEYS) this.act(KEYS[key]);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}

export async function openReport(root, packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const page = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const bench = new Workbench(root, new AbortController().signal, null);
  const follow = (hash) => {
    const index = page.layers.findIndex(({ name }) => `#layer=${name}` === decodeURIComponent(hash));
    if (index < 0) return;
    bench.select(index);
    window.scrollTo(0, 0);
  };
  bench.load(page);
  follow(location.hash);
  bench.onSelect = (name) => history.replaceState(null, "", `#${name ? `layer=${encodeURIComponent(name)}` : ""}`);
  window.addEventListener("hashchange", () => follow(location.hash));
}

function render({ model, el }) {
  const listening = new AbortController();
  const root = el.appendChild(element("div"));
  const bench = new Workbench(root, listening.signal, (message, buffers) => model.send(message, undefined, buffers));
  const load = () => bench.load(JSON.parse(model.get("page")));
  model.on("change:page", load);
  model.on("msg:custom", (message, buffers) => bench.receive(message, buffers));
  load();
  return () => listening.abort();
}

export default { render };
