// An evaluation's episodes in progress, with the steps of one of them as they arrive.

import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, onChange } from "../lib/dom.js";
import { count, short, signed, words } from "../lib/format.js";
import { button } from "./controls.js";
import { loadView } from "./environment-view.js";
import { card, link, muted } from "./layout.js";
import { resultBadge } from "./outcome.js";
import { stepCard } from "./step.js";

export function feed(evaluation) {
  const [list, caption] = [h(".stack.tight.running"), h(".row")];
  const log = h(".log", { tabindex: 0, role: "group", "aria-label": "Steps, newest first" });
  let followed = null;
  let shown = null;
  let keepFollowing = false;

  const choice = ({ id, task, step_count, total_reward }) => {
    const about = h("small", `${count(step_count, "step")}, return ${signed(total_reward)}`);
    const follow = () => {
      [followed, keepFollowing] = [id, true];
    };
    return button([words(task), about], follow, { "data-key": id, "aria-pressed": String(id === followed) });
  };
  const showList = onChange(list, ({ items }) => (items.length ? items.map(choice) : muted("Waiting for an episode.")));
  const showCaption = onChange(caption, ({ id, task, grade, ending }) => [
    link(`${words(task)} ${short(id)}`, to(`episodes/${id}`)),
    resultBadge({ grade, ending }),
  ]);

  async function refresh() {
    const { items } = await api.get(`v1/evaluations/${evaluation}/running`);
    const isRunning = () => items.some(({ id }) => id === followed);
    if (!keepFollowing && !isRunning()) followed = items[0]?.id ?? (await newest());
    // An episode that ends is followed for one more poll, so that its last steps are shown.
    keepFollowing = isRunning();
    showList({ items, followed });
    if (!followed) return;
    const record = await api.episode(followed);
    await loadView(record.env);
    if (record.id !== shown?.id) fill(log);
    shown = record;
    showCaption({ id: record.id, task: record.task, grade: record.grade, ending: record.ending });
    for (const step of record.steps.slice(log.children.length)) log.prepend(stepCard(record.env, step));
  }

  /** A built-in agent can finish its episodes between two polls. */
  const newest = async () => (await api.get("v1/episodes", { evaluation, limit: 1 })).items[0]?.id ?? null;

  return { node: card("Live", h(".feed", list, h(".stack.tight", caption, log))), refresh };
}
