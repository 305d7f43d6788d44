// Triage: the queue and the ticket at its head, or one ticket of a dataset.

import {
  button,
  card,
  facts,
  field,
  fieldsAsText,
  form,
  h,
  menu,
  muted,
  observationAt,
  submit,
  title,
} from "../../static/view-kit.js";
import { answerForm, ticketOf } from "./ticket.js";

export function summarise({ action_type, labels, ...rest }) {
  return { name: action_type ?? "classify", detail: fieldsAsText({ ...labels, ...rest }) };
}

export const draw = (given) => (given.record.task === "dataset" ? datasetRow(given) : ticketQueue(given));

function datasetRow({ observation: { text, context, choices }, act }) {
  const choose = ([column, labels]) => {
    const options = labels.toSorted().map((label) => [label, label]);
    return field(column, menu(column, options, { "data-key": column }));
  };
  return [
    card("Ticket", h("p.text.letter", text), facts(...Object.entries(context).filter(([, value]) => value))),
    act &&
      card(
        "Your move",
        form("inline", (labels) => act({ labels }), Object.entries(choices).map(choose), submit("Classify")),
      ),
  ];
}

function ticketQueue({ observation, record, step, act, detail }) {
  const { current_ticket: ticket, customer, available_actions: available } = observation;
  const offered = act && detail.tools.filter((tool) => available.includes(tool.name));
  return [
    card("Queue", queue(observation, record, step)),
    card("Ticket", ticket ? ticketOf(ticket, customer) : muted("No ticket is open.")),
    act &&
      card(
        "Your move",
        offered.map((tool) => control(tool, ticket.ticket_id, act)),
      ),
  ];
}

function queue({ current_ticket, queue_position, total_in_queue }, record, step) {
  const seen = new Map();
  for (let each = 0; each <= step; each++) {
    const { queue_position: place, current_ticket: ticket } = observationAt(record, each);
    if (ticket) seen.set(place, ticket.ticket_id);
  }
  const slot = (_, index) => {
    const place = index + 1;
    const state = current_ticket && place === queue_position ? "open" : seen.has(place) ? "seen" : "waiting";
    return h("li", { class: state }, h("strong", seen.get(place) ?? `No. ${place}`), h("small", state));
  };
  return h("ol.queue", Array.from({ length: total_in_queue }, slot));
}

function control(tool, ticket, act) {
  const { name, description, parameters } = tool;
  const [[parameter, schema] = [], ...more] = Object.entries(parameters.properties);
  const play = (values) => act({ action_type: name, ...values });
  if (!parameter)
    return h(
      ".row",
      button(title(name), () => play()),
      h("small", description),
    );
  if (schema.enum && more.length === 0) {
    const choices = schema.enum.map((each) => button(title(each), () => play({ [parameter]: each })));
    return h("fieldset", h("legend", title(parameter)), h(".row", choices));
  }
  return answerForm(tool, ticket, play);
}
