"""Key press to repaint in JupyterLab in Chromium: the window explorer beside pyplot, and the workbench."""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from jupyter_lab import open_lab

PRESSES = 40
PICTURES = {
    "12x12": "tx.pool('max', size=(12, 12))",
    "224x224": "tx.pool('max', size=(224, 224))",
    "a photograph": "tx.pool('max', tx.sample('photo'), 4, channels=3).image()",
    "a solid of 128x128x128": "tx.pool('max', size=(128, 128, 128)).solid()",
    "the motion": "tx.pool('max', size=(8, 8, 8)).motion()",
}
PYPLOT = """
import matplotlib.pyplot as plt, numpy as np
from ipywidgets import IntSlider, interact
x = np.random.default_rng(0).integers(0, 100, (12, 12))
y = x.reshape(6, 2, 6, 2).max((1, 3))

@interact(at=IntSlider(0, max=99))
def draw(at):
    row, column = divmod(at % 36, 6)
    figure, both = plt.subplots(1, 2, figsize=(8, 4.5), width_ratios=(2, 1))
    for axes, values, side in zip(both, (x, y), (2, 1)):
        axes.imshow(values, cmap="Greys", vmax=999)
        for (i, j), value in np.ndenumerate(values):
            axes.text(j, i, value, ha="center", va="center")
        axes.add_patch(plt.Rectangle((column * side - 0.5, row * side - 0.5), side, side, fill=False, linewidth=3))
    figure.suptitle(f"out[{row}, {column}] = {y[row, column]}")
    plt.show()
"""
NETWORK = """
import tensorflow as tf, tosa_explore as tx
def network(x):
    for block in range({0} // 5):
        y = tf.nn.max_pool2d(x, 3, 1, "SAME", name=f"pool{{block}}")
        y = tf.tanh(tf.nn.conv2d(y, KERNEL, 1, "SAME", name=f"conv{{block}}"), f"tanh{{block}}")
        x = tf.nn.relu(tf.add(x, y, f"add{{block}}"), f"relu{{block}}")
    return x
KERNEL = tf.random.normal((3, 3, 4, 4))
result = tx.legalize(tf.function(network, autograph=False), [(1, 12, 12, 4)])
print("converted")
"""

# Resolves with the time from the key event to the frame after the new picture is in the page.
WATCH = """selector => {
  const old = document.querySelector(selector);
  let pressed;
  window.addEventListener("keydown", (event) => { pressed = event.timeStamp; }, { capture: true, once: true });
  window.repainted = new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error("The key changed nothing.")), 30000);
    const observer = new MutationObserver(async () => {
      const picture = document.querySelector(selector);
      if (!picture || picture === old) return;
      observer.disconnect();
      await picture.decode?.();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
    });
    observer.observe(old.closest(".jp-OutputArea"), { childList: true, subtree: true });
  });
}"""


# Runs `result.explore()` in a new cell, and resolves with the time until the frame after the map is in the page.
FIRST_PAINT = """async () => {
  await jupyterapp.commands.execute("notebook:insert-cell-below");
  jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource("result.explore()");
  const start = performance.now();
  jupyterapp.commands.execute("notebook:run-cell");
  while (!document.querySelector(".tx-name")) await new Promise(requestAnimationFrame);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


def median_ms(page, focus, picture, key="ArrowRight"):
    page.locator(picture).wait_for()
    page.locator(focus).focus()
    times = []
    for _ in range(PRESSES):
        page.evaluate(WATCH, picture)
        page.keyboard.press(key)
        times.append(page.evaluate("window.repainted"))
        page.wait_for_timeout(100)
    return statistics.median(times[5:])


def widget_ms(lab, code, focus, picture):
    page = lab.open(code)
    found = median_ms(page, focus, picture)
    lab.close(page)
    return found


def explorer(lab):
    ours = (".tx-canvas:has(svg)", ".tx-scene")
    peer = widget_ms(lab, PYPLOT, ".noUi-handle", ".jp-OutputArea img")
    print(f"interact with pyplot, 12x12: {peer:.0f} ms")
    for name, picture in PICTURES.items():
        taken = widget_ms(lab, f"import tosa_explore as tx\n{picture}.explore()", *ours)
        print(f"window explorer, {name}: {taken:.0f} ms, {peer / taken:.1f}x faster")


def workbench(lab):
    """Each op is a layer of its own, and no blocks fold, so the map draws them all."""
    for ops in (2_000, 20_000):
        page = lab.open(NETWORK.format(ops), height=720)
        page.locator(".jp-OutputArea", has_text="converted").wait_for(timeout=600_000)
        first = page.evaluate(FIRST_PAINT)
        page.locator(".tx-figures").wait_for()
        layer, step = (median_ms(page, ".tx-bench", ".tx-name", key) for key in ("ArrowDown", "ArrowRight"))
        print(f"workbench, {ops:,} ops: first paint {first:.0f} ms; a layer {layer:.0f} ms; a step {step:.0f} ms")
        lab.close(page)


with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
    for name in sys.argv[1:] or ("explorer", "workbench"):
        {"explorer": explorer, "workbench": workbench}[name](lab)
