/** The readers of subjects in the fake host. */

import { hostFailure } from "../failure.ts";
import type { Reader } from "../host.ts";
import type { Permissions } from "../permissions.ts";
import { allows, notGranted } from "./access.ts";
import type { Manifest } from "./cluster.ts";

const MAX_READER_SECRETS = 16;

/** The part of the fake host's state that authorises and stores readers. */
export interface Readers {
  grants: Permissions;
  readersByUid: Map<string, Required<Reader>>;
}

export function setReader(state: Readers, subject: Manifest, reader?: Required<Reader>): void {
  const { grants, readersByUid } = state;
  const { namespace, uid = "" } = subject.metadata;
  const wanted = reader?.secrets ?? [];
  if (wanted.length > MAX_READER_SECRETS) {
    throw hostFailure("too-large", `a reader may get ${MAX_READER_SECRETS} Secrets`);
  }
  if (wanted.length && !namespace) {
    throw hostFailure("invalid", "the subject has no namespace, so its reader can get no Secret");
  }
  const users = (namespace ? grants.readers : grants.clusterReaders) ?? [];
  if (!users.length) throw notGranted("readers");

  readersByUid.delete(uid);
  if (!reader) return;
  const covers = (pattern: string) =>
    pattern.endsWith("*") ? reader.user.startsWith(pattern.slice(0, -1)) : reader.user === pattern;
  if (!users.some(covers)) throw notGranted(`the reader ${reader.user}`);
  const secretQuery = { group: "", kind: "Secret", resource: "secrets", namespace };
  const secrets = wanted.filter((name) =>
    allows(grants, "get", { ...secretQuery, name }, namespace),
  );
  if (reader.subject || secrets.length) readersByUid.set(uid, { ...reader, secrets });
  const refused = wanted.find((name) => !secrets.includes(name));
  if (refused !== undefined) throw notGranted(`get on the Secret ${refused}`);
}
