// Requests to the sidecar. The token lives in this tab only.

const TOKEN = "densewatch-token";
const TIMEOUT_MS = 30_000;

/** `status` is absent if no answer came. `fields` has a message for each field of the request that is at fault. */
export class ApiError extends Error {
  constructor(message, status, fields) {
    super(message);
    Object.assign(this, { status, fields });
  }
}

export const savedToken = () => sessionStorage.getItem(TOKEN);
export const saveToken = (token) => sessionStorage.setItem(TOKEN, token);

/** A path in which each inserted value stays one segment. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export async function request(method, target, { body, token = savedToken(), timeout = TIMEOUT_MS } = {}) {
  let response, answer;
  try {
    // The address is relative, so that the page also works under a proxy's prefix.
    response = await fetch(`v1/${target}`, {
      method,
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(timeout),
    });
    if (response.status === 204) return null;
    answer = response.headers.get("content-type")?.includes("json") ? await response.json() : null;
  } catch (error) {
    throw new ApiError(
      error.name === "TimeoutError"
        ? `The API did not answer within ${timeout / 1000} s.`
        : "The API cannot be reached. Check that it runs, and your connection to it.",
    );
  }
  if (response.ok && answer) return answer;
  const detail =
    answer?.detail ?? `something other than the API answered, with HTTP status ${response.status}`;
  throw new ApiError(`${detail[0].toUpperCase()}${detail.slice(1)}.`, response.status, answer?.fields);
}

export function get(target, parameters = {}, options = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return request("GET", `${target}?${new URLSearchParams(given)}`, options);
}
