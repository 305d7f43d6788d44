"""A browser tab, driven as a user would drive it."""

import re

from playwright.sync_api import expect

WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}
AGENT = "<u>agent</u><svg onload=alert(3)>"  # the name of one of the server's models

expect.set_options(timeout=60_000)


class Tab:
    """`problems` gathers console errors and warnings, uncaught exceptions, dialogs, and requests to other sites."""

    def __init__(self, page, url):
        self.page, self.url, self.problems, self._expected = page, url, [], ()
        self.main = page.locator("main")
        page.set_default_timeout(60_000)
        page.on("console", self._on_console)
        page.on("pageerror", lambda error: self.problems.append(error.stack))
        page.on("dialog", lambda dialog: (self.problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda each: "//127.0.0.1:" in each.url or self.problems.append(each.url))

    def _on_console(self, message):
        if message.type in ("error", "warning") and not any(each in message.text for each in self._expected):
            self.problems.append(message.text)

    def reset(self, url):
        """Prepares for another test, and returns the last one's problems."""
        self.url = url
        self.page.unroute_all()
        self.page.set_viewport_size(WIDE)
        self.page.emulate_media(color_scheme="light")
        self.open("nowhere")
        self.page.evaluate("localStorage.removeItem('opsgym.player')")
        problems, self.problems, self._expected = self.problems, [], ()
        return problems

    def will_be_refused(self, *statuses):
        """Chromium itself logs each failed request as an error."""
        self._expected = [each if isinstance(each, str) else f"a status of {each}" for each in statuses]

    def loses_replies(self, pattern, count):
        """Playwright's own `times` lets the last request go on if it stops intercepting before that is aborted."""
        left = iter(range(count))

        def lose(route):
            if next(left, None) is None:
                route.fallback()
            else:
                route.fetch()
                route.abort()

        self.page.route(pattern, lose)

    def open(self, address):
        self.page.goto(f"{self.url}/#/{address}")
        # Within one document, `goto` may return before the app has handled the new address.
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        self.page.wait_for_function("() => document.querySelector('main').ariaBusy === 'false'")

    def button(self, name):
        return self.main.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def follow(self, name):
        self.main.get_by_role("link", name=name, exact=True).first.click()

    def field(self, label, within=None):
        """The control whose label starts with these words."""
        labels = (within or self.main).locator("label").filter(has_text=re.compile(f"^{re.escape(label)}"))
        return labels.locator("input, select, textarea").first

    def choose_file(self, name, content):
        buffer = content.encode() if isinstance(content, str) else content
        self.field("File").set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": buffer})

    def tab_to(self, control):
        control.wait_for()
        for _ in range(30):
            if control.evaluate("(each) => each === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {control}")

    def shows(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)

    def steps(self, count):
        """Checks on every frame, where `expect` would pause for a tenth of a second or more."""
        self.page.wait_for_function("(n) => document.querySelectorAll('.step:not([hidden])').length === n", arg=count)

    def id_in(self, kind):
        """Waits for the address of an episode or evaluation."""
        expect(self.page).to_have_url(pattern := re.compile(rf"#/{kind}/(\w+)"))
        return pattern.search(self.page.url)[1]
