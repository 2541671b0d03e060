/** Holding a plugin to the permissions that it declares. */

import type { ControllerDescription } from "../controller.ts";
import { hostFailure } from "../failure.ts";
import type { HttpRequest, Query } from "../host.ts";
import type { Permissions, Rule, Verb } from "../permissions.ts";

/** What a controller gets without asking. */
export function ownRules({ group, resource, readOnly }: ControllerDescription): Rule[] {
  const apiGroups = [group];
  const read: Rule = { apiGroups, resources: [resource], verbs: ["get", "list"] };
  const write: Rule = { apiGroups, resources: [resource, `${resource}/status`], verbs: ["patch"] };
  return readOnly ? [read] : [read, write];
}

/** Refuses a call that no rule covers. A list passes if a rule covers any of it. */
export function checkCall(grants: Permissions, verb: Verb, query: Query, home?: string): void {
  const cluster = query.workload ? "workload" : "management";
  const suffix = query.subresource ? `/${query.subresource}` : "";
  const isSecret = query.group === "" && query.kind === "Secret" && !query.workload;
  const covers = (rule: Rule) =>
    rule.verbs.includes(verb) &&
    includes(rule.apiGroups, query.group) &&
    [query.resource, "*"].some((name) => rule.resources.includes(name + suffix)) &&
    includes(rule.namespaces ?? (isSecret ? [home ?? ""] : undefined), query.namespace) &&
    includes(rule.resourceNames, query.name);
  if (!grants[cluster]?.some(covers)) {
    throw notGranted(`${verb} on ${query.resource}${suffix} in the ${cluster} cluster`);
  }
}

function includes(allowed: string[] | undefined, wanted: string | undefined): boolean {
  return !allowed || wanted === undefined || allowed.includes("*") || allowed.includes(wanted);
}

export function checkRequest(grants: Permissions, request: HttpRequest): void {
  const url = new URL(request.url);
  const covers = (origin: string) => coversUrl(origin, url);
  if (!grants.http?.some(covers)) throw notGranted(`requests to ${url.origin}`);
  if (request.skipTlsVerification && !grants.insecureTls?.some(covers)) {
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
