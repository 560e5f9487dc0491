// Requests to the sidecar. The token lives in this tab only.

const TOKEN = "densewatch-token";
const TIMEOUT_MS = 30_000;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const savedToken = () => sessionStorage.getItem(TOKEN);
export const saveToken = (token) => sessionStorage.setItem(TOKEN, token);

export async function request(method, path, { body, token = savedToken() } = {}) {
  // The address is relative, so that the page also works under a proxy's prefix.
  const response = await fetch(`v1/${path}`, {
    method,
    headers: {
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, detail ?? `HTTP status ${response.status}`);
}

export function get(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return request("GET", `${path}?${new URLSearchParams(given)}`);
}
