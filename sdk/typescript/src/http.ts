/** Sends HTTP requests to the origins that `plugin.yaml` grants. */

import { decode, Mismatch } from "./decode.ts";
import { Failure, hostFailure } from "./failure.ts";
import { millis, type TlsOptions } from "./host.ts";
import { parse } from "./json.ts";
import { follow, type Exchange } from "./fetch/redirects.ts";
import { unpack } from "./fetch/unpack.ts";
import { shapeOf, type Schema } from "./schema.ts";

/** The standard options of `fetch`, plus a time limit and TLS options. */
export interface FetchOptions extends RequestInit, TlsOptions {
  /**
   * The time limit for a request and its response, and again for each redirect. The default is 30 seconds. A `signal` cannot abort a
   * request that has begun.
   */
  timeoutMs?: number;
}

/**
 * The headers that the host sets itself. Client libraries often set them too, so they are dropped.
 */
const HOST_HEADERS = ["host", "content-length", "connection", "transfer-encoding"];
const STATUSES_WITHOUT_BODY = [204, 205, 304];

/**
 * The standard `fetch` with a few more options. It is also a plugin's global one.
 *
 * Requests go one at a time, bodies are buffered, and none is retried. It follows redirects to the
 * origins that are granted, and unpacks gzip and deflate. It rejects with a `Failure`; if its code
 * is `unknown-outcome` or `too-large`, the server may have acted.
 */
export async function fetch(
  input: string | URL | Request,
  options: FetchOptions = {},
): Promise<Response> {
  const request = toRequest(input, options);
  const { timeoutMs, trustedCa, onlyCa, skipTlsVerification } = options;
  const { clientCertificate, serverName, pinnedCertificate } = options;
  const first = {
    method: request.method,
    url: request.url,
    headers: [...request.headers].filter(([name]) => !HOST_HEADERS.includes(name)),
    body: new Uint8Array(await request.arrayBuffer()),
    timeoutMs: timeoutMs === undefined ? undefined : millis(timeoutMs),
    tls: {
      trustedCa,
      onlyCa,
      skipTlsVerification,
      clientCertificate,
      serverName,
      pinnedCertificate,
    },
  };
  return toResponse(await follow(first, request));
}

function toRequest(input: string | URL | Request, options: RequestInit): Request {
  try {
    return new Request(input, options);
  } catch {
    // The engine's own message may quote the URL or a header, and with it a credential.
    const problem = isUrl(input) ? "its method, a header or its body is" : "its URL is";
    throw hostFailure("invalid", `cannot send a request: ${problem} invalid`);
  }
}

function isUrl(input: string | URL | Request): boolean {
  try {
    const { username, password } = new URL(input instanceof Request ? input.url : input);
    return !username && !password;
  } catch {
    return false;
  }
}

async function toResponse({ response, url, redirected }: Exchange): Promise<Response> {
  const { status, reasonPhrase, headers } = response;
  if (status < 200 || status > 599) {
    throw new Failure("InvalidResponse", `the server answered ${status}`, { status });
  }
  const body = STATUSES_WITHOUT_BODY.includes(status) ? null : await unpack(response);
  const result = new Response(body, {
    status,
    statusText: byteString(reasonPhrase),
    headers: headers.map(([name, value]) => [name, byteString(value)]),
  });
  return Object.defineProperties(result, {
    url: { value: url },
    redirected: { value: redirected },
  });
}

/** Encodes text with one character for each byte, which is the only form that `Headers` accepts. */
function byteString(text: string): string {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

/**
 * Returns a 2xx response, and throws a `Failure` with the reason `HTTPError` for any other. Its
 * message leaves the body out, which may echo credentials.
 */
export function ensureOk(response: Response): Response {
  if (response.ok) return response;
  const { status, statusText } = response;
  throw new Failure("HTTPError", `the server answered ${status} ${statusText}`.trim(), { status });
}

/**
 * Reads a JSON body as a `T`, or fails with the reason `InvalidResponse`. Unlike
 * `response.json()`, it rounds no large integer.
 */
export async function readJson<T>(response: Response, schema: Schema<T>): Promise<T> {
  const text = await response.text();
  try {
    return decode(parse(text), shapeOf(schema)) as T;
  } catch (error) {
    const problem = error instanceof Mismatch ? error.explain() : "it is not JSON";
    const message = `cannot decode the server's answer (${response.status}): ${problem}`;
    throw new Failure("InvalidResponse", message);
  }
}
