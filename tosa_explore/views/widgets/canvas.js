// Shows the HTML that Python builds, and sends back arrow keys and the `data-at` of what is hovered or clicked.
const KEYS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "PageUp", "PageDown"];

function render({ model, el }) {
  const listening = new AbortController();
  const options = { signal: listening.signal, capture: true };
  let hovered = null;
  const paint = () => (el.innerHTML = model.get("html"));
  const at = (event) => event.target.closest("[data-at]")?.dataset.at ?? null;

  el.classList.add("tx-canvas");
  el.tabIndex = 0;
  model.on("change:html", paint);
  paint();

  el.addEventListener("pointerdown", (event) => {
    if (at(event) === null) return;
    el.focus({ preventScroll: true });
    model.send({ click: at(event) });
  }, options);
  el.addEventListener("pointermove", (event) => {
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
