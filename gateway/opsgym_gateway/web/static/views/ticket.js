// A support ticket and its customer, as triage and office both show them.

import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { badge, facts } from "../parts/layout.js";

export function ticketOf(ticket, customer) {
  const earlier = customer.previous_tickets.map(({ about, status }) => `${about} (${status})`);
  const opened = `${ticket.created_at.slice(0, 16).replace("T", " ")} UTC`;
  return [
    h("h3", ticket.subject),
    h("small", [ticket.ticket_id, ticket.product, words(ticket.channel), opened].join(" · ")),
    h("p.text.letter", ticket.body),
    ticket.follow_up && h("p.text.letter", h("strong", "The customer adds: "), ticket.follow_up),
    facts(
      ["Customer", [customer.name, " ", badge(customer.tier, customer.tier === "standard" ? "plain" : "live")]],
      ["Email", customer.email],
      ["Account", `${count(customer.account_age_days, "day")} old, ${count(customer.total_tickets, "ticket")}`],
      ["Earlier", earlier.length > 0 && earlier.join("; ")],
    ),
  ];
}
