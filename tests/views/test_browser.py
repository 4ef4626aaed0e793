"""The window explorer, driven in real JupyterLab."""

import re

from jupyter_lab import both_themes, screenshot, set_theme
from playwright.sync_api import expect
from workbench_page import FLAWS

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


def test_large_pictures_fit_a_laptop_and_follow_the_pointer(lab):
    page = lab.open(
        "import tosa_explore as tx\ntx.pool('max', tx.sample('photo'), 4, channels=3).image().explore()",
        "tx.pool('max', size=(9, 8, 8), kernel=3, stride=2, padding=(0, 1, 1)).solid().at(1, 1, 2).explore()",
        "tx.conv(size=(224, 224), kernel=7, stride=2, padding=3, channels=3).at(50, 60).explore()",
        height=720,
    )
    page.evaluate("jupyterapp.shell.expandLeft()")
    photo, volume, stem = (page.locator(".tx-root").nth(index) for index in range(3))

    def looks_right(widget, name):
        picture = widget.locator(".tx-scene")
        picture.evaluate("picture => picture.scrollIntoView({block: 'center'})")
        screenshot(page, name)
        box, notebook = picture.bounding_box(), page.locator(".jp-WindowedPanel-outer").bounding_box()
        assert box["height"] <= notebook["height"] and widget.locator(".tx-canvas").last.evaluate(FLAWS) == []

    def drag(target, start, by):
        target.evaluate("target => target.scrollIntoView({block: 'center'})")
        box = target.bounding_box()
        x, y = box["x"] + start[0] * box["width"], box["y"] + start[1] * box["height"]
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + by[0], y + by[1], steps=3)
        page.mouse.up()

    expect(stem).to_contain_text("out[50, 60]")
    for dark in (False, True):
        set_theme(page, dark)
        for name, widget in (("photo", photo), ("solid", volume), ("stem", stem)):
            looks_right(widget, f"{name}-{'dark' if dark else 'light'}")
    drag(photo.locator("[data-at=v]").first, (0.01, 0.01), (120, 60))
    expect(photo.locator(".tx-call")).to_contain_text('tx.sample("photo")')
    expect(photo.locator(".tx-call")).to_contain_text(".image().at(14, 28)")
    drag(volume.locator("[data-at=s]").first, (0.5, 0.5), (-60, 20))
    expect(volume.locator(".tx-call")).to_contain_text(".solid(turn=60, tilt=30).at(1, 1, 2)")
    volume.get_by_role("button", name="Motion").click()
    volume.locator(".widget-play button").first.click()
    expect(volume.locator("text[font-weight=bold]", has_text="A second max_pool2d")).to_be_visible()
    volume.locator(".widget-play button").first.click()
    looks_right(volume, "motion")
    for view in ("Divisibility", "Conventions", "Gradient"):
        photo.get_by_role("button", name=view).click()
        expect(photo.locator(".tx-call")).to_contain_text(view.lower())
        looks_right(photo, view.lower())
    lab.close(page)
