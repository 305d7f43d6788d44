// The layout components that all pages use: headings, cards, tables and tabs.

import { h, shown } from "../lib/dom.js";
import { signed, tone, words } from "../lib/format.js";

export function heading(title, about, ...actions) {
  return h(".heading", h("", h("h1", title), about && h(".about", about)), h(".row", actions));
}

export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const badge = (text, kind = "plain") => h("span.badge", { class: kind }, text);
export const muted = (...content) => h("span.muted", content);
export const link = (text, href) => h("a", { href }, text);
export const reward = (value) => h("span.badge.figure", { class: tone(value) }, signed(value));
export const tags = (names) => names.map((name) => h("span.badge.tag", name));

/** A collapsible section. Its content is built when it is first opened, since a long episode has hundreds of these. */
export function fold(key, summary, content, open = false) {
  const details = h("details", { "data-key": key, open }, h("summary", summary));
  const draw = () => details.append(h(".stack", content()));
  if (open) draw();
  else details.addEventListener("toggle", draw, { once: true });
  return details;
}

/** Shows the first few rows of a table, and folds the rest. */
export function shortTable(label, columns, rows, most) {
  const rest = rows.slice(most);
  return [
    table(label, columns, rows.slice(0, most)),
    rest.length > 0 && fold(`${label}.rest`, `${rest.length} more`, () => table(`${label}, continued`, columns, rest)),
  ];
}

/** Each is `[label, value, note]`. One with no value is left out, here and in `facts`. */
export function stats(...entries) {
  const stat = ([label, value, note]) => h("", h("dt", label), h("dd", value), note && h("dd.note", note));
  return h("dl.stats", entries.filter(hasValue).map(stat));
}

export function facts(...entries) {
  return h(
    "dl.facts",
    entries.filter(hasValue).map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

const hasValue = ([, value]) => shown(value);

/** Each column is `[title, cell, class]`. A "minor" one is left out on a phone. */
export function table(label, columns, rows) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind?.split(" ") }, title));
  const line = (row) =>
    h(
      "tr",
      columns.map(([, cell, kind]) => h("td", { class: kind?.split(" ") }, cell(row))),
    );
  const element = h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", rows.map(line)));
  return h(".scroller", { tabindex: 0, "data-key": label }, element);
}

/** Any JSON value, as nested lists. */
export function data(value) {
  if (typeof value === "string") return h("span.text", value);
  if (value === null || typeof value !== "object") return h("code", JSON.stringify(value));
  if (!Object.keys(value).length) return muted("none");
  if (Array.isArray(value))
    return h(
      "ul.data",
      value.map((each) => h("li", data(each))),
    );
  const entry = ([name, each]) => {
    const nested = each && typeof each === "object" && Object.keys(each).length && "nested";
    return [h("dt", { class: nested }, words(name)), h("dd", { class: nested }, data(each))];
  };
  return h("dl.facts", Object.entries(value).map(entry));
}

export function tabs(label, current, ...entries) {
  const tab = ([text, href]) => h("a", { href, "aria-current": text === current && "page" }, text);
  return h("nav.tabs", { "aria-label": label }, entries.map(tab));
}
