"""Headless Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from selenium import webdriver

from tests.support.requirements import unavailable
from tests.support.waiting import eventually

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server"
)


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def open(self, url, width=1280, height=900, scheme="light"):
        """Where only the fragment differs, the page is not loaded again, which is far quicker."""
        self.emulate(width, height, scheme)
        self.driver.get(url)

    def emulate(self, width, height, scheme):
        send = self.driver.execute_cdp_cmd
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        send("Emulation.setDeviceMetricsOverride", size)
        colours = {"name": "prefers-color-scheme", "value": scheme}
        send("Emulation.setEmulatedMedia", {"features": [colours]})

    def texts(self, selector):
        """Of the matching elements that are on display."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((each) => each.checkVisibility()).map((each) => each.innerText)",
            selector,
        )

    def sees(self, selector, text=""):
        """The text of those elements, once it holds `text`."""
        try:
            return eventually(lambda: text in (seen := "\n".join(self.texts(selector))) and seen)
        except AssertionError:
            raise AssertionError(f"no {text!r} in {selector}: {self.texts('body')}") from None

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector))[0]

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def errors(self):
        """What the console got since the last call, breaches of the page's policy included."""
        return [each["message"] for each in self.driver.get_log("browser")]


@contextmanager
def chromium() -> Iterator[Browser]:
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        unavailable("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    # Chromium's own sandbox does not start as root.
    for flag in _FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield Browser(started)
