// Office: an inbox, an editable table, or tickets to decide.

import { field, form, input, menu } from "../components/controls.js";
import { badge, card, facts, table } from "../components/layout.js";
import { h } from "../lib/dom.js";
import { title, words } from "../lib/format.js";
import { fieldsAsText } from "./generic.js";
import { answerForm, ticketOf } from "./ticket.js";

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
    const label = `${column} of ${row_id}`;
    const box = input("value", { value, "aria-label": label, "data-key": label, class: column });
    const save = h("button.save", { "aria-label": `Save ${label}` }, "Save");
    return form("editor", (values) => act({ type: "correct_cell", row_id, column, ...values }), box, save);
  };
  const who = (row) => [h("span.whole", row.name), h("small", `${row.row_id} · ${row.country}`)];
  return card(
    "Customer table",
    h("p.muted", info.objective, act && " Edit a cell and press Enter.", " Answered cells are marked."),
    h(".sheet", table("Customers", [["Customer", who], ...EDITABLE.map((each) => [title(each), cell(each)])], dataset)),
  );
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
