// Shows an evaluation's status and progress.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cssPercent } from "./charts.js";
import { badge, tabs } from "./layout.js";

const KINDS = { queued: "live", running: "live", completed: "good", failed: "bad", cancelled: "warn" };

export const isActive = ({ status }) => status === "queued" || status === "running";
/** Requests in flight finish after a cancel or a failure, so the figures change until no trial runs. */
export const isChanging = (evaluation) => isActive(evaluation) || evaluation.counts.running > 0;
export const statusOf = ({ status, counts }) =>
  badge(status, status === "completed" && counts.errored ? "warn" : KINDS[status]);

export const envsOf = ({ env }) => [env].flat().join(", ");

/** An evaluation's agent, or its agent for each role. */
export function agentOf({ agent }) {
  return typeof agent === "string"
    ? agent
    : Object.entries(agent)
        .map((pair) => pair.join("="))
        .join(",");
}

export function progress({ total, completed, errored, running }) {
  const part = (many, kind) => h("", { class: kind, style: { width: cssPercent(many / total) } });
  const more = Object.entries({ errored, running }).filter(([, many]) => many);
  return h(
    ".stack.tight.progress",
    h(".meter", part(completed), part(errored, "bad"), part(running, "faint")),
    h(
      "small",
      `${number(completed)} of ${number(total)} graded`,
      more.map(([name, many]) => `, ${number(many)} ${name}`),
    ),
  );
}

export const sections = (current) =>
  tabs("Evaluations", current, ["All evaluations", to("evaluations")], ["Leaderboard", to("leaderboard")]);
