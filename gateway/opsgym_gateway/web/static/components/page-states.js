// The loading, empty and error states of a page, each with advice on what to do next.

import { reload, to } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";

const ADVICE = {
  unreachable: "Check that opsgym is still running, then try again.",
  play_only: "To see more, enter a full key under Key.",
  unknown_episode: "It may have been deleted, or belong to another project. Look for it under History.",
  unknown_evaluation: "It may have been deleted, or belong to another project. Look for it under Evaluations.",
  unknown_dataset: "It may have been deleted, or belong to another project. Look for it under Datasets.",
  key_required: "Enter one under Key.",
  invalid_key: "Enter another under Key.",
};

export const loading = () => h("p.loading", { role: "status" }, "Loading…");

/** Each link is `[text, address]`. */
export function empty(text, ...targets) {
  const links = targets.map(([label, href], index) => h("a.button", { href, class: !index && "primary" }, label));
  return h(".empty", h("p", text), links.length > 0 && h(".row", links));
}

export function errorNotice(
  error,
  advice = ADVICE[error.code] ?? (error.isTransient ? "Try again in a moment." : null),
) {
  if (!("status" in error)) console.error(error);
  return h(".notice.bad", { role: "alert" }, h("strong", error.message), advice && ` ${advice}`);
}

export function errorPage(error) {
  // A browser remembers a module that failed to load, until the page is reloaded.
  const retry = "status" in error ? reload : () => location.reload();
  return [
    h("h1", "This page cannot be shown"),
    errorNotice(error),
    h(
      ".row",
      h("button.primary", { onclick: retry }, "Try again"),
      h("button", { onclick: () => history.back() }, "Go back"),
      h("a.button", { href: to("") }, "Go to the start"),
    ),
  ];
}

/** Wraps handlers so that one runs at a time, and its failure shows in `notice`. */
export function exclusive(notice) {
  let busy = false;
  return (work) =>
    async (...given) => {
      if (busy) return;
      busy = true;
      document.body.classList.add("busy");
      try {
        fill(notice);
        await work(...given);
      } catch (error) {
        fill(notice, errorNotice(error)).scrollIntoView({ block: "nearest" });
      } finally {
        busy = false;
        document.body.classList.remove("busy");
      }
    };
}
