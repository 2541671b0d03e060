/** What the fake host's operations, locks, addresses and Nodes need of the running pass. */

import { hostError, hostFailure } from "../failure.ts";
import type { KubeCalls } from "../host.ts";
import type { Manifest } from "./cluster.ts";

export interface PassContext {
  /** The calls that the plugin itself could make, with the same checks of its permissions. */
  kube: KubeCalls;
  now(): number;
  /** Returns the subject as it is stored. */
  stored(): Manifest;
  /** Returns the subject with the staged changes. */
  staged(): Manifest;
  /** Whether the subject's Machine has a provider ID. */
  hasMachineID(): boolean;
  /** Stages an annotation of the subject, or its removal. */
  annotate(key: string, text: string | undefined): void;
  save(): void;
  requeueAfter(delayMs: number): void;
  reportBackendUnavailable(): void;
}

/** Why a call cannot go on. Without a delay, the pass waits for a change in what it has read. */
export interface Stop {
  code: "pending" | "failed";
  reason: string;
  message: string;
  delayMs?: number;
}

/** Returns the error that tells the plugin of `stop`, and notes when the next pass is due. */
export function stopped(context: PassContext, { code, reason, message, delayMs }: Stop): Error {
  if (delayMs !== undefined) context.requeueAfter(delayMs);
  return hostError(code, message, { reason });
}

/** Returns the error of a wait for a change in what the pass has read. */
export function pending(reason: string, message: string): Error {
  return hostError("pending", message, { reason });
}

export function invalid(message: string): Error {
  return hostFailure("invalid", message);
}

export function checkSize(what: string, text: string | undefined, limit: number): void {
  if (Buffer.byteLength(text ?? "") > limit) throw invalid(`${what} is past ${limit} bytes`);
}
