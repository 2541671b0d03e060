/** What a plugin asks to be granted. `capwasm pack` copies it into `plugin.yaml`. */

import { resourceOf, type Kind } from "./kube/kind.ts";

/** Watching comes with reading. `approve` is for the `signers` of `certificates.k8s.io`. */
export type Verb = "get" | "list" | "create" | "patch" | "delete" | "approve";

export interface Rule {
  apiGroups: string[];
  /** With their subresources, as in `["servers", "servers/status"]`. */
  resources: string[];
  verbs: Verb[];
  /** By default all, but for Secrets the subject's only; `["*"]` lifts that. */
  namespaces?: string[];
  resourceNames?: string[];
}

export interface Permissions {
  management?: Rule[];
  /** For the subject's workload cluster. */
  workload?: Rule[];
  /** Reading the bootstrap data of the subject's Machine. */
  bootstrapData?: boolean;
  /**
   * Origins such as `https://*.example.com`. Where only a site knows them, leave them to
   * `capwasm pack --allow-http`.
   */
  http?: string[];
  /** Origins whose certificates need not be verified. */
  insecureTls?: string[];
  /** Users whom `pass.setReader` may name: each a name, or the start of one and `*`. */
  readers?: string[];
  /** The same for a cluster-scoped subject. */
  clusterReaders?: string[];
}

/** A rule for a kind, without its subresources. */
export function allow(kind: Kind<unknown>, verbs: Verb[]): Rule {
  return { apiGroups: [kind.group], resources: [resourceOf(kind)], verbs };
}

export function unite(...parts: (Permissions | undefined)[]): Permissions {
  const readers = parts.flatMap((part) => part?.readers ?? []);
  const clusterReaders = parts.flatMap((part) => part?.clusterReaders ?? []);
  return {
    management: parts.flatMap((part) => part?.management ?? []),
    workload: parts.flatMap((part) => part?.workload ?? []),
    bootstrapData: parts.some((part) => part?.bootstrapData),
    http: parts.flatMap((part) => part?.http ?? []),
    insecureTls: parts.flatMap((part) => part?.insecureTls ?? []),
    // An earlier host refuses keys that it does not know.
    ...(readers.length > 0 && { readers }),
    ...(clusterReaders.length > 0 && { clusterReaders }),
  };
}
