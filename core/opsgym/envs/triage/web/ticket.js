// A support ticket and its customer, and the form for answering it, as triage and office both show them.

import { badge, count, facts, field, form, h, input, menu, title, words } from "../../static/view-kit.js";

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

/** A form for a tool's typed fields and its optional note. The form has no control for the ticket's id. */
export function answerForm({ name: tool, parameters }, ticketId, send) {
  const schemas = Object.entries(parameters.properties).filter(([name]) => name !== "ticket_id");
  const control = ([name, schema]) => {
    const keyed = { "data-key": `${ticketId}.${tool}.${name}` };
    if (schema.enum) return field(title(name), menu(name, schema.enum, keyed));
    if (schema.type !== "string") {
      const number = { type: "number", min: 0, step: schema.type === "integer" ? 1 : 0.01, required: true };
      return field(title(name), input(name, { ...number, ...keyed }), schema.description);
    }
    return field(`${title(name)} (optional)`, h("textarea", { name, rows: 1, ...keyed }));
  };
  const answer = (values) => {
    const given = schemas.filter(([name]) => values[name] !== "");
    send(Object.fromEntries(given.map(([name, { type }]) => [name, type === "string" ? values[name] : +values[name]])));
  };
  return form("inline", answer, schemas.map(control), h("button", title(tool)));
}
