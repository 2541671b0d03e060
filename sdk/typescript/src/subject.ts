/** The subject as an object that is edited in place, and the staging of those edits. */

import { Failure } from "./failure.ts";
import { host, type Host } from "./host.ts";
import { editOf, markStaged, readObject, refresh } from "./kube/object.ts";
import type { KubeObject } from "./kube/types.ts";
import type { Wait } from "./progress.ts";
import type { Schema } from "./schema.ts";

/**
 * The object that a pass reconciles. Edit its fields, labels, annotations and owner references in
 * place. Conditions and the results of the Cluster API contract are set through `pass`.
 */
export type Subject<T> = KubeObject<T> & {
  /**
   * Writes the subject's changes so far to the API server. Call it before a side effect that the
   * next pass must know about, even after a crash. Afterwards the subject holds the stored object.
   */
  save: () => void;
};

/** The subjects that each pass has been given. */
const subjects = new WeakMap<Host, object[]>();

/** Returns the subject as it is stored. Its edits are staged when the pass ends. */
export function editSubject<T>(schema: Schema<T> | undefined): Subject<T> {
  const subject = readObject(host().subject(), schema);
  subjects.set(host(), [...(subjects.get(host()) ?? []), subject]);
  const save = () => {
    stageEdits();
    host().save();
    refresh(subject, host().subject());
  };
  return Object.defineProperty(subject, "save", { value: save }) as Subject<T>;
}

/** Hands the edits so far to the host, which writes them with its next save. */
export function stageEdits(): void {
  for (const subject of subjects.get(host()) ?? []) {
    const edit = editOf(subject);
    if (!edit) continue;
    host().stageEdit(edit.before, edit.after);
    markStaged(subject, edit);
  }
}

/** Stages the edits, and returns how the pass ends. A refusal includes any earlier failure. */
export function stageEditsAtEnd(ending: Failure | Wait | undefined): typeof ending {
  try {
    stageEdits();
    return ending;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const earlier = ending instanceof Failure ? ending : undefined;
    const first = earlier ? `${earlier.message}; then ` : "";
    const message = `${first}cannot record the changes: ${error.message}`;
    return new Failure((earlier ?? error).reason, message, { cause: error });
  }
}
