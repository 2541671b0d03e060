/** Checks a plugin's calls against the permissions that it declares. */

import type { ControllerDescription } from "../controller.ts";
import { hostFailure } from "../failure.ts";
import type { HttpRequest, Query } from "../host.ts";
import type { Permissions, Rule, Verb } from "../permissions.ts";

/** Returns the permissions that a controller has on its own kind without declaring them. */
export function ownRules({ group, resource, readOnly }: ControllerDescription): Rule[] {
  const apiGroups = [group];
  const read: Rule = { apiGroups, resources: [resource], verbs: ["get", "list"] };
  const write: Rule = { apiGroups, resources: [resource, `${resource}/status`], verbs: ["patch"] };
  return readOnly ? [read] : [read, write];
}

export function isOnSecrets({ group, kind, workload }: Query): boolean {
  return group === "" && kind === "Secret" && !workload;
}

/** Returns the rules that allow this verb on the query's resource. */
export function rulesFor(grants: Permissions, verb: Verb, query: Query): Rule[] {
  const names = [query.resource, "*"].map((name) => name + suffixOf(query));
  return (grants[clusterOf(query)] ?? []).filter(
    (rule) =>
      rule.verbs.includes(verb) &&
      includes(rule.apiGroups, query.group) &&
      names.some((name) => rule.resources.includes(name)),
  );
}

/** Reports whether a rule covers a call. A list is allowed if a rule covers any part of it. */
export function allows(
  grants: Permissions,
  verb: Verb,
  query: Query,
  ownNamespace?: string,
): boolean {
  const defaultNamespaces = isOnSecrets(query) ? [ownNamespace ?? ""] : undefined;
  return rulesFor(grants, verb, query).some(
    ({ namespaces = defaultNamespaces, resourceNames }) =>
      includes(namespaces, query.namespace) && includes(resourceNames, query.name),
  );
}

export function checkCall(
  grants: Permissions,
  verb: Verb,
  query: Query,
  ownNamespace?: string,
): void {
  if (allows(grants, verb, query, ownNamespace)) return;
  const resource = query.resource + suffixOf(query);
  throw notGranted(`${verb} on ${resource} in the ${clusterOf(query)} cluster`);
}

function clusterOf({ workload }: Query) {
  return workload ? "workload" : "management";
}

function suffixOf({ subresource }: Query): string {
  return subresource ? `/${subresource}` : "";
}

function includes(allowed: string[] | undefined, wanted: string | undefined): boolean {
  return !allowed || wanted === undefined || allowed.includes("*") || allowed.includes(wanted);
}

export function checkRequest(grants: Permissions, request: HttpRequest): void {
  const url = new URL(request.url);
  const covers = (origin: string) => coversUrl(origin, url);
  if (!grants.http?.some(covers)) throw notGranted(`requests to ${url.origin}`);
  const name = request.tls.serverName?.trim();
  if (name) {
    const named = `https://${name.includes(":") ? `[${name}]` : name}:${url.port || "443"}`;
    if (!URL.canParse(named)) {
      const problem = "the server name must be a DNS name or an IP address, with no scheme or port";
      throw hostFailure("invalid", problem);
    }
    if (!grants.http.some((origin) => coversUrl(origin, new URL(named)))) {
      throw notGranted(`the TLS server name ${name}, which needs ${named}`);
    }
  }
  if (request.tls.skipTlsVerification && !grants.insecureTls?.some(covers)) {
    throw notGranted(`skipping TLS verification for ${url.origin}`);
  }
}

function coversUrl(origin: string, url: URL): boolean {
  if (origin === "*") return true;
  const usual = url.protocol === "https:" ? "443" : "80";
  const parts = /^(\w+:)\/\/([^/]+?)(?::(\d+|\*))?(?:\/|$)/.exec(origin.toLowerCase());
  const [, protocol, host = "", port = usual] = parts ?? [];
  const hostFits = host.startsWith("*")
    ? url.hostname.endsWith(host.slice(1))
    : url.hostname === host;
  return protocol === url.protocol && hostFits && ["*", url.port || usual].includes(port);
}

export function notGranted(what: string) {
  return hostFailure("not-granted", `the plugin has no permission for ${what}`);
}
