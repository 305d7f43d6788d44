// An episode that is being played here. Its record is kept from the replies, since a play-only key cannot read one.

import * as api from "./api.js";
import { recall, remember } from "./memory.js";

const records = new Map();
const create = api.creator();

export async function start(request) {
  const { id, observation } = await create("v1/episodes", request);
  records.set(id, { ...request, id, tags: [], first_observation: observation, steps: [], grade: null, ending: null });
  return id;
}

export const open = async (id) => records.get(id) ?? api.episode(id);

/** `by` names who chose the action, if the person did not. */
export async function play(record, action, by) {
  // The number makes it safe to send again after a lost reply.
  const body = { action, step: record.steps.length + 1, by };
  const { grade, ending, id, ...step } = await api.post(`v1/episodes/${record.id}/steps`, body);
  record.steps.push({ ...step, action, by });
  Object.assign(record, { grade, ending });
}

export async function end(record) {
  const { grade, ending, total_reward } = await api.post(`v1/episodes/${record.id}/end`);
  Object.assign(record, { grade, ending, total_reward });
}

/** For when something else has stepped or ended it. */
export async function catchUp(record) {
  Object.assign(record, await api.episode(record.id));
}

/** The episode that this tab last left unfinished, or null. The history lists it only once it has ended. */
export const bookmarked = () => JSON.parse(recall("unfinished"));

export function bookmark({ id, env, task, grade }) {
  if (!grade) remember("unfinished", JSON.stringify({ id, env, task }));
  else if (bookmarked()?.id === id) remember("unfinished", null);
}

/** What the server offers, which is nothing more to a play-only key. */
export async function server() {
  try {
    return await api.get("v1/server");
  } catch (error) {
    if (error.code === "play_only") return { local: false, playOnly: true };
    throw error;
  }
}
