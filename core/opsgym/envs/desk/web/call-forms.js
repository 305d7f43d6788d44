// Forms for the tools that the task offers, made from their schemas.

import { field, form, h, input, menu, select, title } from "../../static/view-kit.js";

const schemaOf = ({ detail }, tool) => detail?.tools.find((each) => each.name === tool);

/** The form leaves out the ticket's id, unless `defaults` is given. `lead` goes before its fields. */
export function callForm(desk, tool, ticket, defaults, lead) {
  const schema = schemaOf(desk, tool);
  if (!schema) return null;
  const { properties, required } = schema.parameters;
  const names = Object.keys(properties).filter((name) => defaults || name !== "ticket_id");
  const isText = (name) => properties[name].type === "string";

  function control(name) {
    const { type, enum: listed } = properties[name];
    const choices = name === "region_id" ? desk.observation.regions : listed;
    const common = { required: required.includes(name), "data-key": `${ticket?.ticket_id}.${tool}.${name}` };
    if (choices) return menu(name, choices, common);
    if (!isText(name)) return input(name, { type: "number", step: type === "integer" ? 1 : 0.01, ...common });
    return input(name, { value: defaults?.[name], ...common });
  }
  function send(values) {
    const given = names.filter((name) => values[name] !== "");
    const parameters = given.map((name) => [name, isText(name) ? values[name] : Number(values[name])]);
    desk.call(tool, { ...(!defaults && { ticket_id: ticket.ticket_id }), ...Object.fromEntries(parameters) });
  }
  const label = (name) => title(name) + (required.includes(name) ? "" : " (optional)");
  return form(
    "inline",
    send,
    lead,
    names.map((name) => field(label(name), control(name))),
    h("button.calls", { title: schema.description }, title(tool)),
  );
}

/** A menu of tools, with the form of the one that is chosen. */
export function callPicker(desk, label, tools, ticket, defaults = {}) {
  const offered = tools.filter((tool) => schemaOf(desk, tool));
  if (!offered.length) return null;
  const { memory } = desk;
  const slot = `${label} ${ticket?.ticket_id}`;
  const onchange = ({ target }) => {
    memory.chosen[slot] = target.value;
    desk.redraw();
  };
  const chosen = memory.chosen[slot];
  const picker = field(label, select(null, [["", "Choose"], ...offered], chosen, { onchange }));
  if (!chosen) return h(".inline", picker);
  return h(
    ".stack.tight",
    callForm(desk, chosen, ticket, defaults, picker),
    h("small", schemaOf(desk, chosen).description),
  );
}
