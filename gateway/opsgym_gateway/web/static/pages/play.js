// Plays one live episode by hand.

import { curves } from "../components/charts.js";
import { button } from "../components/controls.js";
import { card, fold, heading, muted } from "../components/layout.js";
import { gradeOf, origin } from "../components/outcome.js";
import { exclusive } from "../components/page-states.js";
import { environmentView, stepCard } from "../components/step.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { signed, taskTitle } from "../lib/format.js";
import * as live from "../lib/live-episode.js";
import { settledReturns } from "../lib/record.js";

export default async function play({ id }) {
  const [record, server] = await Promise.all([live.open(id), live.server()]);
  const detail = await api.environment(record);
  const maxSteps = detail.config.max_steps ?? detail.tasks[record.task].max_steps;
  const [actions, view, summary, notice] = [h(".row"), h(".stack"), h(".stack"), h("")];
  const log = h(".log.pane", { role: "log", tabindex: 0, "aria-label": "Steps, newest first" });
  const latest = h(".latest", { "aria-hidden": "true" });

  const attempt = exclusive(notice);
  const move = (work) =>
    attempt(async (...given) => {
      try {
        await work(...given);
      } catch (error) {
        if (error.status !== 409 || server.playOnly) throw error;
        await live.refresh(record);
        draw();
        throw error;
      }
      // The server reveals the seed only at the end, and this tab lacks it if the episode was started elsewhere.
      if (record.grade && record.seed === null) await live.refresh(record).catch(() => null);
      draw();
      if (record.grade) summary.querySelector("a.primary").focus();
    });
  const act = move((action) => live.play(record, action));
  const end = move(() => live.end(record));
  const baseline = move(async () => {
    const { action, step } = await api.get(`v1/episodes/${id}/baseline`);
    if (step !== record.steps.length + 1) await live.refresh(record);
    await (action ? live.play(record, action, "baseline") : live.end(record));
  });

  function draw() {
    const { steps, grade, env, task, split, seed, options } = record;
    const values = settledReturns(record);
    const hasBaseline = server.local && detail.policies.includes("baseline");
    const baselineButton = hasBaseline && button("Play the baseline's move", baseline, { "data-repeats": true });
    redraw(actions, !grade && [baselineButton, button("End and grade", end)]);
    live.bookmark(record);
    redraw(view, environmentView(record, steps.length, grade ? {} : { act, detail }));
    const nextLinks = [
      h(
        "a.button.primary",
        { href: to("play", { ...options, env, task, split, seed: (seed ?? -1) + 1 }) },
        "Play another",
      ),
      !server.playOnly && h("a.button", { href: to(`episodes/${id}`) }, "Review this episode"),
    ];
    redraw(
      summary,
      grade && card("Grade", gradeOf(record), h(".row", nextLinks)),
      card(
        `Return ${signed(values.at(-1))} after ${steps.length} of ${maxSteps} steps`,
        steps.length
          ? curves("Return", [{ name: "return", values }])
          : muted("Make a move, and its reward shows here."),
      ),
    );
    // Only new steps are added, so that a screen reader announces just those.
    for (const step of steps.slice(log.children.length)) log.prepend(stepCard(env, step));
    log.scrollTop = 0;
    const last = !grade && steps.at(-1);
    fill(latest, last && [h("strong.figure", signed(last.reward)), h("span", last.info.explanation)]);
  }

  draw();
  return [
    heading(taskTitle(record), origin(record), actions),
    h(
      ".split",
      h(
        ".stack",
        card(
          null,
          fold("rules", [h("strong", "Rules"), muted("All that the grade depends on")], () =>
            h("p.text", detail.rules),
          ),
        ),
        view,
        notice,
        latest,
      ),
      h(".stack.aside", summary, log),
    ),
  ];
}
