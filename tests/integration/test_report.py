import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

import distsel as ds
from distsel.results.labels import shortened
from distsel.results.summary import Summary

pytestmark = pytest.mark.filterwarnings("error:Glyph")

ODD_NAMES = ["<b>x</b>", "</script>", "$a$", "$\\nonsense$", "名前", "{{ 1 }}"]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 9)), columns=[*ODD_NAMES, "noise 1", "noise 2", "noise 3"])
    target = frame[ODD_NAMES] @ np.arange(8, 2, -1) + 5 * rng.normal(size=600) > 0
    return frame.assign(twin=frame["<b>x</b>"], **{"<i>y</i>": target})


@pytest.fixture(scope="module")
def result(frame):
    return dataclasses.replace(ds.select(frame, target="<i>y</i>"), warnings=["Look at '<b>x</b>'."])


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if "CI" in os.environ else pytest.skip)("chromium and chromedriver are not both on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS + ["--no-sandbox"] * (os.name == "posix" and os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's report. Afterwards the console must be empty, and the page the only request."""
    address = (tmp_path / "report.html").as_uri()

    def open_report(result):
        result.save(tmp_path)
        browser.get("about:blank")
        browser.get_log("performance")
        browser.get(address)
        return browser

    yield open_report
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert requests - {"data:,"} == {address}


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def names(page):
    return texts(page, "tbody td:first-child")


def click(page, label):
    page.find_element(By.XPATH, f"//button[.='{label}']").click()


def test_the_table_is_searched_and_sorted(show, result):
    page = show(result)
    assert sorted(names(page)) == sorted(result.table.index)
    by_auc = list(result.table["auc"].dropna().sort_values().index)
    click(page, "AUC")
    assert names(page) == [*reversed(by_auc), "twin"]
    click(page, "AUC")
    assert names(page) == [*by_auc, "twin"]
    search = page.find_element(By.ID, "search")
    search.send_keys("<B>")
    assert names(page) == ["<b>x</b>", "twin"]
    search.send_keys("z")
    assert texts(page, "#count") == ["No column matches"]
    search.send_keys(Keys.BACKSPACE * 4)
    page.find_element(By.CSS_SELECTOR, "option[value=kept]").click()
    assert set(names(page)) == set(result.selected)


def test_warnings_and_the_outcome_come_first_and_names_stay_text(show, result):
    page = show(result)
    warning, headline, _, outcome = texts(page, "main > *")[:4]
    assert warning == "Warning: Look at '<b>x</b>'."
    assert headline.endswith("for <i>y</i>")
    assert f"AUC is {result.evidence['score_chosen']:.3f}" in outcome
    assert "600 rows in outer folds" in outcome
    assert not page.find_elements(By.CSS_SELECTOR, "b, i")
    assert len(page.find_elements(By.TAG_NAME, "svg")) == 4
    for figure in ("scores", "correlation"):
        assert set(ODD_NAMES) <= set(texts(page, f".{figure} text"))


def test_figures_are_styled_and_share_no_ids(show, result):
    page = show(result)
    ids = page.execute_script("return [...document.querySelectorAll('[id]')].map(e => e.id)")
    assert len(ids) == len(set(ids))
    background = page.find_element(By.CSS_SELECTOR, ".scores g > path")
    assert background.value_of_css_property("fill") == "rgb(255, 255, 255)"


def test_reports_written_at_once_agree_and_leave_no_settings_behind(result):
    settings = matplotlib.rcParams.copy()
    with ThreadPoolExecutor(3) as pool:
        pages = set(pool.map(ds.Selection.to_html, [result] * 3))
    assert len(pages) == 1
    assert dict.__eq__(settings, matplotlib.rcParams)


def test_settings_for_saving_figures_do_not_change_the_report(result):
    expected = result.to_html()
    with matplotlib.rc_context({"savefig.bbox": "tight", "savefig.facecolor": "black", "svg.fonttype": "path"}):
        assert result.to_html() == expected


def test_ten_thousand_columns_are_paged_and_fit_a_phone(show, result):
    filler = result.table.loc[["twin"] * 10_000].set_axis([f"column {at}" for at in range(10_000)])
    page = show(dataclasses.replace(result, table=pd.concat([result.table, filler]).rename_axis("feature")))
    click(page, "Next")
    assert (texts(page, "#count"), len(names(page))) == (["51–100 of 10,010"], 50)
    page.find_element(By.ID, "search").send_keys("column 9999")
    assert names(page) == ["column 9999"]
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    width = page.execute_script("return document.documentElement.scrollWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 360


def test_nothing_kept_and_no_target(show, frame):
    result = ds.select(frame, recipe=[ds.DropLowVariance(100)])
    page = show(result)
    assert "No column was kept" in texts(page, ".outcome")[0]
    assert len(names(page)) == len(result.table)
    assert result.plot().get_label() == "Columns removed by each step"
    with pytest.raises(ds.DistselError, match=r"no 'curve' plot.*choose from 'steps'"):
        result.plot("curve")


def test_no_signal_is_said_plainly(result):
    result = dataclasses.replace(result, facts=result.facts | {"evidence": result.evidence | {"signal": False}})
    assert all("No signal" in shown for shown in (result.to_html(), result._repr_html_(), repr(result)))


def test_a_loaded_result_gives_the_same_report(result, tmp_path):
    result.save(tmp_path)
    assert ds.load(tmp_path).to_html() == (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["steps", "scores", "curve", "correlation"])
def test_plots_are_ordinary_figures(frame, kind):
    result = ds.select(frame.drop(columns="名前"), target="$a$", recipe=[ds.DropCorrelated(0.9), ds.Lasso()])
    settings = matplotlib.rcParams.copy()
    figure = result.plot(kind)
    assert isinstance(figure, Figure)
    figure.savefig(io.BytesIO(), format="png")
    assert figure.canvas.manager is None
    assert dict.__eq__(settings, matplotlib.rcParams)


def test_an_unknown_plot_is_refused(result):
    with pytest.raises(ds.DistselError, match="did you mean 'scores'"):
        result.plot("score")


def test_the_heat_map_puts_copies_side_by_side(result):
    labels = [text.get_text() for text in result.plot("correlation").axes[0].texts if text.get_rotation()]
    assert abs(labels.index("twin") - labels.index("<b>x</b>")) == 1


def test_long_names_stay_distinct():
    labels = shortened([f"sensor_reading_channel_{at}_rolling_mean" for at in (1, 2, 21, 210)], 20, len)
    assert len(set(labels)) == 4
    assert max(map(len, labels)) <= 20


def test_the_notebook_view_has_no_script(result):
    view = result._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in view
    assert not any(tag in view for tag in ("<b>", "<i>", "script>"))


@pytest.mark.parametrize("width", [80, 120])
def test_the_summary_fits_a_screen(result, width):
    table = pd.concat([result.table.add_suffix(f" {at}", axis="index") for at in range(50)])
    written = io.StringIO()
    Console(file=written, width=width, force_terminal=False).print(Summary(dataclasses.replace(result, table=table)))
    lines = written.getvalue().splitlines()
    assert lines[0].startswith("Warning:")
    assert "Held-out AUC" in written.getvalue()
    assert len(lines) <= 28
    assert all(len(line) <= width and line == line.rstrip() for line in lines)


def test_drawing_libraries_are_imported_only_to_draw():
    code = "import sys, distsel.results.summary; assert not {'matplotlib', 'jinja2'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
