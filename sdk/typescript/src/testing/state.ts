/** The fake host's record of the plugin's own state of a subject. */

import { isMembers, member, parse, stringify, type Members } from "../json.ts";
import { checkSize, invalid, type PassContext } from "./context.ts";
import { merge, mergePatch } from "./diff.ts";

export const STATE = "capwasm.cluster.x-k8s.io/state";
const MAX_BYTES = 16 * 1024;

export function readState(context: PassContext): string {
  const text = context.staged().metadata.annotations?.[STATE] ?? "{}";
  try {
    if (isMembers(parse(text))) return text;
  } catch {
    // It is reported below.
  }
  throw invalid(`the annotation ${STATE} is damaged`);
}

/** Stages the annotation, and returns the patch that shows the state in the status, if any. */
export function writeState(context: PassContext, given: string): Members | undefined {
  const parsed = parse(given);
  if (!isMembers(parsed)) throw invalid("the state must be a JSON object");
  const state = merge({}, parsed);
  const text = stringify(state);
  checkSize("the state", text, MAX_BYTES);
  const isEmpty = text === "{}";
  context.annotate(STATE, isEmpty ? undefined : text);
  const shown = member(context.staged().status, "providerState");
  const providerState = mergePatch(shown, shown, isEmpty ? undefined : state);
  return providerState === undefined ? undefined : { status: { providerState } };
}
