"""Finds and starts Chromium. Run as a module, it fails if there is none."""

import os
import shutil
import sys
from contextlib import contextmanager

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find():
    return next(filter(None, map(shutil.which, (os.environ.get("CHROMIUM", ""), *_NAMES))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # slow to load, and `find` does not need it

    assert find(), "Run `make test-web`, which installs Chromium."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find(), args=["--disable-gpu", "--no-proxy-server"])


if __name__ == "__main__":
    sys.exit(find() is None)
