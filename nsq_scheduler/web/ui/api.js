// Calls the API. Paths are relative, so the page works under any prefix behind a proxy.

import { objectText } from "./json.js";

const TOKEN_KEY = `token:${location.pathname}`;

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (value) => sessionStorage.setItem(TOKEN_KEY, value),
  clear: () => sessionStorage.removeItem(TOKEN_KEY),
};

export class ApiError extends Error {
  constructor(status, { field, message }) {
    super(message);
    Object.assign(this, { status, field });
  }
}

/** Sends and returns JSON as text. */
export async function send(method, path, body) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  // A header holds bytes, one to a character.
  if (token.get()) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get()))}`;
  let response, text;
  try {
    response = await fetch(path, { method, headers, body });
    text = await response.text();
  } catch {
    throw new ApiError(0, { field: "", message: "The scheduler cannot be reached." });
  }
  if (response.ok) return text;
  const ours = response.headers.get("Content-Type") === "application/json" && JSON.parse(text).error;
  throw new ApiError(response.status, ours || { field: "", message: `The server answered ${response.status}.` });
}

export const get = async (path, query = {}) => JSON.parse(await send("GET", `${path}?${new URLSearchParams(query)}`));

/** Applies a command and returns its reply. `fields` maps more names to JSON text. */
export async function command(type, id, fields = []) {
  const all = new Map([["type", JSON.stringify(type)], ["id", JSON.stringify(id)], ...fields]);
  const reply = JSON.parse(await send("POST", "api/commands", objectText(all)));
  if (reply.error) throw new ApiError(400, reply.error);
  if (reply.status === "not_found") {
    throw new ApiError(404, { field: "", message: `This timer is ${reply.timer?.state ?? "gone"}.` });
  }
  return reply;
}

export const preview = async (schedule, after = null) =>
  JSON.parse(await send("POST", "api/preview", `{"schedule":${schedule},"after":${JSON.stringify(after)}}`));

export const timerPath = (id) => `api/timers/${encodeURIComponent(id)}`;

/** A stored timer's next five times at most. They go on from `next_at`, so they keep its grid. */
export async function nextTimes({ schedule, next_at, runs, state }) {
  if (state !== "scheduled" || !next_at) return [];
  const left = Math.min((schedule.max_runs ?? Infinity) - runs, 5);
  if (!(schedule.every || schedule.cron) || left === 1) return [next_at];
  try {
    return [next_at, ...(await preview(JSON.stringify(schedule), next_at)).next].slice(0, left);
  } catch (error) {
    if (error.status === 400) return [next_at]; // The schedule has no time after that one.
    throw error;
  }
}
