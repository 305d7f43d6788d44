// The desk: a tab for the tickets, one for each region's trucks, and one for the result.

import { button, fieldsAsText, h, title } from "../../static/view-kit.js";
import { board, draftPlan } from "./board.js";
import { notesAt } from "./notes.js";
import { callButton } from "./parts.js";
import { result } from "./result.js";
import { tickets } from "./tickets.js";

export function summarise({ tool, parameters }) {
  const load = (each) => `${each?.truck_id}: ${[each?.order_ids].flat().join(" ")}`;
  const { loads, ...rest } = parameters ?? {};
  const lines = Array.isArray(loads) ? [fieldsAsText(rest), ...loads.map(load)] : [fieldsAsText(parameters)];
  return { name: tool, detail: lines.join("\n") };
}

export function draw(given) {
  const { observation, record, step, memory, act, redraw } = given;
  const call = act && ((tool, parameters = {}) => act({ tool, parameters }));
  const desk = { ...given, call, notes: notesAt(record, step) };
  const tabs = tabsOf(desk);
  if (memory.step !== step || !tabs.has(memory.tab) || (!act && memory.playing)) follow(desk, tabs);

  const tab = ([name, [label]]) => {
    const open = () => {
      Object.assign(memory, { tab: name, picked: null });
      redraw();
    };
    return button(label, open, { "data-key": `tab ${name}`, "aria-pressed": String(name === memory.tab) });
  };
  const hasBar = tabs.size > 1 || observation.regions.length > 0;
  return [
    hasBar && h(".row.apart", h(".row.switch", [...tabs].map(tab)), closeButton(desk)),
    memory.tab !== "result" && [desk.notes.news.map((news) => h("p.notice.news", news)), trouble(desk)],
    tabs.get(memory.tab)[1](),
  ];
}

/** By name, each tab's label and a function that draws it. */
function tabsOf(desk) {
  const { observation, record } = desk;
  const tabs = new Map();
  if (record.first_observation.handbook) {
    const open = observation.open_tickets;
    tabs.set("tickets", [open ? `Tickets (${open} open)` : "Tickets", () => tickets(desk)]);
  }
  for (const id of observation.regions) tabs.set(id, [`${title(id)} trucks`, () => board(desk, id)]);
  if (record.grade && record.ending !== "errored") tabs.set("result", ["Result", () => result(desk)]);
  return tabs;
}

/** Turns to what the step was about, unless the player has just made it from the tab that is open. */
function follow({ observation, record, step, memory, notes, act }, tabs) {
  const { action, by } = record.steps[step - 1] ?? {};
  const { tool, result: answer, ticket } = observation;
  const isOwn = act && memory.playing && !by;
  // Someone who reviews a task with no trucks needs to see the ticket, since the result adds little to the grade.
  const showsResult =
    step === record.steps.length && tabs.has("result") && (memory.playing || observation.regions.length > 0);
  const named = String(action?.parameters?.ticket_id).trim().toUpperCase();
  memory.drafts ??= {};
  memory.chosen ??= {};
  Object.assign(memory, { step, playing: Boolean(act) });
  if (notes.tickets[named]) memory.ticket = named;
  else if (!isOwn) memory.ticket = ticket?.ticket_id;
  if (isOwn) return;
  const region = answer?.region_id ?? (tool === "close_shift" ? observation.regions[0] : null);
  const wanted = showsResult ? "result" : region;
  Object.assign(memory, { tab: tabs.has(wanted) ? wanted : [...tabs.keys()][0], picked: null });
}

/** A draft would be lost with the shift, so it must be booked or discarded first. */
function closeButton(desk) {
  if (!desk.call || !desk.observation.regions.length) return null;
  const drafted = Object.values(desk.notes.regions).find((each) => draftPlan(desk, each).changed().length);
  return h(
    ".row",
    drafted && h("small", `The draft for ${drafted.region_id} is not booked.`),
    callButton(desk, "Close the shift", "close_shift", {}, { disabled: Boolean(drafted) }),
  );
}

/** The answer to a call that was refused or timed out, or to a `close_shift` that brought news instead. */
function trouble({ observation: { tool, message, result: answer } }) {
  if (answer?.error) return h("p.notice.bad.text.trouble", message);
  return (
    tool === "close_shift" && answer?.news && h("p.notice.trouble", "The shift is still open, because of the news.")
  );
}
