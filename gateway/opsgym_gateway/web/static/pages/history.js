// Lists stored episodes, with filters and pages. It asks for no total, so a large history does not slow it.

import { button, pairPicker } from "../components/controls.js";
import { episodeColumns } from "../components/episode-columns.js";
import { filters } from "../components/filters.js";
import { card, heading, table } from "../components/layout.js";
import { empty, errorNotice, exclusive } from "../components/page-states.js";
import { currentPage, pager } from "../components/pager.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { short } from "../lib/format.js";

const PAGE = 50;

export default async function history({ query }) {
  const asked = currentPage(query);
  if (!asked.has("limit")) asked.set("limit", PAGE);
  // After an invalid filter the form stays visible, so that the user can correct it.
  const catchBadFilter = (error) => ([404, 422].includes(error.status) ? { error } : Promise.reject(error));
  const [envs, { items, next_cursor, error }] = await Promise.all([
    api.get("v1/envs"),
    api.get("v1/episodes", asked).catch(catchBadFilter),
  ]);

  const notice = h("");
  const save = exclusive(notice)((format) => download(query, format));
  const picker = pairPicker("Show the two ticked", (a, b) => go("side-by-side", { a, b }));
  const tick = [h("span.unseen", "Side by side"), ({ id }) => picker.box(id, `Pick episode ${short(id)}`), "tick"];
  const exports = ["JSONL", "CSV", "Parquet"].map((name) => button(`Export ${name}`, () => save(name.toLowerCase())));

  function results() {
    if (error) return errorNotice(error, "Change or remove that filter.");
    if (items.length)
      return [
        card(null, table("Episodes", [tick, ...episodeColumns(query.get("cause"))], items)),
        pager("history", query, next_cursor),
      ];
    if (query.size) return empty("No episode passes these filters.", ["Clear the filters", to("history")]);
    return empty("No episode has ended yet.", ["Play one", to("play")], ["Run an agent", to("watch")]);
  }
  return [
    heading("History", null, items?.length > 0 && [picker.action, exports]),
    notice,
    card(null, filters(envs.items, query, error)),
    results(),
  ];
}

/** Exports every page of the list. It uses `fetch`, since a plain link cannot send the API key. */
async function download(query, format) {
  const asked = new URLSearchParams(query);
  for (const name of ["cursor", "limit"]) asked.delete(name);
  for (const [name, value] of Object.entries({ format, with_errored: true })) asked.set(name, value);
  const href = URL.createObjectURL(await api.get("v1/export", asked, { read: (reply) => reply.blob() }));
  h("a", { href, download: `episodes.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
