// Shows one evaluation: its steps while it runs, and its scores so far.

import { button, field, form, input, submit } from "../components/controls.js";
import { badge, card, data, fold, heading, muted, tags } from "../components/layout.js";
import { feed } from "../components/live-feed.js";
import { exclusive } from "../components/page-states.js";
import { poll } from "../components/poll.js";
import { agentOf, envsOf, isActive, isChanging, progress, statusOf } from "../components/progress.js";
import { report } from "../components/score-report.js";
import { reload, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, onChange } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";
import { setupLine } from "../lib/setups.js";

const CAPS = { token_cap: "Token cap", cost_cap: "Cost cap" };

export default async function evaluation({ id, signal }) {
  const path = `v1/evaluations/${id}`;
  const [state, controls, scores, notice, pollError] = [h(".stack"), h(""), h(".stack"), h(""), h("")];
  const steps = feed(id);
  const attempt = exclusive(notice);
  const command = (verb, body) => api.post(`${path}/${verb}`, body).then(reload);
  const cancel = attempt(() => command("cancel"));
  const resume = attempt((caps) => {
    const numbers = Object.entries(caps).map(([name, text]) => [name, text ? +text : null]);
    return command("resume", Object.fromEntries(numbers));
  });

  const showState = onChange(state, statusPanel);
  const showScores = onChange(scores, ([now, byScore]) => report(now, byScore));
  const showControls = onChange(controls, ({ active, unfinished, caps }) => {
    if (active) return button("Cancel", cancel);
    const cap = ([name, value]) =>
      value !== null &&
      field(CAPS[name], input(name, { type: "number", min: 0, step: "any", value }), "Empty for none.");
    return unfinished && form("inline", resume, Object.entries(caps).map(cap), submit("Resume"));
  });

  let now, byScore, graded;
  async function refresh() {
    now = await api.get(path);
    const { counts, token_cap, cost_cap } = now;
    const active = isActive(now);
    if (graded !== counts.completed) byScore = (await api.get("v1/aggregates", { evaluation: id, by: "score" })).items;
    graded = counts.completed;
    steps.node.hidden = !active;
    showState(now);
    showControls({ active, unfinished: counts.completed < counts.total, caps: { token_cap, cost_cap } });
    if (counts.completed + counts.errored) showScores([now, byScore]);
    else
      fill(
        scores,
        card(null, muted(active ? "Scores appear as episodes end." : "No episode ended. Resume it to get scores.")),
      );
    return isChanging(now);
  }

  // The scores are loaded before the live steps, since they stay readable while Redis is down.
  if (await refresh()) poll(signal, pollError, async () => (await refresh()) && steps.refresh().then(() => true));
  const size = `${count(now.plan.length, "task")} × ${count(now.episodes, "scenario")} × ${count(now.trials, "trial")}`;
  const about = [envsOf(now), size, now.split, time(now.created_at)].map((each) => h("span", each));
  const episodes = (label, filters) => h("a.button", { href: to("history", { evaluation: id, ...filters }) }, label);
  const { models, external, system_prompt, sampling, seed, plan } = now;
  return [
    heading(
      agentOf(now),
      [about, now.external && badge("external"), tags(now.tags), setupLine(now) && h("span", setupLine(now))],
      episodes("Episodes"),
      episodes("Failures", { success: false }),
      h("a.button", { href: to("compare", { b: id }) }, "Compare"),
    ),
    card(null, h(".standing", state, controls), notice, pollError),
    steps.node,
    scores,
    card(
      null,
      fold("setup", "Setup", () => data({ id, models, external, system_prompt, sampling, first_seed: seed, plan })),
    ),
  ];
}

function statusPanel(evaluation) {
  const slowed = ([model, { wait_seconds, concurrency }]) =>
    h(
      "p.notice",
      `${model} is rate-limited: ${count(concurrency, "request")} at once, next in ${number(wait_seconds)} s.`,
    );
  return [
    h(".standing", h("", { role: "status" }, statusOf(evaluation)), progress(evaluation.counts)),
    evaluation.error && h("p.notice.bad.text", evaluation.error),
    Object.entries(evaluation.slowed).map(slowed),
  ];
}
