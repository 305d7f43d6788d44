// Formats numbers, times and names. An unknown value is shown as a dash, never as 0.

const DASH = "–";
const known = (format) => (value) => (value === null || value === undefined ? DASH : format(value));
const digits = (value, least, most, more) =>
  value.toLocaleString("en", { minimumFractionDigits: least, maximumFractionDigits: most, ...more });

/** Two decimal places, or up to the API's six if the value would otherwise round to 0 or 1. */
function places(value) {
  const gap = Math.min(Math.abs(value), 1 - Math.abs(value));
  return gap > 0 ? ([2, 3, 4, 5].find((each) => gap + 1e-12 >= 10 ** -each) ?? 6) : 2;
}

export const number = known((value) => digits(value, 0, places(value)));
export const score = known((value) => digits(value, 2, places(value)));
export const signed = known((value) => digits(value, 2, places(value), { signDisplay: "exceptZero" }));
export const percent = known((value) => digits(value, 0, places(value) - 2, { style: "percent" }));
export const cost = known((value) => value.toLocaleString("en", { maximumSignificantDigits: 3 }));
export const time = known((value) => new Date(value).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }));
export const range = (interval, format = score) => (interval ? interval.map(format).join(" to ") : DASH);
export const count = (many, noun) => `${number(many)} ${noun}${many === 1 ? "" : "s"}`;
export const words = (name) => String(name).replaceAll("_", " ");
export const title = (name) => words(name).replace(/^./, (first) => first.toUpperCase());
export const taskTitle = ({ env, task }) => `${title(env)}: ${words(task)}`;
export const short = (id) => id.slice(0, 8);
export const agent = (name) => name ?? "unnamed";
export const tone = (value) => (value > 0 ? "good" : value < 0 ? "bad" : "plain");
export const sum = (values) => values.reduce((total, each) => total + each, 0);

export function tokens({ prompt_tokens, completion_tokens }) {
  const counted = prompt_tokens !== null || completion_tokens !== null;
  return counted ? `${number(prompt_tokens)} in, ${number(completion_tokens)} out` : null;
}

/** A string as it is, and any other value as JSON. */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
