// Calls the API. Paths are relative, so the page works under any prefix behind a proxy.

import { objectText } from "./json.js";
import { askForToken, session } from "./session.js";

const DEADLINE_MS = 10_000;

export class ApiError extends Error {
  /** `status` is 0 if the scheduler itself gave no answer. `others` are more faults of the same input. */
  constructor(status, { field = "", message, others = [] }) {
    super(message);
    Object.assign(this, { status, field, faults: [{ field, message }, ...others] });
  }

  /** Whether a write that ended so may have been made all the same. */
  get leavesDoubt() {
    return this.status === 0 || this.status >= 500;
  }
}

/** Sends and returns JSON as text. If a token is wanted, it asks for one and goes on. `signal` takes the place of the deadline. */
export async function send(method, path, body, signal) {
  for (;;) {
    const { token } = session;
    try {
      return await exchange(method, path, body, token, signal);
    } catch (error) {
      if (error.status !== 401) throw error;
      if (token === session.token && !(await askForToken(introduce))) throw new ApiError(401, { message: "You are not signed in." });
    }
  }
}

async function exchange(method, path, body, token, signal = AbortSignal.timeout(DEADLINE_MS)) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  // A header holds bytes, one to a character.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  let response, text;
  try {
    response = await fetch(path, { method, headers, body, signal });
    text = await response.text();
  } catch {
    throw new ApiError(0, { message: signal.aborted ? `The scheduler did not answer within ${DEADLINE_MS / 1000} s.` : "The scheduler cannot be reached." });
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (isJson && (response.ok || path === "ready")) return text;
  const ours = isJson && JSON.parse(text).error;
  throw ours?.message ? new ApiError(response.status, ours) : new ApiError(0, { message: `Something other than the scheduler answered, with status ${response.status}.` });
}

/** Reads without asking for a token. */
export const peek = async (path) => JSON.parse(await exchange("GET", path, undefined, session.token));

/** Who the scheduler takes the holder of a token for. */
const introduce = async (token) => JSON.parse(await exchange("GET", "info", undefined, token)).token;

export const filled = (query) => Object.fromEntries(Object.entries(query).filter(([, value]) => value));

export const get = async (path, query = {}) => JSON.parse(await send("GET", `${path}?${new URLSearchParams(filled(query))}`));

export const post = async (path, body) => JSON.parse(await send("POST", path, JSON.stringify(body)));

/** The id goes in the query, because browsers rewrite "." and ".." in a path. */
export const timerText = (id) => send("GET", `api/timers/-?${new URLSearchParams({ id })}`);

export const countTag = (tag) => get("api/tags/-", { id: tag });

/** Applies a command and returns its reply. `raw` maps more names to JSON text. */
export async function command(fields, raw = [], dryRun = false) {
  const all = new Map([...Object.entries(filled(fields)).map(([name, value]) => [name, JSON.stringify(value)]), ...raw]);
  const reply = JSON.parse(await send("POST", `api/commands?dry_run=${dryRun}`, objectText(all)));
  if (reply.status === "rejected") throw new ApiError(400, reply.error);
  return reply;
}

/** The reply that a command would get. Nothing is changed. */
export const rehearse = (fields, raw) => command(fields, raw, true);

export const preview = async (schedule, after = null) =>
  JSON.parse(await send("POST", "api/preview", `{"schedule":${schedule},"after":${JSON.stringify(after)}}`));

/** A name that nothing else has. `crypto.randomUUID` is missing from pages served over plain HTTP. */
export const randomName = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
