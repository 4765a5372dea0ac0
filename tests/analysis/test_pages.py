"""Both pages in Chromium, which is kept off the network."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import helm_rllib
from tests.analysis.made_up_runs import make_group, make_run
from tests.helpers import WALK, tiny

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "</script><img src=x onerror=alert(1)><!--"
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs chromium")


@pytest.fixture
def visit():
    """Open a file. The test fails if the page errs, raises a dialog, or asks for anything but itself."""
    faults = []
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=offline).new_page()
        for event in ("pageerror", "dialog"):
            page.on(event, faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

        def run(path):
            page.goto(path.as_uri())
            return page

        yield run
    assert not faults


def assert_whole(page):
    """Every picture has loaded, and a phone need not scroll sideways."""
    page.wait_for_load_state()
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode())).then(all => all.length)")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_report(tmp_path, cli, visit):
    make_group(tmp_path / "a", [0.9, 0.95, 1.0, 0.85])
    make_group(tmp_path / "b", [0.4, 0.5, 0.6, 0.5], memory__language_model=f"random:{MARKUP}")
    make_run(tmp_path / "<b>", 0.1, seed=9, status="failed")
    assert cli("report", tmp_path, "--out", tmp_path / "out").code == 0
    page = visit(tmp_path / "out/report.html")
    expect(page.locator(".scores tbody tr").first).to_contain_text("4 (1 left out)0.925")
    expect(page.locator(".scores tbody tr").last).to_contain_text(MARKUP)
    expect(page.locator(".comparisons td").last).to_have_text("better")
    expect(page.locator(".left-out td").first).to_have_text(str(tmp_path / "<b>"))
    expect(page.locator(".differences")).to_be_hidden()
    page.get_by_text("Every setting that differs").click()
    expect(page.locator(".differences")).to_be_visible()
    assert page.locator("img").count() == 3
    assert_whole(page)


def test_the_inspector(trained, tmp_path, cli, visit):
    assert cli("inspect", trained, "--out", tmp_path / "new/a.html", "--wipe-at", 1).code == 0
    page = visit(tmp_path / "new/a.html")
    data = json.loads(page.locator("#data").text_content())
    expect(page.locator("h1")).to_contain_text(str(trained))
    expect(page.locator("#played-on")).to_contain_text("Wiped at step 1")
    expect(page.locator(".bar.wiped")).to_have_count(0)
    cue = page.locator("#frame").get_attribute("src")

    page.locator("#step").press("ArrowRight")
    page.locator("#step").press("ArrowRight")
    expect(page.locator("#step-text")).to_have_text("step 2 of 3")
    assert page.locator("#frame").get_attribute("src") != cue
    kept, wiped = (each[-1][data["actions"][2]] for each in (data["probabilities"], data["wipes"]["1"]))
    shown = [float(text.rstrip("%")) / 100 for text in page.locator("#policy .taken td").all_inner_texts()[2:]]
    assert shown == pytest.approx([kept, wiped], abs=6e-4)
    assert float(page.locator("#change-now").inner_text()) == pytest.approx(abs(kept - wiped), abs=1e-3)
    assert float(page.locator("#value-now").inner_text()) == pytest.approx(data["values"][2][0], rel=0.01)
    page.locator("#wipe").select_option("")
    expect(page.locator(".bar.wiped")).to_have_count(0)
    page.get_by_text("Wipe here").click()
    expect(page.locator("#wipe")).to_have_value("2")
    expect(page.locator(".bar.wiped")).to_have_count(2)
    expect(page.locator("#tokens span")).to_have_count(6)

    shares = page.locator("#shares").inner_text()
    page.locator("#layer").select_option("2")
    expect(page.locator("#shares")).not_to_have_text(shares)
    page.locator("#attended button", has_text="step 0").click()
    expect(page.locator("#frame")).to_have_attribute("src", cue)
    page.locator("#play").click()
    expect(page.locator("#result")).to_contain_text("The end: success")
    expect(page.locator("#play")).to_have_text("Play")
    assert_whole(page)


def test_the_inspector_without_memory_shows_captions_as_text(models, local_ray, tmp_path, cli, visit):
    changes = {"env__kwargs": {"lengths": [9], "says": MARKUP}, "exploration__stride": 2}
    run = helm_rllib.train(tiny(models, "none", "lang_ngu", WALK, "impala", **changes), tmp_path / "run")
    assert "no memory to wipe" in cli("inspect", run, "--out", tmp_path / "a.html", "--wipe-at", 1).err
    assert cli("inspect", run, "--out", tmp_path / "a.html").code == 0
    page = visit(tmp_path / "a.html")
    page.locator("#step").fill("3")
    expect(page.locator("#caption")).to_contain_text(MARKUP)
    expect(page.locator("#scored")).to_contain_text("between strides")
    page.locator("#step").fill("4")
    expect(page.locator("#nearest button")).to_have_count(2)
    expect(page.locator("#bonus-now")).not_to_be_empty()
    expect(page.locator("#bonus-value-now")).not_to_be_empty()
    assert len(page.locator("#map polyline").nth(2).get_attribute("points").split()) == 5
    assert_whole(page)
