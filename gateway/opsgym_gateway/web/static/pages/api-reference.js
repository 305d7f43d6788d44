// The API reference, drawn from an OpenAPI document: the gateway's, or with `env` that environment's.

import { badge, card, fold, heading, link, table } from "../components/layout.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";

export default async function apiReference({ query }) {
  const env = query.get("env")?.match(/^[\w-]+(\/[\w-]+)*$/)?.[0];
  const base = env ? `envs/${env}/` : "";
  const { info, paths, components } = await api.get(`${base}openapi.json`);
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path: `/${base}${path.slice(1)}`, method, ...operation })),
  );
  const tagOf = (operation) => operation.tags?.[0] ?? "other";
  const entry = (operation) => {
    const { method, path, description = "" } = operation;
    const title = [
      badge(method.toUpperCase(), method === "get" ? "plain" : "live"),
      h("code", path),
      h("span.preview.minor", prose(description.split(". ")[0])),
    ];
    return fold(method + path, title, () => details(operation, components.schemas));
  };
  const section = (tag) => card(tag, h(".items", operations.filter((each) => tagOf(each) === tag).map(entry)));
  const about = [
    h("span", `${info.title} ${info.version}`),
    h("span", "Send a key as ", h("code", "Authorization: Bearer KEY")),
    env
      ? link("The gateway's own routes", to("api"))
      : h("span", "OpenEnv and MCP are at ", h("code", "/envs/NAME/docs")),
  ];
  return [
    heading("API reference", about, h("a.button", { href: `${base}openapi.json` }, "openapi.json")),
    [...new Set(operations.map(tagOf))].map(section),
  ];
}

/** Backticks mark code. */
const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

function details({ description, parameters = [], requestBody, responses }, schemas) {
  const bodyOf = (holder) => Object.values(holder?.content ?? {})[0]?.schema;
  const part = (label, schema) => schema && [h("h3", label), schemaDetails(schema, schemas, label)];
  const rows = parameters.map(({ name, required, schema, in: place }) => ({ name, required, schema, place }));
  return [
    h("p", prose(description)),
    rows.length > 0 && [h("h3", "Parameters"), fields("Parameters", rows)],
    part("Body", bodyOf(requestBody)),
    Object.entries(responses).map(([status, reply]) => status !== "5XX" && part(`Reply ${status}`, bodyOf(reply))),
  ];
}

const nameOf = (reference) => reference.split("/").at(-1);

/** A schema's fields, and a collapsible section for each schema that they refer to. */
function schemaDetails(given, schemas, label) {
  const schema = given.$ref ? schemas[nameOf(given.$ref)] : given;
  const rows = Object.entries(schema.properties ?? {}).map(([name, each]) => ({
    name,
    required: schema.required?.includes(name),
    schema: each,
  }));
  const named = new Set([...JSON.stringify(schema).matchAll(/"\$ref":"([^"]+)"/g)].map(([, each]) => each));
  return [
    rows.length ? fields(label, rows) : h("p", h("code", typeOf(schema))),
    [...named].map(($ref) => fold($ref, h("code", nameOf($ref)), () => schemaDetails({ $ref }, schemas, nameOf($ref)))),
  ];
}

function fields(label, rows) {
  const name = ({ name, required, place }) => [
    h("code.whole", name),
    h("small", [place, required && "required"].filter(Boolean).join(", ")),
  ];
  const meaning = ({ schema }) => [
    h("code", typeOf(schema), (schema.default ?? null) !== null && ` = ${JSON.stringify(schema.default)}`),
    schema.description && h("", prose(schema.description)),
  ];
  return table(
    label,
    [
      ["Name", name],
      ["Type and meaning", meaning],
    ],
    rows,
  );
}

function typeOf({ $ref, anyOf, enum: choices, type, items, additionalProperties: values }) {
  if ($ref) return nameOf($ref);
  if (anyOf || choices) return (anyOf?.map(typeOf) ?? choices.map((each) => JSON.stringify(each))).join(" | ");
  if (items) return `list of ${typeOf(items)}`;
  return values?.constructor === Object ? `map of ${typeOf(values)}` : (type ?? "any");
}
