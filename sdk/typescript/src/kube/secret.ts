/** Secrets, and references to them. */

import { Failure } from "../failure.ts";
import { member } from "../json.ts";
import { Api } from "./api.ts";
import type { Kind } from "./kind.ts";

/** The kind Secret, for permissions and for an {@link Api}. The values of `data` are in base64. */
export const secrets: Kind<{ type?: string; data?: Record<string, string> }> = {
  group: "",
  version: "v1",
  kind: "Secret",
};

/** Names a Secret. */
export interface SecretRef {
  /** The Secret's name. */
  name: string;
  /** The Secret's namespace, if not that of this object. */
  namespace?: string;
}

/**
 * A Secret's values, which do not show when it is logged. Reading a missing key, or text that is
 * not UTF-8, fails with the reason `InvalidSecret`.
 */
export interface Secret {
  /** Returns the bytes under a key. */
  bytes(key: string): Uint8Array<ArrayBuffer>;
  /** Returns the exact text under a key. */
  text(key: string): string;
  /**
   * Returns the text under a key, without any byte order mark or whitespace around it. Use it for
   * tokens and URLs, which often come with a final newline.
   */
  trimmed(key: string): string;
  /** Works like `trimmed`, but returns undefined if the key is missing or its value is blank. */
  optional(key: string): string | undefined;
}

/**
 * Reads the Secret, which needs the permission to `get` it. If it does not exist, this fails with
 * the reason `SecretNotFound`, and the subject gets another pass when it is created.
 */
export function readSecret({ name, namespace }: SecretRef): Secret {
  const found = new Api(secrets, { namespace }).get(name, { fields: ["type", "data"] });
  if (!found) {
    const place = namespace ? ` in ${namespace}` : "";
    throw new Failure("SecretNotFound", `Secret ${name} does not exist${place}`, { retry: false });
  }
  const invalid = (key: string, problem: string) =>
    new Failure("InvalidSecret", `key ${key} of Secret ${name} ${problem}`, { retry: false });

  const bytes = (key: string) => {
    const encoded = member(found.data, key);
    if (typeof encoded !== "string") throw invalid(key, "is missing");
    return Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  };
  const text = (key: string) => {
    const value = bytes(key);
    try {
      return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(value);
    } catch {
      throw invalid(key, "is not UTF-8");
    }
  };
  const trimmed = (key: string) => text(key).trim();
  const optional = (key: string) =>
    member(found.data, key) ? trimmed(key) || undefined : undefined;
  return { bytes, text, trimmed, optional };
}
