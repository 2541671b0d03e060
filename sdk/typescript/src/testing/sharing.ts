/** The fake host's rules for using objects of other namespaces. */

import { hostFailure } from "../failure.ts";
import type { Phase, Query } from "../host.ts";
import { member, parse } from "../json.ts";
import type { Permissions, Verb } from "../permissions.ts";
import { isOnSecrets, rulesFor } from "./access.ts";
import type { Manifest, Store } from "./cluster.ts";

const NAMESPACES = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

/** The part of the fake host's state that decides what is shared. */
export interface SharingState {
  management: Store;
  settings: string;
  grants: Permissions;
  /**
   * The Secrets that a namespace has used from other namespaces, each as
   * `USER_NAMESPACE NAMESPACE/NAME`.
   */
  usedForeignSecrets: Set<string>;
}

/** Decides which objects of other namespaces the subject's namespace may use. */
export class SharingPolicy {
  constructor(
    private readonly state: SharingState,
    private readonly ownNamespace: string,
  ) {}

  /** Reports whether a read leaves this object out. */
  hides(verb: Verb, query: Query, object: Manifest): boolean {
    if (isOnSecrets(query)) {
      const { namespace, name } = object.metadata;
      const isNamed = this.#isNamedExplicitly(verb, { ...query, namespace, name });
      return verb === "list" && !this.#mayUse(object) && !isNamed;
    }
    return query.onlyShared === true && !query.workload && !this.#mayUse(object);
  }

  /**
   * Refuses access to another namespace's Secret unless it is shared, or the subject is being
   * deleted and its namespace has used the Secret before.
   */
  refusal(verb: Verb, query: Query, phase: Phase): Error | undefined {
    const { ownNamespace, state } = this;
    const { namespace = ownNamespace, name } = query;
    if (!isOnSecrets(query) || name === undefined || namespace === ownNamespace) return undefined;
    const key = `${namespace}/${name}`;
    const secret = state.management.find("Secret", key);
    const isShared = verb !== "create" && secret !== undefined && this.#mayUse(secret);
    if (isShared || this.#allowsCrossNamespace() || this.#isNamedExplicitly(verb, query)) {
      state.usedForeignSecrets.add(`${ownNamespace} ${key}`);
      return undefined;
    }
    const isNeeded = phase === "delete" && state.usedForeignSecrets.has(`${ownNamespace} ${key}`);
    if (isNeeded && (verb === "get" || verb === "patch")) return undefined;
    return hostFailure(
      "not-granted",
      `the Secret ${key} does not exist, or is not shared with the namespace ${ownNamespace}; ` +
        `its owner can add ${ownNamespace} to its annotation ${NAMESPACES}`,
    );
  }

  #mayUse({ metadata: { namespace, annotations = {} } }: Manifest): boolean {
    const listed = annotations[NAMESPACES];
    const selector = annotations[SELECTOR];
    const needsNoSharing = namespace
      ? this.#allowsCrossNamespace()
      : (listed ?? selector) === undefined;
    return (
      namespace === this.ownNamespace ||
      needsNoSharing ||
      (listed ?? "").split(/[\s,]+/).some((name) => name === "*" || name === this.ownNamespace) ||
      this.#isSelectedBy(selector ?? "")
    );
  }

  /**
   * Reports whether a rule lists this namespace explicitly and, except for a create, this object's
   * name too.
   */
  #isNamedExplicitly(verb: Verb, query: Query): boolean {
    return rulesFor(this.state.grants, verb, query).some(
      ({ namespaces = [], resourceNames = [] }) =>
        namespaces.includes(query.namespace ?? "") &&
        (verb === "create" || resourceNames.includes(query.name ?? "")),
    );
  }

  #allowsCrossNamespace(): boolean {
    const setting = member(parse(this.state.settings), "crossNamespace");
    return setting === true || setting === "true";
  }

  /** Reports whether the subject's namespace matches a selector of `key=value` terms. */
  #isSelectedBy(selector: string): boolean {
    const labels = this.state.management.find("Namespace", this.ownNamespace)?.metadata.labels;
    return selector.split(",").every((requirement) => {
      const [key = "", value] = requirement.split("=").map((part) => part.trim());
      return value !== undefined && member(labels, key) === value;
    });
  }
}
