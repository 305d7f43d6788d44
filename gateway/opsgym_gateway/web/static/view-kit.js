// What an environment's view may import. docs/new-environment.md lists the names that third parties can rely on.

export { bars, canvas, cssPercent, curves, meter } from "./components/charts.js";
export { button, field, form, input, menu, select, submit } from "./components/controls.js";
export { fieldsAsText } from "./components/generated-view.js";
export { badge, card, data, facts, fold, muted, stats, table } from "./components/layout.js";
export { schemaForm } from "./components/schema-form.js";
export { h, svg } from "./lib/dom.js";
export { count, number, score, signed, sum, title, tone, words } from "./lib/format.js";
export { observationAt, returns } from "./lib/record.js";
