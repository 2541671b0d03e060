/** Generates CRDs from a plugin's own types. */

import { resourceOf, type Kind } from "./kube/kind.ts";
import { openApi, shapeOf } from "./schema.ts";

/** The role of a kind in the Cluster API contract. */
export type Role = "infra-cluster" | "infra-machine" | "plain";

/** A column of `kubectl get`. */
export interface Column {
  name: string;
  type: "string" | "boolean" | "integer" | "number" | "date";
  /** The path of the value, such as `.status.ready`. */
  jsonPath: string;
  /** If this is above 0, the column shows only with `-o wide`. */
  priority?: number;
}

/** The parts of a CRD that do not come from its kind or its schema. */
export interface CrdOptions {
  /**
   * If set, the CRD of `<Kind>Template` is generated too. The value says whether its spec may
   * change.
   */
  template?: "mutable" | "immutable";
  shortNames?: string[];
  labels?: Record<string, string>;
  columns?: Column[];
}

/** A CRD for `capwasm crds` to print. Any kind with a version and a schema is one. */
export interface Crd extends Kind<unknown>, CrdOptions {
  /** An infrastructure role adds the contract's fields, labels and columns. */
  role?: Role;
  clusterScoped?: boolean;
}

export function describeCrd(crd: Crd) {
  const { group, version, kind, schema, role = "plain", clusterScoped = false } = crd;
  const { template, shortNames = [], labels = {}, columns = [] } = crd;
  if (!version || !schema) throw new TypeError(`the CRD of ${kind} needs a version and a schema`);
  return {
    group,
    version,
    kind,
    resource: resourceOf(crd),
    role,
    clusterScoped,
    schema: openApi(shapeOf(schema)),
    template,
    shortNames,
    labels,
    columns,
  };
}
