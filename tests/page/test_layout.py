"""Nothing is cut off on a phone, a laptop or paper, and text can be read in both themes."""

from playwright.sync_api import expect

from tests.api.network import DESK
from tests.page.steps import V6_CLIENT, V6_SERVER, raise_alerts, scan

# Text that reaches past the window, or past a box around it that hides, scrolls or covers what overflows.
CUT_OFF = """() => {
    const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
    for (const box of document.querySelectorAll("body :not(svg, svg *, select, input)")) {
        const clips = getComputedStyle(box).overflowX !== "visible" || box.matches("header > *");
        if (clips && box.scrollWidth > box.clientWidth + 1) faults.push(box.textContent.slice(0, 80));
    }
    return faults;
}"""
HIDDEN_BY_SCROLLING = """() => [...document.querySelectorAll("main :not(svg, svg *, select)")]
    .filter((box) => getComputedStyle(box).display !== "inline" && box.scrollHeight > box.clientHeight + 4)
    .map((box) => box.textContent.slice(0, 80))"""
# Text with less than WCAG's contrast of 4.5 against what lies behind it.
FAINT = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (layers) => {
        for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
            .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (box) =>
        box ? [...behind(box.parentElement), getComputedStyle(box).backgroundColor] : [];
    return [...document.querySelectorAll("body :not(svg, svg *)")]
        .filter((box) => box.checkVisibility() && [...box.childNodes].some((node) => node.data?.trim()))
        .filter((box) => {
            const [paper, ink] = [behind(box), [getComputedStyle(box).color]].map(luminance);
            return Math.max(paper / ink, ink / paper) < 4.5;
        })
        .map((box) => box.outerHTML.slice(0, 80));
}"""
VIEWS = {
    "view=overview": "#clusters td",
    "view=outliers": "#outliers td",
    "view=hosts": "#hosts td",
    f"host={DESK}": "#conversations-top td",
    "view=roles": "#role-links td",
    "view=status": "#partitions td",
}


def cut_off_at_each_width(page):
    faults = {}
    for width in (320, 768, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        faults |= dict.fromkeys(page.evaluate(CUT_OFF), width)
    return faults


def test_no_view_is_cut_off(page, network):
    for fragment, content in VIEWS.items():
        page.goto(f"{network['live']}#{fragment}")
        expect(page.locator(content).first).to_be_visible()
        assert cut_off_at_each_width(page) == {}, fragment


def test_an_alert_between_the_longest_addresses_is_not_cut_off(page, state, api):
    [alert] = raise_alerts(state, api, scan(V6_CLIENT, V6_SERVER))
    page.goto(f"{api.base_url}#alert={alert['id']}")
    expect(page.locator("#flows td", has_text=f"[{V6_SERVER}]:22")).to_be_visible()
    assert cut_off_at_each_width(page) == {}
    page.get_by_role("button", name="Silence").click()
    assert cut_off_at_each_width(page) == {}


def test_printing_keeps_every_alert(page, state, api):
    raise_alerts(state, api, *(scan(f"10.7.0.{host}") for host in range(40)))
    for view in ("overview", "alerts"):
        page.goto(f"{api.base_url}#view={view}")
        expect(page.locator(".alert")).to_have_count(40)
        page.emulate_media(media="screen")
        assert page.evaluate(HIDDEN_BY_SCROLLING) != []
        page.emulate_media(media="print")
        assert page.evaluate(HIDDEN_BY_SCROLLING) == []
        expect(page.locator(".alert").last).to_be_visible()


def test_all_text_has_enough_contrast_in_both_themes(page, state, api):
    severities = ("critical", "warning", "info")
    alerts = raise_alerts(
        state, api, *(scan(f"10.7.0.{n}", severity=one) for n, one in enumerate(severities))
    )
    api.post(f"/v1/alerts/{alerts[0]['id']}/accept")
    page.goto(f"{api.base_url}#alert={alerts[1]['id']}")
    expect(page.locator("#alerts .chip")).to_have_count(6)
    expect(page.locator("#flows td").first).to_be_visible()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(FAINT) == [], scheme
    page.evaluate("document.body.style.setProperty('--info', '#445')")
    assert "info" in page.evaluate(FAINT)[0]
