// The ticket queue, and one ticket with its conversation, its records and the calls that settle it.

import { badge, card, count, h, muted, words } from "../../static/view-kit.js";
import { callForm, callPicker } from "./call-forms.js";
import { handbook } from "./handbook.js";
import { callButton } from "./parts.js";
import { otherRecords, recordsOf } from "./records.js";

const READS = ["get_order", "get_customer", "get_product", "list_orders", "get_ticket"];
const WRITES = [
  "refund",
  "give_credit",
  "send_replacement",
  "cancel_order",
  "hold_order",
  "release_order",
  "change_address",
  "change_due_day",
  "change_item",
  "correct_stock",
];

const statusBadge = ({ status = "open", unsure }) =>
  unsure ? badge("unsure", "warn") : badge(status, status === "open" ? "live" : "plain");

export function tickets(desk) {
  const { notes, memory, record } = desk;
  const ticket = notes.tickets[memory.ticket];
  const records = ticket && recordsOf(desk, ticket);
  const unseen =
    desk.observation.open_tickets - Object.values(notes.tickets).filter((each) => each.status === "open").length;
  return [
    (unseen > 0 || Object.keys(notes.tickets).length > 1) && queue(desk, unseen),
    h(
      ".counter",
      h(
        ".stack",
        ticket ? conversation(desk, ticket) : card(null, muted("No ticket has been opened.")),
        card(
          "Records",
          !desk.call && !records?.shown.some(Boolean) && muted("Nothing has been looked up for this ticket."),
          records?.node,
          callPicker(desk, "Look up", READS, ticket),
          otherRecords(desk, records?.shown),
        ),
        ticket && desk.call && decision(desk, ticket, records.defaults),
      ),
      handbook(record.first_observation.handbook),
    ),
  ];
}

function queue(desk, unseen) {
  const { notes, memory, redraw, call } = desk;
  const entry = (ticket) => {
    const { ticket_id, text, starts } = ticket;
    const onclick = () => {
      memory.ticket = ticket_id;
      redraw();
      if (!text) call?.("get_ticket", { ticket_id });
    };
    return h(
      "button.ticket",
      { type: "button", onclick, "data-key": ticket_id, "aria-pressed": String(ticket_id === memory.ticket) },
      h("span.row.apart", h("strong", ticket_id), statusBadge(ticket)),
      h("small.preview", text ?? starts ?? "Not read yet"),
    );
  };
  const page = (_, index) => callButton(desk, `List page ${index + 1}`, "list_tickets", { page: index + 1 });
  const known = Object.values(notes.tickets);
  return card(
    null,
    h(
      ".row.apart",
      h(
        ".row",
        h("h2", "Queue"),
        muted(
          unseen > 0
            ? `${count(unseen, "open ticket")} not listed yet`
            : call && "Opening an unread ticket costs a step.",
        ),
      ),
      h(".row", Array.from({ length: notes.pages }, page)),
    ),
    known.length > 0 && h(".queue", { "data-key": "queue" }, known.map(entry)),
  );
}

function conversation(desk, ticket) {
  const { ticket_id, channel, customer_id, text, exchanges = [], status, clause, note, unsure } = ticket;
  const bubble = (side, speaker, said) => h("p.text.bubble", { class: side }, h("span.unseen", `${speaker}: `), said);
  const exchange = ({ agent, customer }) => [
    bubble("ours", "You", words(agent)),
    bubble("theirs", "Customer", customer),
  ];
  const reread = callButton(desk, text ? "Read it again" : "Read it", "get_ticket", { ticket_id });
  const isClosed = status && status !== "open";
  return card(
    null,
    h(
      ".row.apart",
      h(".row", h("h2", ticket_id), muted([channel, customer_id].filter(Boolean).join(" · "))),
      statusBadge(ticket),
    ),
    h(
      ".stack.tight.thread",
      text ? bubble("theirs", "Ticket", text) : h(".row", muted("It has not been read."), reread),
      exchanges.map(exchange),
      isClosed && bubble("ours", "You", [`Closed as ${status}`, clause && ` under clause ${clause}`, ". ", note]),
    ),
    unsure && h(".notice.row.apart", "Closing it timed out.", reread),
    channel !== "staff" &&
      h(
        ".talk",
        ["ask", "offer", "confirm"].map((tool) => callForm(desk, tool, ticket)),
      ),
  );
}

function decision(desk, ticket, defaults) {
  return h(
    "section.card.decision",
    h("h2", "Decision"),
    callPicker(desk, "Change", WRITES, ticket, defaults),
    callForm(desk, "close_ticket", ticket),
  );
}
