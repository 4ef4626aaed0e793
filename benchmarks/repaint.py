"""Key press to repaint in JupyterLab in Chromium: the window explorer beside `interact` with pyplot."""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

from jupyter_lab import open_lab

PRESSES = 40
EXPLORER = "import tosa_explore as tx\ntx.pool('max', size=({0}, {0}), kernel=2).explore()"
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
STEPPER = """
import tensorflow as tf, tosa_explore as tx
def chain(x):
    for _ in range({0}):
        x = tf.nn.relu(tf.nn.max_pool2d(x, 3, 1, "SAME"))
    return x
stepper = tx.legalize(tf.function(chain, autograph=False), [(1, 12, 12, 4)]).explore()
stepper
"""

# Resolves with the time from the key event to the frame after the new picture is in the page.
WATCH = """selector => {
  const old = document.querySelector(selector);
  let pressed;
  window.addEventListener("keydown", (event) => { pressed = event.timeStamp; }, { capture: true, once: true });
  window.repainted = new Promise((resolve) => {
    const observer = new MutationObserver(async () => {
      const picture = document.querySelector(selector);
      if (!picture || picture === old) return;
      observer.disconnect();
      await picture.decode?.();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
    });
    observer.observe(document.querySelector(".jp-OutputArea"), { childList: true, subtree: true });
  });
}"""


def median_ms(lab, code, focus, picture, keys=("ArrowRight",)):
    page = lab.open(code)
    page.locator(picture).wait_for()
    page.locator(focus).focus()
    times = []
    for press in range(PRESSES):
        page.evaluate(WATCH, picture)
        page.keyboard.press(keys[press % len(keys)])
        times.append(page.evaluate("window.repainted"))
        page.wait_for_timeout(100)
    lab.close(page)
    return statistics.median(times[5:])


with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
    ours = (".tx-canvas:has(svg)", ".tx-scene")
    peer = median_ms(lab, PYPLOT, ".noUi-handle", ".jp-OutputArea img")
    small, large = (median_ms(lab, EXPLORER.format(size), *ours) for size in (12, 224))
    print(f"interact with pyplot, 12x12: {peer:.0f} ms")
    print(f"window explorer, 12x12: {small:.0f} ms, {peer / small:.1f}x faster")
    print(f"window explorer, 224x224: {large:.0f} ms, {large / small:.1f}x the 12x12")
    few, many = (median_ms(lab, STEPPER.format(pairs), *ours, ("ArrowRight", "ArrowLeft")) for pairs in (5, 2300))
    print(f"stepper, 10 ops: {few:.0f} ms; 4,600 ops: {many:.0f} ms, {many / few:.1f}x")
