// Plays one live episode by hand.

import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { signed, taskTitle } from "../lib/format.js";
import * as live from "../lib/live.js";
import { settledReturns } from "../lib/record.js";
import { curves } from "../parts/charts.js";
import { button } from "../parts/controls.js";
import { card, fold, heading, muted } from "../parts/layout.js";
import { gradeOf, origin } from "../parts/outcome.js";
import { guard } from "../parts/states.js";
import { scene, stepCard } from "../parts/step.js";

export default async function play({ id }) {
  const [record, server] = await Promise.all([live.open(id), live.server()]);
  const detail = await api.environment(record);
  const budget = detail.config.max_steps ?? detail.tasks[record.task].max_steps;
  const [actions, stage, summary, notice] = [h(".row"), h(".stack"), h(".stack"), h("")];
  const log = h(".log.pane", { role: "log", tabindex: 0, "aria-label": "Steps, newest first" });
  const latest = h(".latest", { "aria-hidden": "true" });

  const attempt = guard(notice);
  const move = (work) =>
    attempt(async (...given) => {
      try {
        await work(...given);
      } catch (error) {
        if (error.status !== 409 || server.playOnly) throw error;
        await live.catchUp(record);
        draw();
        throw error;
      }
      // The seed of an episode that was not started in this tab is told only now.
      if (record.grade && record.seed === null) await live.catchUp(record).catch(() => null);
      draw();
      if (record.grade) summary.querySelector("a.primary").focus();
    });
  const act = move((action) => live.play(record, action));
  const end = move(() => live.end(record));
  const baseline = move(async () => {
    const { action, step } = await api.get(`v1/episodes/${id}/baseline`);
    if (step !== record.steps.length + 1) await live.catchUp(record);
    await (action ? live.play(record, action, "baseline") : live.end(record));
  });

  function draw() {
    const { steps, grade, env, task, split, seed, options } = record;
    const values = settledReturns(record);
    const helps = server.local && detail.policies.includes("baseline");
    const help = helps && button("Play the baseline's move", baseline, { "data-repeats": true });
    redraw(actions, !grade && [help, button("End and grade", end)]);
    live.bookmark(record);
    redraw(stage, scene(record, steps.length, grade ? {} : { act, detail }));
    const onward = [
      h(
        "a.button.primary",
        { href: to("play", { ...options, env, task, split, seed: (seed ?? -1) + 1 }) },
        "Play another",
      ),
      !server.playOnly && h("a.button", { href: to(`episodes/${id}`) }, "Review this episode"),
    ];
    redraw(
      summary,
      grade && card("Grade", gradeOf(record), h(".row", onward)),
      card(
        `Return ${signed(values.at(-1))} after ${steps.length} of ${budget} steps`,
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
        stage,
        notice,
        latest,
      ),
      h(".stack.aside", summary, log),
    ),
  ];
}
