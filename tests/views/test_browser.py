"""The widgets, driven in real JupyterLab."""

import os
import re

import arm
from helpers import CASES
from jupyter_lab import screenshot, set_theme
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

MODEL = """
import keras, tosa_explore as tx
start = keras.Input((9, 8, 8, 64), name="scan")
x = keras.layers.Conv3D(4, 3, padding="same", activation="relu", name="conv")(start)
x = keras.layers.MaxPool3D(2, name="pool")(x)
result = tx.legalize(keras.Model(start, x))
"""


def test_the_printed_address_opens_the_first_notebook(lab):
    page = lab.browser.new_page()
    page.goto(lab.printed_address())
    expect(page.locator(".jp-Notebook h1").first).to_contain_text("VoxelMorph")
    page.wait_for_function("window.jupyterapp.shell.currentWidget.sessionContext.session")
    assert not page.get_by_text("Could not find path").count()
    lab.close(page)


def test_the_stepper(lab):
    page = lab.open(MODEL, "result.explore()", height=1400)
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
    expect(widget.locator("svg")).to_contain_text("kernel 2×2×2")
    both_themes(page, widget, "stepper-split")
    widget.locator("h3").click()
    page.keyboard.press("End")
    expect(title).to_contain_text("to_spirv")
    expect(widget).to_contain_text("spirv.Tosa.MaxPool2D, and SPIR-V TOSA accepts it")
    both_themes(page, widget, "stepper-spirv")
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(title).to_contain_text("trim_remainder")
    expect(widget.locator("li.tx-bad")).to_contain_text("(9 + 0 + 0 - 2) / 2 leaves 1")
    expect(widget.locator("li.tx-good")).to_contain_text("(8 + 0 + 0 - 2) / 2 = 3")
    expect(widget.locator(".tx-added").first).to_contain_text("tosa.slice")
    both_themes(page, widget, "stepper-trim")
    widget.get_by_role("button", name="Previous").click()
    expect(widget).to_contain_text("Step 5 of 9")

    widget.get_by_label("Layer").select_option("conv")
    expect(widget).to_contain_text("Step 1 of 2")
    widget.get_by_label("Show housekeeping").check()
    expect(widget).to_contain_text("Step 3 of 7")
    widget.get_by_label("Rule").select_option("fuse_bias")
    expect(title).to_contain_text("fuse_bias")
    widget.get_by_label("Op", exact=True).select_option("tf.MaxPool3D")
    expect(widget).to_contain_text("No step matches")
    lab.close(page)


def both_themes(page, element, name):
    for dark in (True, False) if os.environ.get("TOSA_EXPLORE_SCREENSHOTS") else ():
        set_theme(page, dark)
        screenshot(element, f"{name}-{'dark' if dark else 'light'}")


def test_the_window_explorer(lab):
    page = lab.open(
        "import tosa_explore as tx", "tx.pool('max', size=(8, 9), kernel=3, stride=2, padding=1).explore()", height=1400
    )
    widget = page.locator(".tx-root")
    cell = lambda at: widget.locator(f'[data-at="{at}"]').first  # noqa: E731
    cell("o1,2,0").hover()
    expect(widget).to_contain_text("out[1, 2] = max(")
    cell("i1,1,0").hover()
    expect(widget).to_contain_text("is read by out[0, 0], out[0, 1], out[1, 0], out[1, 1].")
    cell("o0,3,0").click()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowRight")
    expect(widget.locator(".tx-call")).to_have_text(
        'tx.pool("max", size=(8, 9), kernel=3, stride=2, padding=1).at(1, 4)'
    )
    expect(cell("i2,8,0")).to_have_class(re.compile("read|winner"))
    both_themes(page, widget, "windows")
    widget.locator(".widget-play button").first.click()
    expect(widget.locator(".tx-call")).to_contain_text(".at(2, 1)")
    widget.locator(".widget-play button").first.click()

    def enter(name, value):
        widget.locator(f".tx-{name} input").fill(str(value))
        page.keyboard.press("Enter")

    enter("width-kernel", 20)
    expect(widget).to_contain_text("The window spans 20 cells of width")
    enter("width-kernel", 2)
    widget.get_by_role("button", name="Divisibility").click()
    widget.get_by_label("Repair").check()
    expect(widget.locator("svg")).to_have_accessible_name(re.compile("trailing pad goes from 1 to 0"))
    both_themes(page, widget, "divisibility")
    cell("m12,3").click()
    expect(widget.locator(".tx-width-size input")).to_have_value("12")

    widget.locator("select").first.select_option("Average pool")
    widget.get_by_role("button", name="Conventions").click()
    cell("c1").click()
    expect(widget.get_by_label("Padding", exact=True)).to_have_value("SAME")
    both_themes(page, widget, "conventions")
    widget.get_by_role("button", name="Gradient").click()
    expect(widget).to_contain_text("Input gradient")
    both_themes(page, widget, "gradient")
    widget.locator("select").nth(1).select_option("3-D")
    widget.get_by_role("button", name="Planes").click()
    expect(widget).to_contain_text("Across the planes")
    both_themes(page, widget, "planes")
    for name in ("window.svg", "window-2.svg"):
        widget.get_by_role("button", name="Save").click()
        expect(widget).to_contain_text(f"Saved {name}")
        assert "Across the planes" in (lab.folder / name).read_text()
    lab.close(page)


def test_the_comparison_opens_the_worst_elements_window(lab):
    page = lab.open(MODEL + "tx.compare(result).explore()", height=1500)
    widget = page.locator(".tx-root")
    expect(widget).to_contain_text("agrees with TensorFlow in 2 layers")
    widget.locator('[data-at="w"]').click()
    expect(widget).to_contain_text("Convolution: kernel 3×3×3")
    both_themes(page, widget, "comparison")
    widget.locator(".tx-canvas").last.press("ArrowRight")  # changing the theme can take the focus away
    expect(widget).to_contain_text("Every element equals that of TensorFlow.")
    lab.close(page)


def test_the_debugger(lab):
    page = lab.open("import tosa_explore as tx; tx.debug()", height=1500)
    widget = page.locator(".tx-root")
    widget.locator("textarea").fill("what? %")
    widget.get_by_role("button", name="Diagnose").click()
    expect(widget.get_by_role("alert")).to_contain_text("line 1, column 1")
    widget.locator("textarea").fill((CASES / "half_converted.mlir").read_text())
    widget.get_by_role("button", name="Diagnose").click()
    expect(widget.locator(".tx-findings li .tx-bad")).to_have_count(3)
    widget.locator(".tx-findings li").nth(1).click()
    page.keyboard.press("ArrowDown")
    expect(widget.locator(".tx-chosen")).to_contain_text("tf.MaxPool3D")
    expect(widget.locator(".tx-added", has_text="tosa.max_pool2d")).to_have_count(2)
    both_themes(page, widget, "debugger")
    with page.expect_download() as download:
        widget.get_by_role("button", name="Download the repair").click()
    arm.validate(download.value.path().read_text())

    with page.expect_file_chooser() as chooser:
        widget.get_by_role("button", name="Upload").click()
    chooser.value.set_files(CASES / "surplus_pad.mlir")
    expect(widget.locator("h3")).to_contain_text("surplus_pad.mlir is not legal")
    widget.get_by_role("button", name="Shrink this finding").click()
    expect(widget).to_contain_text("The smallest case")
    both_themes(page, widget, "debugger-shrunk")
    lab.close(page)
