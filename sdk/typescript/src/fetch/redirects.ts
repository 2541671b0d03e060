/** Follows redirects by the rules of the Fetch standard. The host checks the grants of each hop. */

import { Failure, hostFailure } from "../failure.ts";
import { host, type HttpRequest, type HttpResponse } from "../host.ts";

const MAX_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const BODY_HEADERS = ["content-encoding", "content-language", "content-location", "content-type"];
/**
 * The standard names only `Authorization`, but many APIs take their credentials in a header of
 * their own, such as `X-Auth-Token` or `X-Api-Key`.
 */
const CREDENTIALS = /auth|cookie|credential|key|pass|secret|session|signature|ticket|token/;

/** The last response, and the URL that gave it. */
export interface Exchange {
  response: HttpResponse;
  url: string;
  redirected: boolean;
}

/** Sends a request, and then those that its redirects ask for. */
export async function follow(
  first: HttpRequest,
  { redirect: mode, signal }: Pick<Request, "redirect" | "signal">,
): Promise<Exchange> {
  let request = first;
  for (let redirects = 0; ; redirects++) {
    signal.throwIfAborted();
    const url = request.url.replace(/#.*/, "");
    const response = await send({ ...request, url }, redirects > 0 && !isReadOnly(first));
    const exchange = { response, url, redirected: redirects > 0 };
    if (mode === "manual" || !REDIRECTS.includes(response.status)) return exchange;
    if (mode === "error") throw refusal(response, "the request allows none");
    const target = locationOf(response, url);
    if (!target) return exchange;
    if (redirects === MAX_REDIRECTS) throw refusal(response, `${MAX_REDIRECTS} came before it`);
    request = redirected(request, response.status, target);
  }
}

/** The code `not-sent` promises that nothing has happened, which an earlier hop may make untrue. */
async function send(request: HttpRequest, mayHaveActed: boolean): Promise<HttpResponse> {
  try {
    return await host().send(request);
  } catch (error) {
    if (!mayHaveActed || !(error instanceof Failure) || error.code !== "not-sent") throw error;
    throw hostFailure("unknown-outcome", `cannot follow the server's redirect: ${error.message}`);
  }
}

export function isReadOnly({ method }: HttpRequest): boolean {
  return method === "GET" || method === "HEAD";
}

function locationOf(response: HttpResponse, base: string): URL | undefined {
  const values = response.headers.filter(([name]) => name === "location").map(([, value]) => value);
  const [location, ...others] = new Set(values);
  if (location === undefined) return undefined;
  if (others.length) throw refusal(response, "it has several locations");
  let url;
  try {
    url = new URL(location, base);
  } catch {
    throw refusal(response, "its location is no URL");
  }
  if (!["http:", "https:"].includes(url.protocol)) {
    throw refusal(response, "its location is neither http nor https");
  }
  if (url.username || url.password) throw refusal(response, "its location has credentials");
  return url;
}

/** Returns the request for the next hop. */
function redirected(request: HttpRequest, status: number, target: URL): HttpRequest {
  const next = { ...request, url: target.href };
  if (status === 303 ? !isReadOnly(request) : status < 303 && request.method === "POST") {
    next.method = "GET";
    next.body = new Uint8Array();
    next.headers = next.headers.filter(([name]) => !BODY_HEADERS.includes(name));
  }
  if (target.origin !== new URL(request.url).origin) {
    next.headers = next.headers.filter(([name]) => !CREDENTIALS.test(name));
    next.tls = {};
  }
  return next;
}

/** The message leaves the location out, whose query may hold a credential. */
function refusal({ status }: HttpResponse, problem: string): Failure {
  const message = `cannot follow the server's redirect (${status}): ${problem}`;
  return new Failure("InvalidRedirect", message, { status });
}
