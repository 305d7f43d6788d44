"""The smallest environment, with no tools, an option and a privileged reference."""

from opsgym.environment import Config, Environment, Options, Privileged, Task, Transition
from opsgym_services.records import Record


class Range(Options):
    top: int = 9


class State(Record):
    secret: int
    found: bool = False


class Guess(Record):
    number: int


class View(Record):
    guesses_left: int


class Guessing(Environment):
    name, version, description = "guessing", 1, "Guess a number."
    tasks = {"once": Task("Find it.", "easy", 3)}
    policies = {"reference": Privileged(lambda state, rng: {"number": state.secret})}
    options_type, config_type, state_type, action_type, observation_type = Range, Config, State, Guess, View

    def rules(self):
        return f"Guess a number from 0 to {self.options.top}."

    def generate(self, scenario):
        return State(secret=scenario.rng().randint(0, self.options.top))

    def observe(self, state, progress):
        return View(guesses_left=self.max_steps - progress.step_count)

    def settle(self, state, action, result, step):
        if action and action.number == state.secret:
            return Transition(state.replace(found=True), {"found": 1}, "Yes.", ending="completed")
        return Transition(state, {}, "No.", valid=action is not None)

    def grade(self, state):
        if self.options.top == 13:
            raise ZeroDivisionError("unlucky")
        return {"score": float(state.found), "success": state.found, "breakdown": {}}
