// Asks the gateway for data.

/** Failure is why there is no data. */
export class Failure extends Error {
  /** @param {string} message @param {number} status that of HTTP, or 0 if there was no answer */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} table @param {string} [rest] */
export const tablePath = (table, rest = "") => `tables/${encodeURIComponent(table)}${rest}`;

/**
 * Returns the answer, or a Failure. It throws nothing.
 * @template T @param {string} path below page/data/ @param {AbortSignal} signal @returns {Promise<T | Failure>}
 */
export async function get(path, signal) {
  // An address that came with a password cannot be fetched from, so the path is made absolute without it.
  const url = `${location.origin}${location.pathname}page/data/${path}`;
  try {
    const response = await fetch(url, { cache: "no-store", signal });
    // A proxy's own page of an error is no JSON.
    const isJSON = response.headers.get("Content-Type")?.includes("json");
    const body = isJSON ? await response.json() : null;
    if (response.ok && body) return body;
    return new Failure(body?.error?.message ?? `HTTP status ${response.status}, with no data`, response.status);
  } catch {
    return new Failure("lakemill does not answer", 0);
  }
}
