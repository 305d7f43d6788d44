// Small charts. Their text is HTML and only their lines stretch, so they stay legible at any width.

import { h, svg } from "../lib/dom.js";
import { number, range, score, signed, words } from "../lib/format.js";

export const cssPercent = (share) => `${(100 * share).toFixed(2)}%`;

/** A drawing of 100 by 100 that fills its box. */
export function canvas(...shapes) {
  return svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, shapes);
}

/** Each series is `{name, values}`, from step 0. `at` marks a step, and a click on another calls `pick`. */
export function curves(label, series, { at, pick, unit = "step" } = {}) {
  const all = series.flatMap((each) => each.values);
  const last = Math.max(1, ...series.map((each) => each.values.length - 1));
  const low = Math.min(0, ...all);
  const high = Math.max(0, ...all) || (low ? 0 : 1);
  const [x, y] = [(step) => (100 * step) / last, (value) => (100 * (high - value)) / (high - low)];
  const line = ({ values }, index) => {
    const points = values.map((value, step) => `${x(step)},${y(value)}`);
    const dot = Math.min(at ?? Infinity, values.length - 1);
    return svg(
      "g",
      { class: `series-${index}` },
      !index && svg("polygon.area", { points: [...points, `${x(values.length - 1)},${y(0)}`].join(" ") }),
      svg("polyline.line", { points: points.join(" ") }),
      svg("path.dot", { d: `M${points[dot]}h0.001` }),
    );
  };
  const plot = h(
    ".plot",
    canvas(
      svg("path.axis", { d: `M0,${y(0)}H100` }),
      at !== undefined && svg("path.cursor", { d: `M${x(at)},0V100` }),
      series.map(line).reverse(),
    ),
  );
  if (pick) {
    plot.classList.add("pickable");
    plot.addEventListener("click", ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      pick(Math.round((last * (clientX - left)) / width));
    });
  }
  const ends = series.map(({ name, values }) => `${name} ends at ${number(values.at(-1))}`).join(", ");
  return h(
    ".stack.tight",
    h(
      ".curves",
      { role: "img", "aria-label": `${label}: ${ends}` },
      h(".scale.up", h("span", number(high)), h("span", number(low))),
      plot,
      h(".scale", h("span", "start"), h("span", `${unit} ${last}`)),
    ),
    series.length > 1 &&
      h(
        ".legend",
        series.map(({ name }, index) => h("span", { class: `series-${index}` }, name)),
      ),
  );
}

/** A mean with its error bar, on a scale from `from` to 1. */
export function estimate(value, interval, { from = 0, format = score } = {}) {
  if (value === null) return format(null);
  const at = (each) => (each - from) / (1 - from);
  const [low, high] = interval ?? [value, value];
  const track = h(
    ".track",
    { role: "img", "aria-label": `95% interval ${range(interval, format)}`, class: from < 0 && "centred" },
    h(".whisker", { style: { left: cssPercent(at(low)), width: cssPercent(at(high) - at(low)) } }),
    h(".point", { style: { left: cssPercent(at(value)) } }),
  );
  return h(".estimate", h("strong", format(value)), track, h("small.minor", range(interval, format)));
}

export const difference = (value, interval) => estimate(value, interval, { from: -1, format: signed });

export function meter(share, kind) {
  return h(".meter", h("", { class: kind, style: { width: cssPercent(Math.max(0, Math.min(1, share))) } }));
}

/** Each row is `[name, value, href]`. */
export function bars(rows, format = number, least = 0) {
  const most = Math.max(least, ...rows.map(([, value]) => value)) || 1;
  const bar = ([name, value, href]) => [
    href ? h("a", { href }, words(name)) : h("span", words(name)),
    meter(value / most),
    h("span.figure", format(value)),
  ];
  return h(".bars", rows.map(bar));
}

/** The terms of a grade. They are drawn as bars only if all are between 0 and 1. */
export function terms(breakdown) {
  const rows = Object.entries(breakdown);
  if (rows.every(([, value]) => value >= 0 && value <= 1)) return bars(rows, score, 1);
  return h(
    "dl.figures",
    rows.map(([name, value]) => h("", h("dt", words(name)), h("dd.figure", number(value)))),
  );
}

/** Each bin is `{label, about, count, href}`. */
export function histogram(bins) {
  const most = Math.max(1, ...bins.map((bin) => bin.count));
  const column = ({ label, about, count, href }) => {
    const bar = h(".column", { style: { "--share": count / most } });
    const parts = [count > 0 && h("span", number(count)), bar, h("small", label)];
    return count ? h("a", { href, title: about }, parts, h("span.unseen", about)) : h("", parts);
  };
  return h(".histogram", bins.map(column));
}
