/**
 * The only module that knows the generated bindings. They drop a resource when it is collected,
 * if ever, and a pass may hold only so many, so each is disposed of here.
 */

import * as http from "capwasm:plugin/http@1.0.0";
import * as kube from "capwasm:plugin/kube@1.0.0";
import * as operation from "capwasm:plugin/operation@1.0.0";
import * as pass from "capwasm:plugin/pass@1.0.0";
import * as runtime from "capwasm:plugin/runtime@1.0.0";
import * as shared from "capwasm:plugin/shared@1.0.0";
import * as types from "capwasm:plugin/types@1.0.0";

import { hostError } from "../failure.ts";
import type { Host, HttpRequest, HttpResponse, Query } from "../host.ts";

type Call = (...args: never[]) => unknown;

export const imports: Host = {
  ...convertingErrors({
    ...pass,
    ...runtime,
    get: takingQuery(kube.get),
    list: takingQuery(kube.list),
    create: takingQuery(kube.create),
    patch: takingQuery(kube.patch),
    update: takingQuery(kube.update),
    delete: takingQuery(kube.delete),
    eventOn: takingQuery(runtime.eventOn),
    send,
  }),
  operation: convertingErrors({ ...operation }),
  shared: convertingErrors({ ...shared }),
};

/** The bindings throw an error whose `payload` is the interface's `error`. */
function convertingErrors<Calls extends Record<string, Call>>(calls: Calls): Calls {
  const wrapped = Object.entries(calls).map(([name, call]) => [
    name,
    (...args: never[]) => {
      try {
        return call(...args);
      } catch (thrown) {
        const { payload } = thrown as { payload?: unknown };
        if (!(payload instanceof types.Error)) throw thrown;
        using error = payload;
        const answer = { status: error.status(), reason: error.reason() };
        throw hostError(error.code(), error.message(), answer);
      }
    },
  ]);
  return Object.fromEntries(wrapped) as Calls;
}

function takingQuery<Rest extends unknown[], Result>(
  call: (query: Disposable, ...rest: Rest) => Result,
): (query: Query, ...rest: Rest) => Result {
  return (wanted, ...rest) => {
    using query = new kube.Query(wanted.group, wanted.kind);
    if (wanted.version) query.setVersion(wanted.version);
    if (wanted.allNamespaces) query.setAllNamespaces();
    else if (wanted.namespace) query.setNamespace(wanted.namespace);
    if (wanted.name !== undefined) query.setName(wanted.name);
    if (wanted.workload) query.setWorkload();
    if (wanted.live) query.setLive();
    if (wanted.onlyShared) query.onlyShared();
    for (const { key, operator, values } of wanted.labelFilters ?? []) {
      query.whereLabel(key, operator, values);
    }
    for (const { key, operator, values } of wanted.fieldFilters ?? []) {
      query.whereField(key, operator, values);
    }
    if (wanted.fields) query.selectFields(wanted.fields);
    if (wanted.limit !== undefined) query.setLimit(wanted.limit);
    if (wanted.cursor) query.setCursor(wanted.cursor);
    if (wanted.subresource) query.setSubresource(wanted.subresource);
    if (wanted.uid) query.requireUid(wanted.uid);
    if (wanted.resourceVersion) query.requireResourceVersion(wanted.resourceVersion);
    return call(query, ...rest);
  };
}

function send(wanted: HttpRequest): HttpResponse {
  const request = new http.Request(wanted.method, wanted.url);
  for (const [name, value] of wanted.headers) request.addHeader(name, value);
  if (wanted.body.length) request.setBody(wanted.body);
  if (wanted.timeoutMs !== undefined) request.setTimeout(wanted.timeoutMs);
  const { tls } = wanted;
  if (tls.onlyCa) request.trustOnlyCa(tls.trustedCa ?? "");
  else if (tls.trustedCa) request.trustCa(tls.trustedCa);
  if (tls.skipTlsVerification) request.skipTlsVerification();
  if (tls.clientCertificate) {
    request.setClientCertificate(tls.clientCertificate.chain, tls.clientCertificate.key);
  }
  if (tls.serverName) request.setServerName(tls.serverName);
  if (tls.pinnedCertificate) request.pinCertificate(tls.pinnedCertificate);
  using response = http.send(request);
  return {
    status: response.status(),
    reasonPhrase: response.reasonPhrase(),
    headers: response.headers(),
    body: response.body(),
  };
}
