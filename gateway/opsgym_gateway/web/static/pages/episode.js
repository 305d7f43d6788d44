// One episode to read: its conversation, and the environment as it stood at any step.

import { go, note, reload, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, redraw } from "../lib/dom.js";
import { cost, count, number, signed, taskTitle, tokens } from "../lib/format.js";
import { settledReturns } from "../lib/record.js";
import { curves } from "../parts/charts.js";
import { button } from "../parts/controls.js";
import { COLUMNS } from "../parts/episodes.js";
import { card, data, facts, fold, heading, link, muted, table } from "../parts/layout.js";
import { gradeOf, origin, verdict } from "../parts/outcome.js";
import { poll } from "../parts/poll.js";
import { guard } from "../parts/states.js";
import { scene } from "../parts/step.js";
import { transcript } from "../parts/transcript.js";
import { verdicts } from "../parts/verdicts.js";

export default async function episode({ id, query, signal }) {
  const record = await api.episode(id);
  const others = record.grade ? await sameScenario(record) : [];
  const [stage, curve, notice, place] = [h(".stack"), h(""), h(""), h("strong.whole.figure")];
  const slider = h("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => pick(+slider.value) });
  const steps = transcript(record, pick);
  const create = api.creator();
  let at = Math.max(0, Math.min(record.steps.length, parseInt(query.get("step"), 10) || 0));

  const takeOver = guard(notice)(async () => {
    const { items } = await create(`v1/episodes/${id}/forks`, { step: at, agent: "human" });
    go(`play/${items[0].id}`);
  });
  const fork = button("Fork from here and take over", takeOver, { class: "primary" });
  const why = h("small", "This step ended the episode. Go back one to fork.");

  function draw() {
    const values = settledReturns(record);
    Object.assign(slider, { max: record.steps.length, value: at });
    fill(place, at ? `Step ${at} of ${record.steps.length}` : "The start");
    fork.disabled = Boolean(record.steps[at - 1]?.done);
    why.hidden = !fork.disabled;
    fill(curve, curves("Return", [{ name: "return", values }], { at, pick }));
    redraw(stage, scene(record, at));
    steps.show(at);
  }

  function pick(step) {
    at = Math.max(0, Math.min(record.steps.length, step));
    note(`episodes/${id}`, { step: at });
    draw();
    steps.reveal(at);
  }

  const onKey = ({ key, target, ctrlKey, metaKey, altKey }) => {
    const by = { j: 1, k: -1 }[key];
    if (by && !(ctrlKey || metaKey || altKey) && !target.matches("[type=search]")) pick(at + by);
  };
  addEventListener("keydown", onKey, { signal });

  async function follow() {
    const known = record.steps.length;
    Object.assign(record, await api.episode(id));
    if (signal.aborted) return false;
    if (record.grade) reload();
    else if (record.steps.length > known) pick(at === known ? record.steps.length : at);
    return !record.grade;
  }
  if (!record.grade) poll(signal, notice, follow);

  draw();
  requestAnimationFrame(() => steps.reveal(at));
  const beside = ["Both", (other) => link("Side by side", to("side-by-side", { a: id, b: other.id })), "figure"];
  const { config, options, version, state } = record;
  return [
    heading(
      taskTitle(record),
      origin(record),
      !record.grade && !record.evaluation && link("Play on", to(`play/${id}`)),
    ),
    h(
      ".columns.overview",
      card(
        "Grade",
        record.grade ? [gradeOf(record), totals(record)] : h(".row", verdict(record), muted("Not graded yet.")),
      ),
      card("Return", curve, h(".scrubber", slider), h(".row.apart", place, why, fork), notice),
    ),
    verdicts(record.verdicts),
    h(".split.even", stage, steps.node),
    others.length > 0 && card("Other episodes of this scenario", table("Other episodes", [...COLUMNS, beside], others)),
    card(
      null,
      fold("record", "Config and hidden state", () => data({ id, version, options, config, state })),
    ),
  ];
}

function totals({ step_count, invalid_steps, total_reward, settlement, usage }) {
  return facts(
    ["Return", `${signed(total_reward)} in ${count(step_count, "step")}, ${number(invalid_steps)} invalid`],
    ["Settlement", settlement !== 0 && `${signed(settlement)} of the return, added at the end`],
    ["Tokens", tokens(usage)],
    ["Cost", usage.cost !== null && cost(usage.cost)],
  );
}

async function sameScenario({ id, env, task, split, seed }) {
  // The episode stays readable if its environment has since been removed, which this query refuses.
  const { items } = await api.get("v1/episodes", { env, task, split, seed, limit: 11 }).catch(() => ({ items: [] }));
  return items.filter((each) => each.id !== id);
}
