// Plots a board's scores against their costs. Only a known cost above 0 is on the axis, which is logarithmic.

import { h } from "../lib/dom.js";
import { cost as money, range, score } from "../lib/format.js";
import { cssPercent } from "./charts.js";

const SCORE_TICKS = [0, 0.25, 0.5, 0.75, 1];
const MOST_COST_TICKS = 4;
const SAME_SPOT = 0.02; // as a share of each axis

/** The symbol that stands for an entrant, in the plot and in the table. */
export function marker({ letter, rank, external }, more) {
  return h("span.marker", { class: [!rank && "unranked", external && "external"], ...more }, letter);
}

/** Each entrant has a `letter`, and a `cost` for an episode, which is null if it is not known. */
export function costPlot(all) {
  const entrants = all.filter((each) => each.mean_score !== null);
  if (!entrants.length) return null;
  const [free, priced, unknown] = [({ cost }) => cost === 0, ({ cost }) => cost > 0, ({ cost }) => cost === null].map(
    (test) => entrants.filter(test),
  );
  const key = (kind, name) => h("span.bare.row", marker(kind), name);
  return h(
    ".stack.tight",
    h(
      ".cost-plot",
      { role: "group", "aria-label": "Score against cost" },
      h(
        ".score-axis",
        { "aria-hidden": "true" },
        SCORE_TICKS.map((tick) => h("span", { style: { bottom: cssPercent(tick) } }, score(tick))),
      ),
      free.length > 0 && lane("No model cost", free),
      priced.length > 0 && costAxis(priced),
      unknown.length > 0 && lane("Cost not known", unknown, "unknown"),
    ),
    h(
      ".legend",
      key({ rank: 1 }, "ranked"),
      key({}, "unranked"),
      key({ rank: 1, external: true }, "external: ran on its caller's side, and reported its own cost"),
      h("span.bare", "Height is the mean score, with its 95% interval."),
    ),
  );
}

/** `shift` moves it aside by that many markers. */
function point(entrant, x, shift = 0) {
  const { agent, mean_score, score_interval, cost } = entrant;
  const [low, high] = score_interval ?? [mean_score, mean_score];
  const about = `${agent}: score ${score(mean_score)}, ${range(score_interval)}, cost ${cost === null ? "not known" : money(cost)}`;
  const left = `calc(${cssPercent(x)} + ${shift} * var(--marker))`;
  return [
    h(".interval", { style: { left, bottom: cssPercent(low), height: cssPercent(high - low) } }),
    marker(entrant, {
      role: "img",
      "aria-label": about,
      title: about,
      style: { left, bottom: cssPercent(mean_score) },
    }),
  ];
}

function panel(name, kind, points, ticks) {
  return h(
    ".panel",
    { class: kind, role: "group", "aria-label": name },
    h(".area", points),
    h(".ticks", { "aria-hidden": "true" }, ticks),
    h("small", name),
  );
}

/** Entrants that have no place on the axis, spread out evenly. */
function lane(name, entrants, kind) {
  const points = entrants.map((each, index) => point(each, (index + 0.5) / entrants.length));
  const element = panel(name, ["lane", kind].filter(Boolean), points);
  element.style.setProperty("--entrants", entrants.length);
  return element;
}

function costAxis(entrants) {
  const powers = entrants.map(({ cost }) => Math.log10(cost));
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
  const x = (power) => 0.1 + (0.8 * (power - low)) / (high - low);
  const ticks = [];
  for (let power = low; power <= high; power += Math.ceil((high - low + 1) / MOST_COST_TICKS)) {
    ticks.push(h("span", { style: { left: cssPercent(x(power)) } }, money(10 ** power)));
  }
  // Two setups of one model often land on the same spot, and are then drawn next to each other.
  const places = entrants.map((each, index) => [x(powers[index]), each.mean_score]);
  const points = places.map((place, index) => {
    const near = places.filter((other) => other.every((value, axis) => Math.abs(value - place[axis]) < SAME_SPOT));
    return point(entrants[index], place[0], near.indexOf(place) - (near.length - 1) / 2);
  });
  return panel("Cost of an episode, on a log scale", "priced", points, ticks);
}
