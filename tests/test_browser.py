"""The widgets, driven in real JupyterLab."""

from jupyter_lab import screenshot, set_theme
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

MODEL = """
import keras, tosa_explore as tx
start = keras.Input((9, 8, 8, 2), name="scan")
x = keras.layers.Conv3D(4, 3, padding="same", activation="relu", name="conv")(start)
x = keras.layers.MaxPool3D(2, name="pool")(x)
result = tx.legalize(keras.Model(start, x))
"""


def test_the_stepper(lab):
    page = lab.open(MODEL, "result.explore()")
    widget = page.locator(".tx-root")
    title = widget.locator("h3").first
    expect(title).to_contain_text("fix_batch")
    widget.get_by_role("button", name="Run both sides").click()
    expect(widget.get_by_role("alert")).to_contain_text("unknown batch cannot be run")

    widget.get_by_role("button", name="Next").click()
    expect(title).to_contain_text("lower_conv")
    page.keyboard.press("ArrowRight")
    expect(title).to_contain_text("split_pool3d")
    widget.get_by_role("button", name="Run both sides").click()
    expect(widget).to_contain_text("every element is equal")
    screenshot(widget, "stepper-split")
    page.keyboard.press("End")
    expect(title).to_contain_text("trim_remainder")
    expect(widget.locator("li.tx-bad")).to_contain_text("(9 + 0 + 0 - 2) / 2 leaves 1")
    expect(widget.locator("li.tx-good")).to_contain_text("(8 + 0 + 0 - 2) / 2 = 3")
    expect(widget.locator(".tx-added").first).to_contain_text("tosa.slice")
    screenshot(page, "stepper-light")
    set_theme(page, dark=True)
    screenshot(page, "stepper-dark")
    widget.get_by_role("button", name="Previous").click()
    expect(widget).to_contain_text("Step 5 of 6")

    widget.get_by_label("Layer").select_option("conv")
    expect(widget).to_contain_text("Step 1 of 1")
    widget.get_by_label("Show housekeeping").check()
    expect(widget).to_contain_text("Step 3 of 6")
    widget.get_by_label("Rule").select_option("fuse_bias")
    expect(title).to_contain_text("fuse_bias")
    widget.get_by_label("Op", exact=True).select_option("tf.MaxPool3D")
    expect(widget).to_contain_text("No step matches")
    lab.close(page)
