// Plays an episode from this tab. Its record is built from the replies, since a play-only key cannot read records.

import * as api from "./api.js";
import { getStored, setStored } from "./storage.js";

const records = new Map();
const create = api.idempotentPost();

export async function start(request) {
  const { id, observation } = await create("v1/episodes", request);
  records.set(id, { ...request, id, tags: [], first_observation: observation, steps: [], grade: null, ending: null });
  return id;
}

export const open = async (id) => records.get(id) ?? api.episode(id);

/** `by` names who chose the action, if the person did not. */
export async function play(record, action, by) {
  // The step number makes it safe to send again after a lost reply.
  const body = { action, step: record.steps.length + 1, by };
  const { grade, ending, id, ...step } = await api.post(`v1/episodes/${record.id}/steps`, body);
  record.steps.push({ ...step, action, by });
  Object.assign(record, { grade, ending });
}

export async function end(record) {
  const { grade, ending, total_reward } = await api.post(`v1/episodes/${record.id}/end`);
  Object.assign(record, { grade, ending, total_reward });
}

/** Reloads the record after another client has stepped or ended the episode. */
export async function refresh(record) {
  Object.assign(record, await api.episode(record.id));
}

/** The episode that this tab last left unfinished, or null. The history lists it only once it has ended. */
export const bookmarked = () => JSON.parse(getStored("unfinished"));

export function bookmark({ id, env, task, grade }) {
  if (!grade) setStored("unfinished", JSON.stringify({ id, env, task }));
  else if (bookmarked()?.id === id) setStored("unfinished", null);
}

/** The server's models and mode. A play-only key may not read them, so it gets defaults. */
export async function server() {
  try {
    return await api.get("v1/server");
  } catch (error) {
    if (error.code === "play_only") return { local: false, playOnly: true };
    throw error;
  }
}
