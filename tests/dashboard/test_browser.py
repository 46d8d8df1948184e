"""Browser tests in Chromium. A console error, a dialog or a request to another origin fails the test."""

import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

import asktell

MARKUP = "<img src=x onerror=alert(1)><a href='/x'>\"$a$</script>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed (no chromium on PATH)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def browser_context(browser):
    """Shared, so that plotly.js is fetched and compiled once."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(60_000)
    return context


@pytest.fixture
def page(browser_context, dashboard_server, monkeypatch):
    monkeypatch.setattr(
        "asktell_server.dashboard.cache.MIN_REFRESH_INTERVAL_SECONDS", {"trials": 0, "model": 0}
    )
    browser_context.clear_cookies()
    browser_context.request.post(f"{dashboard_server.url}/login", form={"token": dashboard_server.work_token})
    page = browser_context.new_page()
    page.errors = errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: request.url.startswith((dashboard_server.url, "file:")) or errors.append(request.url),
    )
    page.open_study_page = lambda path, study, **query: page.goto(
        f"{dashboard_server.url}/{path}?{urlencode({'study': study.name, **query})}"
    )
    yield page
    page.close()
    assert errors == []


def ignore_error_responses(page, status_code):
    """Remove the console errors that Chromium logged for expected responses with the status `status_code`."""
    page.errors[:] = [error for error in page.errors if f"status of {status_code}" not in str(error)]


def test_live_update_preserves_zoom_and_focus(page, empty_study):
    trial_iterator = iter(empty_study)
    for value in (10, 20):
        next(trial_iterator).tell(value)
    running_trial = next(trial_iterator)
    page.open_study_page("study", empty_study)
    expect(page.locator("#workers")).to_have_text("1")
    expect(markers := page.locator(".history .trace").first.locator(".point")).to_have_count(2)
    plot_area = page.locator(".history .nsewdrag").first.bounding_box()
    page.mouse.move(plot_area["x"] + plot_area["width"] * 0.3, plot_area["y"] + plot_area["height"] / 2)
    page.mouse.down()
    page.mouse.move(
        plot_area["x"] + plot_area["width"] * 0.7, plot_area["y"] + plot_area["height"] / 2, steps=3
    )
    page.mouse.up()
    x_range_script = "document.querySelector('.history .figure').layout.xaxis.range"
    page.get_by_role("link", name="Trials").focus()
    zoomed_range = page.evaluate(x_range_script)
    assert zoomed_range[1] - zoomed_range[0] < 1
    running_trial.tell(35.5)
    trial_iterator.close()
    expect(page.locator("#best")).to_have_text("35.5")
    expect(page.locator("#workers")).to_have_text("0")
    expect(page.locator(".history .caption")).to_contain_text("trial 3")
    expect(markers).to_have_count(3)
    assert page.evaluate(x_range_script) == zoomed_range
    expect(page.get_by_role("link", name="Trials")).to_be_focused()


def test_model_panels_render_in_dark_mode_on_narrow_viewport(page, unimodal_study):
    page.set_viewport_size({"width": 360, "height": 2600})
    page.emulate_media(color_scheme="dark")
    page.open_study_page("study", unimodal_study)
    expect(page.locator(".advice")).to_contain_text("90% interval")
    expect(page.locator(".slices .xtitle")).to_have_text("heat")
    page.get_by_label("Up").select_option("solvent")
    expect(page.locator(".contour .ytitle")).to_have_text("solvent")
    expect(page.locator(".contour .ytitle")).to_have_css("fill", "rgb(231, 236, 241)")
    page.set_viewport_size({"width": 500, "height": 2600})
    expect(page.locator(".history .main-svg").first).to_have_attribute("width", "454")
    page.set_viewport_size({"width": 360, "height": 2600})
    for path in ("study", "trials", "bench", ""):
        if path != "study":
            page.open_study_page(path, unimodal_study)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_manual_entry_and_correction_work_by_keyboard(page, empty_study):
    page.open_study_page("bench", empty_study)
    page.get_by_label("How many").fill("2")
    page.keyboard.press("Enter")
    page.get_by_label("yield of trial 1").fill("8.15")
    page.get_by_label("yield of trial 2").fill("high")
    empty_study.pause()
    expect(page.locator("h1")).to_contain_text("paused")  # a live update preserves unsaved input
    page.keyboard.press("Enter")
    invalid_field = page.get_by_label("yield of trial 2")
    expect(invalid_field).to_be_focused()
    expect(invalid_field).to_have_accessible_description("Enter a number, such as 81.5 or 2e-3")
    ignore_error_responses(page, 400)
    invalid_field.fill("60")
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_have_text("Saved.")
    page.get_by_role("link", name="Trials").press("Enter")
    page.get_by_role("link", name="1", exact=True).press("Enter")
    page.get_by_label("yield of trial 1").fill("81.5")
    page.keyboard.press("Enter")
    expect(page.locator("#revisions tbody td:nth-child(2) dd")).to_have_text(["81.5", "8.15"])
    assert [trial.value for trial in empty_study.trials()] == [81.5, 60]


def test_login_redirects_to_requested_page_and_revocation_stops_updates(page, dashboard_server, empty_study):
    token = dashboard_server.token_store.create(empty_study.name, "read")
    page.open_study_page("trials", empty_study)
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    page.open_study_page("trials", empty_study)
    page.get_by_label("Token").fill("invalid")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not one of this server's")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text(empty_study.name)
    assert token not in page.url + page.content() + page.evaluate("document.cookie")
    dashboard_server.token_store.revoke(empty_study.name)
    expect(page.locator("#connection-status")).to_contain_text("revoked")
    ignore_error_responses(page, 401)


def test_markup_is_escaped_on_all_pages_and_in_report(page, dashboard_server, cli, tmp_path):
    tag = "<a href='/x'>"
    space = {MARKUP: asktell.Float(0, 1), f"{tag}k": asktell.Choice([tag, "<b>b</b>"])}
    with asktell.connect(dashboard_server.database, worker=tag) as client:
        study = client.study(f"../?#&{MARKUP}", space=space, minimize=f"{tag}y", maximize=f"{tag}z")
        for trial in (trials := study.ask_batch(6))[:4]:
            trial.report(1, trial.id)
            trial.tell({f"{tag}y": trial.id, f"{tag}z": trial.params[MARKUP]})
        trials[4].fail(MARKUP)
        trials[5].annotate(MARKUP, {MARKUP: MARKUP})
    cli("report", study.name, "--target", dashboard_server.database)

    def assert_markup_is_escaped(text=MARKUP):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img, main script, svg a, a[href='/x']").count() == 0

    page.set_viewport_size({"width": 1280, "height": 3000})
    page.goto(dashboard_server.url)
    assert_markup_is_escaped()
    page.get_by_role("link", name=study.name).click()
    expect(page.locator(".js-plotly-plot")).to_have_count(9)
    expect(page.locator(".history .ytitle")).to_have_text(f"{tag}y")
    page.locator(".history .point").last.hover(force=True)
    expect(page.locator(".history .hovertext")).to_contain_text(MARKUP)
    assert_markup_is_escaped()
    page.locator(".history .point").last.click(force=True)
    expect(page.locator("#trial pre")).to_have_text(MARKUP)
    for path in ("trials", "bench"):
        page.open_study_page(path, study)
        assert_markup_is_escaped()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".history .ytitle")).to_have_text([f"{tag}y", f"{tag}z"])
    assert_markup_is_escaped()


def test_drafts_survive_navigation_and_expired_login(page, dashboard_server, empty_study):
    _, second = empty_study.ask_batch(2)
    page.open_study_page("bench", empty_study)
    (first_yield := page.get_by_label("yield of trial 1")).fill("81.5")
    page.get_by_role("group", name="Trial 2").get_by_label("Failed").check()
    page.get_by_role("link", name="Trials").click()
    page.go_back()
    expect(first_yield).to_have_value("81.5")
    second.annotate("still in the oven")
    page.context.clear_cookies()
    page.get_by_role("button", name="Save results").click()
    page.get_by_label("Token").fill(dashboard_server.work_token)
    page.keyboard.press("Enter")
    expect(first_yield).to_have_value("81.5")
    expect(page.get_by_label("Failed").last).to_be_checked()
    page.get_by_role("button", name="Save results").click()
    expect(page.locator(".conflict")).to_contain_text("still in the oven")  # the draft kept its version
    assert [trial.state for trial in empty_study.trials()] == ["completed", "running"]
    page.get_by_role("button", name="Save results").click()
    expect(page.locator(".notice")).to_have_text(["Saved."])
    assert [(t.state, t.value, t.note) for t in empty_study.trials()] == [
        ("completed", 81.5, ""),
        ("failed", None, "still in the oven"),
    ]
    assert page.evaluate("sessionStorage.length") == 0
    ignore_error_responses(page, 401)
    ignore_error_responses(page, 409)


def test_draft_of_finished_trial_can_be_restored_and_discarded(page, empty_study):
    trial = empty_study.ask()
    page.open_study_page("bench", empty_study)
    (trial_yield := page.get_by_label("yield of trial 1")).fill("81.5")
    trial.tell(60)
    page.reload()
    page.locator(".draft").get_by_role("link", name="Trial 1").click()
    expect(trial_yield).to_have_value("81.5")
    page.get_by_role("button", name="Discard").click()
    expect(trial_yield).to_have_value("60")


def test_live_update_overwrites_cleared_field(page, empty_study):
    trial = empty_study.ask()
    page.open_study_page("bench", empty_study)
    (note := page.get_by_label("Note of trial 1")).fill("x")
    note.clear()
    note.blur()
    trial.annotate("still in the oven")
    expect(note).to_have_value("still in the oven")


def test_double_click_saves_once_and_withdrawal_requires_confirmation(page, empty_study):
    trial = empty_study.add({"heat": 100 / 1.3, "solvent": "DMF"}, 1)
    trial.annotate(note := "first line\nsecond line\n")
    page.open_study_page("trial", empty_study, uid=trial.uid)
    page.get_by_label("heat").fill("70")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator(".notice")).to_have_text(["Saved."])
    trial.refresh()
    assert (trial.params["heat"], trial.note, len(trial.revisions())) == (70, note, 2)
    for button_name, expected_state in [("No, keep it", "completed"), ("Yes, withdraw it", "cancelled")]:
        page.get_by_role("button", name="Withdraw the result").click()
        page.get_by_role("button", name=button_name).click()
        expect(page.locator("#trial h2")).to_contain_text(expected_state)
        assert empty_study.trial(1).state == expected_state
