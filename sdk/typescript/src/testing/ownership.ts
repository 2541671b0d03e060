/** The fake host's marks. */

import { createHash } from "node:crypto";

import type { Mark } from "../host.ts";
import { member } from "../json.ts";
import type { Manifest } from "./cluster.ts";

export const MARK = "capwasm.cluster.x-k8s.io/mark";
export const BACKEND = "capwasm.cluster.x-k8s.io/backend";

/**
 * Returns the stored mark, or the mark that the subject would get. A test can simulate a handover
 * by storing another object's mark.
 */
export function markOf(subject: Manifest): Mark {
  const { namespace = "", name, uid = "", annotations } = subject.metadata;
  const text = annotations?.[MARK] ?? `${namespace}/${name}/${hash(uid)}`;
  const label = (text.split("/")[1] ?? "").replace(/[^a-z0-9]/g, "-").replace(/^(?![a-z])/, "m");
  return { text, name: `${label.slice(0, 46)}-${hash(text)}` };
}

/** Returns why the subject does not own a resource, or undefined if it does. */
export function whyNotOwned(subject: Manifest, mark?: string, id?: string): string | undefined {
  if (!mark) {
    const isKnown = id && id === member(subject.spec, "providerID");
    return isKnown ? undefined : "has no mark, so somebody else has made it";
  }
  const { text, name } = markOf(subject);
  if (mark === text || mark === name) return undefined;
  if (!mark.includes("/")) return "has another object's mark";
  const isInSameNamespace = mark.startsWith(`${subject.metadata.namespace ?? ""}/`);
  if (!isInSameNamespace) return "belongs to another namespace, by its mark";
  return `belongs to ${mark.slice(0, mark.lastIndexOf("/"))}, by its mark ${mark}`;
}

function hash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}
