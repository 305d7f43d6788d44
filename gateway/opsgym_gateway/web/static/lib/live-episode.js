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

export async function open(id) {
  const copy = JSON.parse(getStored("record"));
  return records.get(id) ?? (copy?.id === id ? copy : api.episode(id));
}

/** The server may have played a move whose reply was lost. Sending it again is safe, and gets the first reply. */
async function send(path, body) {
  try {
    return await api.post(path, body);
  } catch (error) {
    if (![0, 502, 504].includes(error.status)) throw error;
    return api.post(path, body);
  }
}

/** `by` names who chose the action, if the person did not. */
export async function play(record, action, by) {
  const body = { action, step: record.steps.length + 1, by };
  const { grade, ending, id, ...step } = await send(`v1/episodes/${record.id}/steps`, body);
  record.steps.push({ ...step, action, by });
  Object.assign(record, { grade, ending });
}

export async function end(record) {
  const { grade, ending, total_reward } = await send(`v1/episodes/${record.id}/end`);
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

/** Keeps a copy for a reload, which a play-only key needs because it cannot read the record again. */
export const keepCopy = (record) => setStored("record", JSON.stringify(record));

/** Drops what this tab holds of its episodes, when the key changes. */
export function forgetEpisodes() {
  records.clear();
  for (const name of ["unfinished", "record"]) setStored(name, null);
}

export const playerName = () => getStored("player") ?? "human";
export const setPlayerName = (name) => setStored("player", name, true);

/** The server's models and mode. A play-only key may not read them, so it gets defaults. */
export async function server() {
  try {
    return await api.get("v1/server");
  } catch (error) {
    if (error.code === "play_only") return { local: false, playOnly: true };
    throw error;
  }
}
