#!/usr/bin/env python3
"""Makes the dashboard's pictures in docs/images, from a running relay filled with sample data.

It needs `cargo build --workspace`, Chromium, and the packages in tests/browser/requirements.txt.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/browser"))

import sample
from harness import ROOT, Relay, launch_chromium
from playwright.sync_api import sync_playwright

# The file, the tab, the colour scheme, the height, and what shows that the page is drawn.
PICTURES = [
    ("dashboard-needs.png", "needs", "light", 1180, ".track"),
    ("dashboard.png", "friction", "light", 1138, ".drilldown li"),
    ("radar.png", "radar", "light", 588, ".track"),
    ("dashboard-log.png", "log", "dark", 760, ".entry"),
]
MARK_AS_SAMPLE = """() => {
    const mark = Object.assign(document.createElement("span"), {className: "badge", textContent: "Sample data"});
    mark.dataset.tone = "info";
    document.querySelector(".status").after(mark);
}"""

with Relay() as relay, sync_playwright() as playwright:
    sample.fill(relay)
    page = launch_chromium(playwright).new_page(locale="en-GB", timezone_id="UTC", device_scale_factor=1.5)
    page.goto(relay.cli("dashboard"))
    for file, tab, scheme, height, drawn in PICTURES:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": 1280, "height": height})
        page.goto(f"{relay.url}/dashboard/#/vaults/payments/{tab}")
        page.wait_for_selector(drawn)
        page.evaluate(MARK_AS_SAMPLE)
        page.screenshot(path=ROOT / "docs/images" / file)
        print(f"docs/images/{file}")
