/** Filters for a list, by labels and by fields. */

import { Failure } from "../failure.ts";
import type { Filter, Operator } from "../host.ts";
import { stringify } from "../json.ts";

/**
 * Picks objects by their labels. All parts must hold, so an empty one picks everything.
 * @x-kubernetes-map-type "atomic"
 */
export interface LabelSelector {
  /** Labels that must have exactly these values. */
  matchLabels?: Record<string, string>;
  /** Further tests of labels. */
  matchExpressions?: LabelRequirement[];
}

/** A test of one label. */
export interface LabelRequirement {
  /** The label to test. */
  key: string;
  /** `In`, `NotIn`, `Exists` or `DoesNotExist`. */
  operator: string;
  /** At least one for `In` and `NotIn`, and none for the others. */
  values?: string[];
}

/**
 * A requirement on the field at a path such as `spec.owner`. `NotIn` also matches an absent field.
 */
export type FieldRequirement =
  | { path: string; operator: "In" | "NotIn"; values: (string | number | bigint | boolean)[] }
  | { path: string; operator: "Exists" | "DoesNotExist" };

const OPERATORS = {
  In: "in",
  NotIn: "not-in",
  Exists: "exists",
  DoesNotExist: "does-not-exist",
} as const satisfies Record<string, Operator>;

const NAME = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;
const PREFIX = /^(?=[^/]{1,253}\/)[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*\//;

export function labelFilters({ matchLabels = {}, matchExpressions = [] }: LabelSelector): Filter[] {
  const exact = Object.entries(matchLabels).map(([key, value]) => ({
    key,
    operator: "In",
    values: [value],
  }));
  return [...exact, ...matchExpressions].map(labelFilter);
}

/** Rejects a selector that Kubernetes would reject. A CRD's schema does not catch these. */
function labelFilter({ key, operator, values = [] }: LabelRequirement): Filter {
  const invalid = (problem: string) =>
    new Failure("InvalidSelector", `the selector for label ${stringify(key)} ${problem}`, {
      retry: false,
    });
  if (!Object.hasOwn(OPERATORS, operator)) {
    throw invalid(`has the operator ${stringify(operator)}; use In, NotIn, Exists or DoesNotExist`);
  }
  const takesValues = operator === "In" || operator === "NotIn";
  if (takesValues && !values.length) throw invalid(`needs values for ${operator}`);
  if (!takesValues && values.length) throw invalid(`takes no values for ${operator}`);
  if (!NAME.test(key.replace(PREFIX, ""))) throw invalid("names no valid label");
  const invalidValue = values.find((value) => value && !NAME.test(value));
  if (invalidValue)
    throw invalid(`has the value ${stringify(invalidValue)}, which no label can have`);
  return { key, operator: OPERATORS[operator as keyof typeof OPERATORS], values };
}

export function fieldFilter(test: FieldRequirement): Filter {
  const values = "values" in test ? test.values.map(stringify) : [];
  return { key: test.path, operator: OPERATORS[test.operator], values };
}
