// Links between the pages of a list. A cursor only goes forward, so the browser's Back button goes back.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";

export function pager(path, query, next) {
  const at = (cursor) => {
    const changed = new URLSearchParams(query);
    changed.set("cursor", cursor);
    return to(path, changed);
  };
  const links = [
    query.get("cursor") && h("a.button", { href: at("") }, "First page"),
    next && h("a.button", { href: at(next) }, "Next page"),
  ].filter(Boolean);
  return links.length > 0 && h("nav.row", { "aria-label": "Pages" }, links);
}
