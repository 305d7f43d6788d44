// Office: an inbox, an editable table, or tickets to decide.

import {
  badge,
  button,
  card,
  facts,
  field,
  fieldsAsText,
  form,
  h,
  menu,
  table,
  title,
  words,
} from "../../static/view-kit.js";
import { answerForm, ticketOf } from "../triage/ticket.js";

const EDITABLE = ["email", "phone", "date"];

export const summarise = ({ type, ...rest }) => ({ name: type, detail: fieldsAsText(rest) });

export function draw(given) {
  const { emails, dataset } = given.observation;
  return emails ? inbox(given) : dataset ? sheet(given) : tickets(given);
}

/** The first item is open. An item's key changes when it becomes the first, so that it opens then. */
function item(id, index, summary, content) {
  return h("details", { "data-key": `${id}.${!index}`, open: !index }, h("summary", summary), h(".stack", content));
}

function finished(label, entries) {
  return (
    entries.length > 0 &&
    card(
      label,
      h(
        ".row",
        entries.map((each) => badge(each)),
      ),
    )
  );
}

function inbox({ observation: { emails, triaged, directory, info }, act, detail }) {
  const filing = ({ email_id }) => {
    const { category, priority } = detail.tools[0].parameters.properties;
    const choices = { category: category.enum, priority: priority.enum };
    const choose = (name) => field(title(name), menu(name, choices[name], { "data-key": `${email_id}.${name}` }));
    const file = ({ category, priority }) => act({ type: "triage_email", email_id, category, priority: +priority });
    return form("inline", file, choose("category"), choose("priority"), h("button", "File"));
  };
  const mail = (each, index) =>
    item(
      each.email_id,
      index,
      [h("strong", each.subject), h("span.preview", each.sender)],
      [
        h("small", [each.email_id, each.sender, each.received].join(" · ")),
        h("p.text.letter", each.body),
        act && filing(each),
      ],
    );
  const known = (names) => Object.entries(names).map(([name, domain]) => h("", `${name} (${domain})`));
  const filed = ([id, { category, priority }]) => `${id}: ${category}, priority ${priority}`;
  return [
    card(`Inbox (${emails.length})`, h("p.muted", info.objective), h(".items", emails.map(mail))),
    finished("Filed", Object.entries(triaged).map(filed)),
    card(
      "Directory",
      facts(
        ["We are", `${directory.us} (${directory.domain})`],
        ["Key accounts", known(directory.key_accounts)],
        ["Suppliers", known(directory.suppliers)],
      ),
    ),
  ];
}

function sheet({ observation: { dataset, cleaned_cells, info }, act }) {
  const cell = (column) => (row) => {
    const { row_id, [column]: value } = row;
    const answered = cleaned_cells.includes(`${row_id}.${column}`);
    if (!act || answered) return h(answered ? "mark" : "span", { class: "cell" }, value);
    return editor(`${column} of ${row_id}`, value, (typed) =>
      act({ type: "correct_cell", row_id, column, value: typed }),
    );
  };
  const who = (row) => [h("span", row.name), h("small", `${row.row_id} · ${row.country}`)];
  return card(
    "Customer table",
    h("p.muted", info.objective, act && " Edit a cell, and press Enter to save it.", " Answered cells are marked."),
    h(".sheet", table("Customers", [["Customer", who], ...EDITABLE.map((each) => [title(each), cell(each)])], dataset)),
  );
}

/** Saving costs a step and is final, so leaving a cell does not save it. It shows as unsaved instead. */
function editor(label, value, save) {
  const box = h("textarea", { rows: 1, spellcheck: "false", "aria-label": label, "data-key": label }, value);
  // A hidden copy of the text gives the box its height, so that a long cell wraps and is never cut.
  const copy = h("span.cell", { "aria-hidden": "true" }, value);
  const setText = (text) => {
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const undo = () => {
    box.focus();
    setText(value);
  };
  const unsaved = h(
    ".row.unsaved",
    { hidden: true },
    badge("not saved", "warn"),
    h("button.quiet", { "aria-label": `Save ${label}` }, "Save"),
    button("Undo", undo, { class: "quiet", "aria-label": `Undo the edit of ${label}` }),
  );
  box.addEventListener("input", () => {
    copy.textContent = box.value;
    unsaved.hidden = box.value === value;
  });
  box.addEventListener("keydown", (event) => {
    if (event.key === "Escape") undo();
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (!unsaved.hidden) box.form.requestSubmit();
  });
  return form("editor", () => save(box.value), h(".box", copy, box), unsaved);
}

function tickets({ observation: { tickets: waiting, handled_tickets, info }, act, detail }) {
  const decision = ({ ticket_id }) =>
    detail.tools
      .filter((tool) => tool.parameters.properties.ticket_id)
      .map((tool) =>
        answerForm(tool, ticket_id, (fields) =>
          act({ type: "support_decision", ticket_id, intent: tool.name, ...fields }),
        ),
      );
  const one = (each, index) =>
    item(
      each.ticket_id,
      index,
      [h("strong", each.ticket_id), h("span.preview", each.subject)],
      [ticketOf(each, each.customer), act && decision(each)],
    );
  return [
    card(`Tickets (${waiting.length})`, h("p.muted", info.objective), h(".items", waiting.map(one))),
    finished(
      "Decided",
      Object.entries(handled_tickets).map(([id, intent]) => `${id}: ${words(intent)}`),
    ),
  ];
}
