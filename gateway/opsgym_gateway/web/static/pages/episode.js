// Shows one episode: its conversation, and the environment's state at any step.

import { curves } from "../components/charts.js";
import { button } from "../components/controls.js";
import { environmentView } from "../components/environment-view.js";
import { episodeColumns } from "../components/episode-columns.js";
import { card, data, facts, fold, heading, link, muted, table } from "../components/layout.js";
import { gradeOf, origin, resultBadge } from "../components/outcome.js";
import { exclusive } from "../components/page-states.js";
import { poll } from "../components/poll.js";
import { transcript } from "../components/transcript.js";
import { verdicts } from "../components/verdicts.js";
import { go, reload, replaceAddress, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { cost, count, number, signed, sum, taskTitle, tokens } from "../lib/format.js";
import { playerName } from "../lib/live-episode.js";
import { settledReturns } from "../lib/record.js";

const OTHERS_SHOWN = 10;

export default async function episode({ id, query, signal }) {
  const record = await api.episode(id);
  const others = record.grade && (await sameScenario(record));
  const view = await environmentView(record);
  const [curve, notice, position] = [h(""), h(""), h("strong.whole.figure")];
  const slider = h("input", { type: "range", min: 0, "aria-label": "Step", oninput: () => pick(+slider.value) });
  const steps = transcript(record, pick, query.get("cause"));
  const create = api.idempotentPost();
  const asked = query.get("step") === "last" ? Infinity : parseInt(query.get("step"), 10) || 0;
  let at = Math.max(0, Math.min(record.steps.length, asked));

  const takeOver = exclusive(notice)(async () => {
    const { items } = await create(`v1/episodes/${id}/forks`, { step: at, agent: playerName() });
    go(`play/${items[0].id}`);
  });
  const fork = button("Fork from here and take over", takeOver, { class: "primary" });
  const forkHint = h("small", "This step ended the episode. Go back one to fork.");

  function draw() {
    const values = settledReturns(record);
    Object.assign(slider, { max: record.steps.length, value: at });
    fill(position, at ? `Step ${at} of ${record.steps.length}` : "The start");
    fork.disabled = Boolean(record.steps[at - 1]?.done);
    forkHint.hidden = !fork.disabled;
    fill(curve, curves("Return", [{ name: "return", values }], { at, pick }));
    view.show(at);
    steps.show(at);
  }

  function pick(step) {
    at = Math.max(0, Math.min(record.steps.length, step));
    replaceAddress(`episodes/${id}`, { step: at });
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
  requestAnimationFrame(() => {
    if (signal.aborted) return;
    if (!query.has("cause")) return steps.reveal(at);
    steps.goTo(at);
    // The cause's link on this page would do nothing while the address is the same.
    replaceAddress(`episodes/${id}`, { step: at });
  });
  const { config, options, version, state } = record;
  return [
    heading(
      taskTitle(record),
      origin(record),
      !record.grade && !record.evaluation && link("Play on", to(`play/${id}`)),
    ),
    h(
      ".columns.overview",
      card("Grade", record.grade ? gradeOf(record) : h(".row", resultBadge(record), muted("Not graded yet."))),
      card(
        "Return",
        curve,
        h(".scrubber", slider),
        h(".row.apart", position, forkHint, fork),
        notice,
        record.grade && totals(record),
      ),
    ),
    verdicts(record.verdicts),
    h(".split.even", view.node, steps.node),
    others,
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
  const scenario = { env, task, split, seed };
  // These queries fail if the environment has been uninstalled, and the episode must stay readable then.
  const list = (more) => api.get("v1/episodes", { ...scenario, ...more }).catch(() => ({ items: [] }));
  // A seed is another row in each dataset, and only the rules digest tells datasets apart.
  if (task === "dataset") scenario.rules = (await list({ search: id })).items[0]?.rules;
  const page = await list({ limit: OTHERS_SHOWN + 1 });
  const others = page.items.filter((each) => each.id !== id);
  if (!others.length) return null;
  const shown = others.slice(0, OTHERS_SHOWN);
  const isCut = Boolean(page.next_cursor) || shown.length < others.length;
  const groups = isCut && (await api.get("v1/aggregates", { ...scenario, by: "task" }).catch(() => null));
  const total = groups && sum(groups.items.map(({ scores }) => scores.episodes + scores.errored));
  const both = ["Both", (other) => link("Side by side", to("side-by-side", { a: id, b: other.id })), "figure"];
  return card(
    "Other episodes of this scenario",
    table("Other episodes", [...episodeColumns(), both], shown),
    isCut &&
      h(
        "p",
        muted(`These are the newest ${shown.length}${total ? ` of ${number(total - 1)} others` : ""}. `),
        link("List all in History", to("history", scenario)),
      ),
  );
}
