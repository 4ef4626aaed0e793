// Shows the HTML that Python builds, and sends back arrow keys and the `data-at` of what is hovered or clicked.
const KEYS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "PageUp", "PageDown"];

function render({ model, el }) {
  const listening = new AbortController();
  const options = { signal: listening.signal, capture: true };
  let [hovered, drag, sentAt] = [null, null, 0];
  const paint = () => ([el.innerHTML, sentAt] = [model.get("html"), 0]);
  const at = (event) => event.target.closest("[data-at]")?.dataset.at ?? null;

  // A drag turns a solid, or moves the magnifier over an overview. It waits for each picture before it asks again.
  const follow = (event, always) => {
    if (!always && event.timeStamp - sentAt < 200) return;
    sentAt = event.timeStamp;
    if (drag.spot === "s") {
      model.send({ turn: [event.clientX - drag.x, event.clientY - drag.y] });
      Object.assign(drag, { x: event.clientX, y: event.clientY });
    } else {
      const [isOutput, rows, columns] = drag.spot.slice(1).split(",");
      const cell = (offset, length, count) => Math.min(Math.max(Math.floor((offset / length) * count), 0), count - 1);
      const { top, left, height, width } = drag.box;
      model.send({ click: `v${isOutput},${cell(event.clientY - top, height, rows)},${cell(event.clientX - left, width, columns)}` });
    }
  };

  el.classList.add("tx-canvas", "tx-true-size");
  el.tabIndex = 0;
  model.on("change:html", paint);
  paint();

  el.addEventListener("pointerdown", (event) => {
    const spot = at(event);
    if (spot === null) return;
    el.focus({ preventScroll: true });
    if (!/^[sv]/.test(spot)) return model.send({ click: spot });
    drag = { spot, x: event.clientX, y: event.clientY, box: event.target.getBoundingClientRect() };
    el.setPointerCapture(event.pointerId);
    event.preventDefault();
    follow(event, true);
  }, options);
  el.addEventListener("pointerup", (event) => {
    if (drag) follow(event, true);
    drag = null;
  }, options);
  el.addEventListener("pointermove", (event) => {
    if (drag) return follow(event, false);
    if (at(event) === hovered) return;
    hovered = at(event);
    model.send({ hover: hovered });
  }, options);
  el.addEventListener("pointerleave", (event) => {
    if (event.target !== el || hovered === null) return;
    hovered = null;
    model.send({ hover: null });
  }, options);

  // On the window, so that it sees the key before JupyterLab moves to another cell.
  if (model.get("takes_keys")) {
    window.addEventListener("keydown", (event) => {
      const inside = (el.closest(".tx-root") ?? el).contains(event.target);
      const typing = event.target.matches?.("input:not([type=checkbox]), select, textarea, [role=slider], [contenteditable]");
      if (!inside || typing || !KEYS.includes(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      model.send({ key: event.key });
    }, options);
  }
  return () => listening.abort();
}

export default { render };
