/** The fake host's `kube.update`, which writes a plugin's edits of an object as patches. */

import type { KubeCalls, Query } from "../host.ts";
import { parse, stringify, type Members } from "../json.ts";
import type { Manifest } from "./cluster.ts";
import { invalid } from "./context.ts";
import { merge, mergePatch, pathKeys, replacedArrays } from "./diff.ts";

export function update(kube: KubeCalls, query: Query, ...documents: string[]): string {
  const [stored, before, after] = documents.map(parse);
  const patch = (mergePatch(stored, before, after) ?? {}) as Members;
  let object = stored as Manifest;
  let isWhole = false;
  let version = query.resourceVersion;
  for (const array of replacedArrays(stored, patch)) {
    if (!wasRead(array, query.fields)) {
      const what = `${array.join(".")} of ${object.metadata.name}`;
      throw invalid(`cannot replace ${what} without reading all of it`);
    }
    version ??= object.metadata.resourceVersion;
  }

  for (const [subresource, part] of splitBySubresource(patch, query.subresource)) {
    const uid = query.uid ?? object.metadata.uid;
    const step = { ...query, fields: undefined, subresource, uid, resourceVersion: version };
    const reply = parse(kube.patch(step, stringify(part))) as Manifest;
    // After an unconditional write, the new version may cover changes that were never read.
    version &&= reply.metadata.resourceVersion;
    // If the plugin may not `get` the object, the reply has only its identifying fields.
    isWhole = reply.metadata.creationTimestamp !== undefined;
    const known = [part, version ? { metadata: { resourceVersion: version } } : {}];
    object = isWhole ? reply : (known.reduce<unknown>(merge, object) as Manifest);
  }
  return stringify({ object, isWhole });
}

function wasRead(array: string[], fields: string[] = []): boolean {
  const covers = (field: string) => pathKeys(field).every((key, depth) => key === array[depth]);
  return !fields.length || fields.some(covers);
}

function splitBySubresource(patch: Members, only?: string): [string | undefined, Members][] {
  const { status, ...rest } = patch;
  const steps: [string | undefined, Members][] = only
    ? [[only, patch]]
    : [
        [undefined, rest],
        ["status", status === undefined ? {} : { status }],
      ];
  return steps.filter(([, part]) => Object.keys(part).length);
}
