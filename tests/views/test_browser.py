"""The window explorer, driven in real JupyterLab."""

import re

from jupyter_lab import both_themes
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def test_the_printed_address_opens_the_first_notebook(lab):
    page = lab.browser.new_page()
    page.goto(lab.printed_address())
    expect(page.locator(".jp-Notebook h1").first).to_contain_text("VoxelMorph")
    page.wait_for_function("window.jupyterapp.shell.currentWidget.sessionContext.session")
    assert not page.get_by_text("Could not find path").count()
    lab.close(page)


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
