/** The modules that componentize-js generates from `wit/`. */

declare module "capwasm:plugin/types@1.0.0" {
  export class Error {
    code(): string;
    message(): string;
    status(): number | undefined;
    reason(): string | undefined;
    [Symbol.dispose](): void;
  }
}

declare module "capwasm:plugin/pass@1.0.0" {
  const calls: import("../host.ts").PassCalls;
  export = calls;
}

declare module "capwasm:plugin/operation@1.0.0" {
  const calls: import("../host.ts").OperationCalls;
  export = calls;
}

declare module "capwasm:plugin/shared@1.0.0" {
  const calls: import("../host.ts").SharedCalls;
  export = calls;
}

declare module "capwasm:plugin/runtime@1.0.0" {
  const calls: import("../host.ts").RuntimeCalls<Disposable>;
  export = calls;
}

declare module "capwasm:plugin/kube@1.0.0" {
  type Operator = import("../host.ts").Operator;
  interface Query {
    setVersion(version: string): void;
    setNamespace(namespace: string): void;
    setAllNamespaces(): void;
    setName(name: string): void;
    setWorkload(): void;
    setLive(): void;
    onlyShared(): void;
    whereLabel(key: string, operator: Operator, values: string[]): void;
    whereField(path: string, operator: Operator, values: string[]): void;
    selectFields(paths: string[]): void;
    setLimit(limit: number): void;
    setCursor(cursor: string): void;
    setSubresource(name: string): void;
    requireUid(uid: string): void;
    requireResourceVersion(version: string): void;
    [Symbol.dispose](): void;
  }
  const calls: import("../host.ts").KubeCalls<Disposable> &
    import("../host.ts").UpdateCall<Disposable> & {
      Query: new (group: string, kind: string) => Query;
    };
  export = calls;
}

declare module "capwasm:plugin/http@1.0.0" {
  export class Request {
    constructor(method: string, url: string);
    addHeader(name: string, value: string): void;
    setBody(body: Uint8Array): void;
    setTimeout(timeoutMs: bigint): void;
    trustCa(pem: string): void;
    trustOnlyCa(pem: string): void;
    skipTlsVerification(): void;
    setClientCertificate(chainPem: string, keyPem: string): void;
    setServerName(name: string): void;
    pinCertificate(pin: string): void;
  }
  export class Response {
    status(): number;
    reasonPhrase(): string;
    headers(): [string, string][];
    body(): Uint8Array;
    [Symbol.dispose](): void;
  }
  /** Consumes the request. */
  export function send(request: Request): Response;
}
