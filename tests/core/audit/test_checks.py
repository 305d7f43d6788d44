import pytest

from opsgym import InvalidInput, NotFound
from opsgym.audit import Report, check_env
from opsgym.episode import Episode
from tests.core.audit import quizzes
from tests.core.audit.quizzes import Quiz

pytestmark = pytest.mark.slow

BROKEN = [
    ("AnswerInObservation", "leaks", "observation.note goes from"),
    ("AnswerInFeedback", "leaks", "info.explanation goes from"),
    ("AnswerInKeptHint", "leaks", "observation.note goes from"),
    ("AnswerInDescription", "leaks", "describe goes from"),
    ("SeedInView", "leaks", "shown the seed"),
    ("PaysForStalling", "farming", "gets a return of 4."),
    ("PaysAgainAfterUndo", "farming", "A random search gets a return of 5"),
    ("PaysForQuitting", "farming", "gets a return of 3, and the reference 2"),
    ("ChargesForTrying", "returns", "The higher score has the lower return"),
    ("SettlesOnlyWhenFinished", "returns", "The higher score has the lower return"),
    ("PaysForPoliteness", "prose", "A polite note in the random policy's actions gets a return of"),
    ("ReadsTheAnswerFromTheRemark", "prose", "A copy of the hidden state in the random policy's actions"),
    ("GivesNoCauseForQuitting", "causes", "scores 0.25, and its grade gives no cause"),
    ("BlamesALaterStep", "causes", "a step that was not played"),
    ("CausesFallShort", "contract", "its causes must"),
    ("PayingNoop", "noop", "scores 0.300"),
    ("WeakReference", "reference", "does not succeed on"),
    ("LowScoringReference", "reference", "mean score is 0.8000"),
    ("Lopsided", "shortcuts", "where chance is"),
    ("AcceptsStuffing", "shortcuts", "a mean score of 1.000"),
    ("BeatenByItsOwnShortcut", "shortcuts", "reading the last digit"),
    ("Clock", "determinism", "In a replay, observation.note"),
    ("Calendar", "determinism", "reads a clock, with date.today()"),
    ("GlobalRandom", "determinism", "In a replay, observation.number"),
    ("SeededGlobalRandom", "determinism", "uses the global random generator"),
    ("SetOrder", "determinism", "PYTHONHASHSEED"),
    ("LostInSaving", "determinism", "With a save and load"),
    ("ChangesInPlace", "determinism", "state.tries"),
    ("FewScenarios", "variety", "Only 20 of 40"),
    ("SharedSplits", "variety", "is also seed 0 of the validation split"),
    ("RaisesOnUnparsedTurn", "contract", "AttributeError was raised at"),
    ("RaisesOnEmptyText", "contract", "IndexError was raised at"),
    ("RaisesInGenerate", "contract", "reset to seed 3 and play nothing"),
    ("ScoreOverOne", "contract", "outside [0, 1]"),
    ("InfiniteReward", "contract", "finite"),
    ("ObservationOffSchema", "contract", "note"),
]
# These faults also give some lower score the higher return.
INVERTING = {"PaysAgainAfterUndo", "PaysForQuitting", "PayingNoop"}


def checks(env, seeds=40):
    return check_env(env, seeds=seeds).tasks["parity"].checks


def in_process(env):
    """A subclass that no other process can import, which spares the determinism check its two interpreters."""
    return type("Local", (env,), {})


def having(status, verdicts):
    return [name for name, verdict in verdicts.items() if verdict.status == status]


def test_a_sound_environment_passes_every_check():
    report = check_env(Quiz, seeds=40)
    task = report.tasks["parity"]
    assert report.passed and having("passed", task.checks) == list(task.checks)
    assert (task.policies["reference"].score, task.policies["noop"].score) == (1, 0)
    assert Report.model_validate_json(report.model_dump_json()) == report


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(("name", "check", "words"), BROKEN, ids=[each[0] for each in BROKEN])
def test_a_fault_fails_its_own_check_and_no_other(name, check, words):
    env = getattr(quizzes, name)
    verdicts = checks(env if check == "determinism" else in_process(env))
    assert having("failed", verdicts) == [check, *["returns"] * (name in INVERTING)]
    assert words in verdicts[check].detail


def test_a_failed_check_can_be_reproduced_from_its_verdict():
    replay = checks(in_process(quizzes.PaysAgainAfterUndo))["farming"].replay
    episode = Episode.start(quizzes.PaysAgainAfterUndo(), replay.split, replay.seed)
    for action in replay.actions:
        episode, _ = episode.step(action)
    assert episode.progress.total_reward == 5


def test_what_is_not_declared_is_not_checked_and_is_no_failure():
    verdicts = checks(quizzes.Undeclared)
    assert having("not_checked", verdicts) == [
        name for name in verdicts if name not in ("contract", "noop", "causes", "variety")
    ]
    assert having("failed", verdicts) == []


def test_an_environment_that_gives_no_causes_and_declares_no_prose_passes():
    verdicts = checks(quizzes.BeforeCausesAndProse)
    assert (having("not_checked", verdicts), having("failed", verdicts)) == (["prose", "causes"], [])


def test_a_final_return_can_put_returns_in_the_order_of_scores():
    verdicts = checks(quizzes.SettlesItsCharges)
    assert having("passed", verdicts) == list(verdicts)


def test_a_class_that_no_other_process_can_import_is_checked_as_far_as_it_can_be():
    class Local(Quiz):
        reference_is_best = False

    assert having("not_checked", checks(Local)) == ["determinism", "farming"]


def test_one_task_may_be_named_without_a_list():
    assert list(check_env(in_process(Quiz), tasks="parity", seeds=2).tasks) == ["parity"]


def test_a_callers_mistake_raises_and_is_no_verdict():
    with pytest.raises(NotFound, match="Unknown environment"):
        check_env("nothing")
    for mistake in ({"tasks": ["nothing"]}, {"seeds": 0}, {"config": {"nothing": 1}}):
        with pytest.raises(InvalidInput):
            check_env(Quiz, **mistake)
