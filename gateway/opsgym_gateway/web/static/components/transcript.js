// An episode's steps in order, with a search.

import { fill, h } from "../lib/dom.js";
import { causesAt } from "./causes.js";
import { button, input } from "./controls.js";
import { muted } from "./layout.js";
import { contains, revealHits } from "./search.js";
import { stepCard } from "./step.js";

/** `sought` is the code of the cause that the user came to see, if any. */
export function transcript(record, pick, sought) {
  const log = h(".log.pane", { tabindex: 0, role: "group", "aria-label": "Steps" });
  const found = h("small", { role: "status" });
  const search = input(null, {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search the steps",
    oninput: applyFilter,
  });
  const onlyErrors = input(null, { type: "checkbox", oninput: applyFilter });
  const foldAll = () => {
    const open = unfold.textContent === "Open all";
    for (const each of log.querySelectorAll(".turn details, .folds details:not(:last-child)")) each.open = open;
    unfold.textContent = open ? "Close all" : "Open all";
  };
  const unfold = button("Open all", foldAll, { class: "quiet" });
  const nothing = muted("No step was played.");

  const wentWrong = ({ step, info, reward, turn }) =>
    !info.valid || reward < 0 || Boolean(turn?.error) || causesAt(record, step).length > 0;

  function applyFilter() {
    const wanted = search.value.toLowerCase();
    const passes = (step) =>
      (!onlyErrors.checked || wentWrong(step)) &&
      (!wanted ||
        contains([step.action, step.turn, step.info, step.service_calls, causesAt(record, step.step)], wanted));
    const kept = new Set(record.steps.filter(passes));
    for (const [index, step] of record.steps.entries()) log.children[index].hidden = !kept.has(step);
    revealHits(log, wanted);
    fill(found, (wanted || onlyErrors.checked) && `${kept.size} of ${record.steps.length} steps`);
    nothing.hidden = record.steps.length > 0;
  }

  /** Adds the steps that are new, and marks one. */
  function show(at) {
    const fresh = record.steps.slice(log.children.length);
    log.append(
      ...fresh.map((step) => stepCard(record.env, step, { pick, sought, causes: causesAt(record, step.step) })),
    );
    if (fresh.length || !record.steps.length) applyFilter();
    for (const [index, each] of [...log.children].entries()) each.ariaCurrent = index + 1 === at ? "step" : null;
  }

  /** Scrolls only the list, so that the slider stays under the pointer. */
  function reveal(at) {
    const { offsetTop = 0, offsetHeight = 0, hidden } = log.children[at - 1] ?? {};
    const inView = offsetTop >= log.scrollTop && offsetTop + offsetHeight <= log.scrollTop + log.clientHeight;
    if (!hidden && !inView) log.scrollTop = offsetTop;
  }

  /** Scrolls the page too, to a step's card. */
  function goTo(at) {
    const card = log.children[at - 1];
    if (!card) return;
    log.scrollTop = card.offsetTop;
    (log.scrollHeight > log.clientHeight ? node : card).scrollIntoView();
  }

  const tools = h(".row.toolbar", search, h("label.row", onlyErrors, "Only losses and errors"), unfold, found);
  const node = h("section.stack.tight.aside", h("h2.unseen", "Conversation"), tools, nothing, log);
  return { node, show, reveal, goTo };
}
