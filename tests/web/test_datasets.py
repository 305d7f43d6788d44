import io

from openpyxl import Workbook
from playwright.sync_api import expect

from tests.support.api import ok

TICKETS = """message,plan,team
I was charged twice on my billing page,pro,billing
My invoice is wrong,free,billing
Please refund the fee,free,billing
The app crashes when I log in,free,technical
A technical fault hides my files,pro,technical
"""


def use(tab, **columns):
    for column, choice in columns.items():
        tab.main.get_by_label(f"Use of {column}").select_option(label=choice)


def test_a_file_is_uploaded_evaluated_read_and_deleted(tab, api):
    tab.open("datasets")
    tab.choose_file("my tickets.csv", TICKETS)
    tab.shows("My invoice is wrong", "2 different values")
    tab.press("Add the dataset")
    tab.shows("Use exactly one column as Text.")
    use(tab, message="Text", plan="Context", team="Label")
    tab.field("Policy").fill("Crashes are technical.")
    tab.press("Add the dataset")
    expect(tab.main.get_by_role("table", name="Labels of team")).to_contain_text("billing3technical2")
    stored = ok(api.get("/v1/datasets/my-tickets"))
    assert (stored["text"], stored["context"], stored["policy"]) == ("message", ["plan"], "Crashes are technical.")

    other = {"name": "other", "text": "message", "label": "plan"}
    ok(api.post("/v1/datasets", data=other, files={"file": ("other.csv", TICKETS)}))
    api.finished(api.submit("noop", env="triage", dataset="other"))
    tab.follow("Evaluate an agent on it")
    tab.shows("5 episodes in all")
    tab.press("Run and watch")
    tab.id_in("evaluations")
    confusions = tab.main.get_by_role("table", name="Confusions in team")
    expect(confusions.locator("tbody tr")).to_have_text(["technicalbilling1Open"])
    tab.shows("Accuracy 80%", "Majority floor 60% (always billing)")
    confusions.get_by_role("link").click()
    tab.shows("The app crashes when I log in", f"dataset: {stored['version']}")
    expect(tab.main.get_by_role("table", name="Labels and answers")).to_contain_text("teamtechnicalbilling")
    expect(tab.main).not_to_contain_text("[object")
    expect(tab.main.get_by_role("table", name="Other episodes")).to_have_count(0)

    tab.open("datasets")
    tab.follow("my-tickets")
    tab.press("Delete")
    tab.press("Delete this version")
    tab.shows("Add a dataset")
    expect(tab.main).not_to_contain_text("my-tickets")
    assert api.get("/v1/datasets/my-tickets").status_code == 404


def test_a_row_is_taken_over_by_hand_though_its_labels_would_not_fit_in_a_url(tab, api):
    rows = "".join(f"Ticket {number},{number} {'long label ' * 17}end\n" for number in range(400))
    fields = {"name": "wordy", "text": "message", "label": "team"}
    ok(api.post("/v1/datasets", data=fields, files={"file": ("wordy.csv", f"message,team\n{rows}")}))
    started = ok(api.post("/v1/episodes", json={"env": "triage", "dataset": "wordy"}))
    tab.open(f"play/{started['id']}")
    tab.shows(started["observation"]["text"])
    tab.press("Play the baseline's move")
    tab.shows("Play another")


def test_a_refused_file_says_why_and_keeps_the_choices(tab):
    tab.will_be_refused(422)
    tab.open("datasets")
    tab.choose_file("empty.csv", "")
    expect(tab.main.get_by_role("alert")).to_be_visible()
    tab.choose_file("gap.csv", f"{TICKETS}Hello,pro,\n")
    use(tab, message="Text", team="Label")
    tab.press("Add the dataset")
    expect(tab.main.get_by_role("alert")).to_contain_text("7")
    expect(tab.main.get_by_label("Use of team")).to_have_value("label")


def test_a_workbooks_sheet_is_chosen_before_its_columns(tab):
    book, file = Workbook(), io.BytesIO()
    for name, label in (("Old", "desk"), ("New", "team")):
        sheet = book.create_sheet(name)
        for row in (["message", label], ["Refund me", "billing"], ["It crashes", "technical"]):
            sheet.append(row)
    book.remove(book.active)
    book.save(file)
    tab.open("datasets")
    tab.choose_file("book.xlsx", file.getvalue())
    tab.field("Sheet").select_option("New")
    use(tab, team="Label", message="Text")
    tab.press("Add the dataset")
    tab.shows("Labels of team")
