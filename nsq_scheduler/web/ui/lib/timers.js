// What pages need to know about a timer as the API shows it.

import { preview } from "./api.js";

const SHOWN_TIMES = 5;

export const isLive = (timer) => timer.state === "scheduled" || timer.state === "paused";

/** A failed one-shot takes a change too, so that its run can be retried with it. */
export const isEditable = (timer) => isLive(timer) || timer.state === "failed";

export const repeats = ({ schedule }) => Boolean(schedule?.every || schedule?.cron || schedule?.rrule);

/** Its next few times. They go on from `next_at`, so they keep its grid, and stop at `max_runs`. */
export async function nextTimes(timer) {
  const { schedule, next_at, runs, state } = timer;
  if (state !== "scheduled" || !next_at) return [];
  const left = Math.min((schedule?.max_runs ?? Infinity) - runs, SHOWN_TIMES);
  if (!repeats(timer) || left <= 1) return [next_at];
  try {
    return [next_at, ...(await preview(JSON.stringify(schedule), next_at)).next].slice(0, left);
  } catch (error) {
    if (error.status === 400) return [next_at]; // The schedule has no time after that one.
    throw error;
  }
}
