// Says in a line what sets an agent's setup apart, so that two runs of one model can be told apart.

import { words } from "./format.js";

const EXCERPT = 48;
const LEAD_IN = 12;

function commonLength(one, other) {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** Long prompts often share their start, so the excerpt begins just before this one parts from the most alike. */
function excerpt(prompt, others) {
  const unlike = others.filter((each) => each && each !== prompt);
  const parting = Math.max(0, ...unlike.map((each) => commonLength(prompt, each)));
  const start = parting < EXCERPT - LEAD_IN ? 0 : parting - LEAD_IN;
  return `${start ? "…" : ""}${prompt.slice(start, start + EXCERPT)}${start + EXCERPT < prompt.length ? "…" : ""}`;
}

/** `setup` is an evaluation or a leaderboard's entrant, and `all` are those that are shown with it. */
export function setupLine(setup, all = []) {
  const { models, sampling, system_prompt, external, dataset } = setup;
  const prompts = all.map((each) => each.system_prompt);
  return [
    dataset && `dataset ${dataset}`,
    ...Object.entries(models).map(([agent, model]) => model !== agent && `model ${model}`),
    external?.program && `program ${external.program}`,
    external?.digest && `digest ${external.digest.slice(0, 12)}`,
    ...Object.entries(sampling).map(([name, value]) => value !== null && `${words(name)} ${value}`),
    system_prompt && `prompt “${excerpt(system_prompt, prompts)}”`,
  ]
    .filter(Boolean)
    .join(" · ");
}
