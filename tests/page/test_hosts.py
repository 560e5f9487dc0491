"""Hosts and roles, which work alike on the live page and in a report."""

import re
from ipaddress import ip_address, ip_network
from itertools import product

import pytest
from playwright.sync_api import expect

from tests.api.network import DESK, MAIL
from tests.page.steps import MARKUP, follow, press

CAMERAS = [f"10.0.2.{number}" for number in range(1, 9)]

either = pytest.mark.parametrize("source", ["live", "report"])


def search(page, text):
    page.get_by_label("Search hosts").fill(text)
    page.keyboard.press("Enter")


@either
def test_hosts_are_found_by_address_network_or_name(page, network, source):
    page.goto(f"{network[source]}#view=hosts")
    for text, expected in (
        ("10.0.2.0/28", CAMERAS),
        ("mail s", [MAIL]),
        ("10.0.2.", CAMERAS),
        ("fd00::/8", []),
    ):
        search(page, text)
        expect(page.locator("#hosts .bar")).to_contain_text(f"{text}{len(expected)} host")
        assert sorted(page.locator("#hosts .address").all_inner_texts()) == expected
    search(page, MAIL)
    expect(page.locator("#host")).to_contain_text(re.compile("Mail Server.*Zoneservers"))
    expect(page.locator("#services-offered")).to_contain_text("IMAPS tcp/993")


@either
def test_an_alert_leads_to_its_host_and_on_to_its_peers_and_role(page, network, source):
    page.goto(f"{network[source]}#view=alerts&rule=scan")
    follow(page.locator("#alerts"), "10.0.1.5")
    expect(page.locator("#gauge circle").first).to_be_visible()
    follow(page.locator("#alert h2"), "10.0.1.5")
    expect(page.locator("#host-alerts .alert").first).to_contain_text("10.0.1.5")
    expect(page.locator("#activity .incident").first).to_be_visible()

    page.locator("#host").get_by_role("link", name=DESK, exact=True).click()
    page.reload()
    expect(page.locator("#host h2")).to_have_text(f"{DESK} {MARKUP}")
    expect(page.locator("#services-used tbody tr")).to_have_count(2)
    expect(page.locator("#conversations-top")).to_contain_text(re.compile("Mail Server.*every 2 min"))
    assert page.locator("#activity .bars rect").count() >= 3

    follow(page.locator("#conversations-newest"), "198.18.0.1")
    expect(page.locator("#host")).to_contain_text("This address has no profile")
    page.go_back()
    page.locator("#host dt:text-is('Role') + dd a").click()
    expect(page.locator("#hosts tbody tr")).to_have_count(12)


@either
def test_roles_show_their_services_members_and_whom_they_talk_to(page, network, source):
    page.goto(f"{network[source]}#view=roles")
    cameras = page.locator("#roles section", has_text="tcp/554")
    expect(cameras.locator(".address")).to_have_count(len(CAMERAS))
    desks = page.locator("#roles section", has_text="tcp/993").locator("h2").inner_text()
    expect(page.locator("#role-links")).to_contain_text(f"{desks}OutsideHTTPS")


def test_a_role_can_be_named_and_a_host_silenced(page, network):
    page.goto(f"{network['live']}#view=roles")
    cameras, dialog = page.locator("#roles section", has_text="tcp/554"), page.locator("dialog")
    press(cameras, "Name")
    dialog.get_by_label("Name").fill(MARKUP)
    press(dialog, "Save")
    expect(cameras.locator("h2")).to_have_text(MARKUP)
    follow(cameras, CAMERAS[0])
    expect(page.locator("#host")).to_contain_text(f"Role{MARKUP}")
    press(page, "Silence this host")
    press(dialog, "Silence")
    expect(page.locator("#silences")).to_contain_text(f"host {CAMERAS[0]}")


def test_a_report_tells_which_networks_hold_an_address_as_python_does(page, network):
    networks = [
        "10.0.0.0/8",
        "10.1.2.3",
        "0.0.0.0/0",
        "10.1.2.128/25",
        "2001:db8::/32",
        "::1",
        "2001:DB8:0:1::/64",
    ]
    addresses = [
        "10.1.2.3",
        "10.1.2.200",
        "11.0.0.0",
        "2001:db8::",
        "2001:db8:0:1:2:3:4:5",
        "2001:db9::1",
        "::1",
    ]
    pairs = list(product(networks, addresses))
    page.goto(network["live"])
    found = page.evaluate(
        "pairs => import('./assets/networks.js').then(({ holds }) => pairs.map((pair) => holds(...pair)))",
        pairs,
    )
    assert found == [ip_address(address) in ip_network(cidr) for cidr, address in pairs]
