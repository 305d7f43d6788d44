// Plays one live episode by hand.

import { curves, meter } from "../components/charts.js";
import { button } from "../components/controls.js";
import { environmentView } from "../components/environment-view.js";
import { card, fold, heading, muted } from "../components/layout.js";
import { gradeOf, origin, resultBadge } from "../components/outcome.js";
import { exclusive } from "../components/page-states.js";
import { stepCard } from "../components/step.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { draftsOf } from "../lib/drafts.js";
import { score, signed, taskTitle } from "../lib/format.js";
import * as live from "../lib/live-episode.js";
import { settledReturns } from "../lib/record.js";
import { ignoreSecondEnter } from "../lib/repeated-presses.js";

export default async function play({ id }) {
  const [record, server] = await Promise.all([live.open(id), live.server()]);
  const drafts = draftsOf(id);
  const [detail, view] = await Promise.all([api.environment(record), environmentView(record, drafts)]);
  const maxSteps = detail.config.max_steps ?? record.first_observation.max_steps ?? detail.tasks[record.task].max_steps;
  const [actions, result, grading, progress, notice] = [h(".row"), h(""), h(""), h(""), h("")];
  const log = h(".log.pane", { role: "log", tabindex: 0, "aria-label": "Steps, newest first" });
  const latest = h(".latest", { "aria-hidden": "true" });
  const setMoved = ignoreSecondEnter(view.node);

  const attempt = exclusive(notice);
  const move = (work) =>
    attempt(async (...given) => {
      setMoved(true);
      try {
        await work(...given);
      } catch (error) {
        setMoved(false);
        if (error.status !== 409 || server.playOnly) throw error;
        await live.refresh(record);
        draw();
        throw error;
      }
      // The server reveals the seed only at the end, and this tab lacks it if the episode was started elsewhere.
      if (record.grade && record.seed === null) await live.refresh(record).catch(() => null);
      draw();
      if (record.grade) result.querySelector("a.primary").focus();
    });

  let submitted;
  view.node.addEventListener("submit", (event) => (submitted = event), { capture: true });
  const send = move(async (action) => {
    // An event has a phase only while its handlers run, so this is the form that makes the move, if one does.
    const form = submitted?.eventPhase && submitted.target;
    await live.play(record, action);
    if (form && record.steps.at(-1).info.valid) drafts.sent(form);
  });
  /** Resolves to the new step, or to undefined if none was played. */
  async function act(action) {
    const before = record.steps.length;
    await send(action);
    return record.steps[before];
  }
  const end = move(() => live.end(record));
  const baseline = move(async () => {
    const { action, step } = await api.get(`v1/episodes/${id}/baseline`);
    if (step !== record.steps.length + 1) await live.refresh(record);
    await (action ? live.play(record, action, "baseline") : live.end(record));
  });

  function draw() {
    const { steps, grade, env } = record;
    const hasBaseline = server.local && detail.policies.includes("baseline");
    const baselineButton = hasBaseline && button("Play the baseline's move", baseline, { "data-repeats": true });
    redraw(actions, !grade && [baselineButton, button("End and grade", end)]);
    live.bookmark(record);
    if (server.playOnly) live.keepCopy(record);
    view.show(steps.length, grade ? {} : { act, detail });
    if (grade) drafts.discard();
    redraw(result, grade && resultCard(record, server));
    redraw(grading, grade && card("Grade", gradeOf(record)));
    fill(progress, progressCard(record, maxSteps));
    // Only new steps are added, so that a screen reader announces just those.
    for (const step of steps.slice(log.children.length)) log.prepend(stepCard(env, step));
    log.scrollTop = 0;
    const last = !grade && steps.at(-1);
    fill(latest, last && [h("strong.figure", signed(last.reward)), h("span", last.info.explanation)]);
  }

  draw();
  const rules = fold("rules", [h("strong", "Rules"), muted("All that the grade depends on")], () =>
    h("p.text", detail.rules),
  );
  return [
    heading(taskTitle(record), origin(record), actions),
    h(
      ".split",
      h(".stack", result, card(null, rules), view.node, grading, h(".pinned", notice, latest)),
      h(".stack.aside", progress, log),
    ),
  ];
}

function resultCard(record, server) {
  const { id, env, task, split, seed, options, grade } = record;
  // A dataset's options hold its labels, which the form does not take.
  const next = to("play", { ...(task === "dataset" ? {} : options), env, task, split, seed: (seed ?? -1) + 1 });
  return card(
    null,
    h(
      ".row.apart",
      h(".row", muted("Score"), h("strong.large", score(grade.score)), resultBadge(record)),
      h(
        ".row",
        h("a.button.primary", { href: next }, "Play another"),
        !server.playOnly && h("a.button", { href: to(`episodes/${id}`) }, "Review this episode"),
      ),
    ),
  );
}

/** Some environments pay only at the end, and their curve would be flat until then. */
function progressCard(record, maxSteps) {
  const [values, used] = [settledReturns(record), record.steps.length];
  return card(
    `Return ${signed(values.at(-1))} after ${used} of ${maxSteps} steps`,
    values.some(Boolean) ? curves("Return", [{ name: "return", values }]) : meter(used / maxSteps),
  );
}
