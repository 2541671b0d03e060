/** What the fake host lets a pass use of other namespaces. */

import { hostFailure } from "../failure.ts";
import type { Phase, Query } from "../host.ts";
import { member, parse } from "../json.ts";
import type { Permissions, Verb } from "../permissions.ts";
import { isOnSecrets, rulesFor } from "./access.ts";
import type { Manifest, Store } from "./cluster.ts";

const NAMESPACES = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const SELECTOR = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

/** The part of the fake host's world that decides what is shared. */
export interface Site {
  management: Store;
  settings: string;
  grants: Permissions;
  /** Each is a namespace, a space, and the key of another's Secret that it has used. */
  loans: Set<string>;
}

/** A subject's namespace, which wants to use what others own. */
export class Borrower {
  constructor(
    private readonly site: Site,
    private readonly home: string,
  ) {}

  /** Whether a read leaves this object out. */
  hides(verb: Verb, query: Query, object: Manifest): boolean {
    if (isOnSecrets(query)) {
      const { namespace, name } = object.metadata;
      const isNamed = this.#isSpeltOut(verb, { ...query, namespace, name });
      return verb === "list" && !this.#isOpen(object) && !isNamed;
    }
    return query.onlyShared === true && !query.workload && !this.#isOpen(object);
  }

  /** Refuses another namespace's Secret unless it is shared, or a deletion still needs it. */
  refusal(verb: Verb, query: Query, phase: Phase): Error | undefined {
    const { home, site } = this;
    const { namespace = home, name } = query;
    if (!isOnSecrets(query) || name === undefined || namespace === home) return undefined;
    const key = `${namespace}/${name}`;
    const secret = site.management.find("Secret", key);
    const isShared = verb !== "create" && secret !== undefined && this.#isOpen(secret);
    if (isShared || this.#opensAll() || this.#isSpeltOut(verb, query)) {
      site.loans.add(`${home} ${key}`);
      return undefined;
    }
    const isNeeded = phase === "delete" && site.loans.has(`${home} ${key}`);
    if (isNeeded && (verb === "get" || verb === "patch")) return undefined;
    return hostFailure(
      "not-granted",
      `the Secret ${key} does not exist, or is not shared with the namespace ${home}; ` +
        `its owner can add ${home} to its annotation ${NAMESPACES}`,
    );
  }

  #isOpen({ metadata: { namespace, annotations = {} } }: Manifest): boolean {
    const [listed, selector] = [annotations[NAMESPACES], annotations[SELECTOR]];
    const isOpenAnyway = namespace ? this.#opensAll() : (listed ?? selector) === undefined;
    return (
      namespace === this.home ||
      isOpenAnyway ||
      (listed ?? "").split(/[\s,]+/).some((name) => name === "*" || name === this.home) ||
      this.#isSelectedBy(selector ?? "")
    );
  }

  /** Whether a rule names this namespace and, for what exists already, this object. */
  #isSpeltOut(verb: Verb, query: Query): boolean {
    return rulesFor(this.site.grants, verb, query).some(
      ({ namespaces = [], resourceNames = [] }) =>
        namespaces.includes(query.namespace ?? "") &&
        (verb === "create" || resourceNames.includes(query.name ?? "")),
    );
  }

  #opensAll(): boolean {
    const setting = member(parse(this.site.settings), "crossNamespace");
    return setting === true || setting === "true";
  }

  /** The fake host knows only requirements of the form `key=value`. */
  #isSelectedBy(selector: string): boolean {
    const labels = this.site.management.find("Namespace", this.home)?.metadata.labels;
    return selector.split(",").every((requirement) => {
      const [key = "", value] = requirement.split("=").map((part) => part.trim());
      return value !== undefined && member(labels, key) === value;
    });
  }
}
