"""Drives Debian's Firefox through Marionette. Playwright needs commands that only its own build has."""

import itertools
import json
import socket
import subprocess
from contextlib import contextmanager

from tests.alerts.examples import eventually
from tests.support.programs import free_port, require


class Firefox:
    def __init__(self, stream):
        self._stream, self._ids = stream, itertools.count()
        self._receive()  # the greeting
        self._send("WebDriver:NewSession")
        self._send("WebDriver:SetTimeouts", implicit=60_000)

    def goto(self, url):
        self._send("WebDriver:Navigate", url=url)

    def evaluate(self, expression):
        return self._send("WebDriver:ExecuteScript", script=f"return {expression}", args=[])["value"]

    def click(self, xpath):
        self._send("WebDriver:ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self._send("WebDriver:ElementSendKeys", id=self.find(xpath), text=text)

    def find(self, xpath):
        """Waits for the element."""
        (element,) = self._send("WebDriver:FindElement", using="xpath", value=xpath)["value"].values()
        return element

    def _send(self, command, **parameters):
        body = json.dumps([0, next(self._ids), command, parameters]).encode()
        self._stream.write(b"%d:%b" % (len(body), body))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result

    def _receive(self):
        digits = itertools.takewhile(bytes.isdigit, iter(lambda: self._stream.read(1), b""))
        return json.loads(self._stream.read(int(b"".join(digits))))


@contextmanager
def running_firefox(profile):
    port = free_port()
    preferences = {"marionette.port": port, "network.dns.disabled": True}  # so it reaches only loopback
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [require("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]

    def connect():
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=120)
        except ConnectionRefusedError:
            return None

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with eventually(connect, 120) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
