// Reads an episode's record.

export const observationAt = (record, step) => (step ? record.steps[step - 1].observation : record.first_observation);

/** The return after each step, from 0. */
export function returns(steps) {
  const totals = [0];
  for (const { reward } of steps) totals.push(totals.at(-1) + reward);
  return totals;
}

/** Like `returns`. If the episode ended without a final step, the last value also includes the settlement. */
export function settledReturns({ steps, grade, total_reward }) {
  const totals = returns(steps);
  return grade && !steps.at(-1)?.done ? [...totals.slice(0, -1), total_reward] : totals;
}
