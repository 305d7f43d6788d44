// Links between the pages of a list. A cursor only goes forward, so the address keeps those of the earlier pages too.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { muted } from "./layout.js";

function withCursors(query, cursors) {
  const others = [...query].filter(([name]) => name !== "cursor");
  return new URLSearchParams([...others, ...cursors.map((each) => ["cursor", each])]);
}

/** The query that asks the API for the page at this address. */
export const currentPage = (query) => withCursors(query, query.getAll("cursor").slice(-1));

export function pager(path, query, next) {
  const cursors = query.getAll("cursor");
  const turn = (label, these) => h("a.button", { href: to(path, withCursors(query, these)) }, label);
  return (
    (cursors.length > 0 || next) &&
    h(
      "nav.row",
      { "aria-label": "Pages" },
      cursors.length > 1 && turn("First page", []),
      cursors.length > 0 && turn("Previous page", cursors.slice(0, -1)),
      muted(`Page ${cursors.length + 1}`),
      next && turn("Next page", [...cursors, next]),
    )
  );
}
