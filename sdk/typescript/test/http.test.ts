import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync, gzipSync } from "node:zlib";

import { http, schemaOf } from "capwasm-sdk";
import type { Server } from "capwasm-sdk/testing";

import { passOf } from "./rack.ts";

const URL = "https://api.cloud.test/vms";

function exchange(client: () => unknown, server: Server) {
  const { host, run } = passOf(client, { http: ["https://*.cloud.test"] });
  host.serve(server);
  return run();
}

test("the global fetch reaches the scripted server, and any status is a response", async () => {
  const { outcome } = await exchange(
    async () => {
      const headers = { "X-Key": "k", "content-length": "2" };
      const response = await fetch(URL, { method: "PUT", headers, body: Uint8Array.of(0, 255) });
      assert.deepEqual([response.status, response.statusText], [418, "Short and stout"]);
      assert.deepEqual(await response.json(), ["PUT", [["x-key", "k"]], "00ff"]);
    },
    async (request) => {
      const body = Buffer.from(await request.arrayBuffer()).toString("hex");
      const echo = [request.method, [...request.headers], body];
      return Response.json(echo, { status: 418, statusText: "Short and stout" });
    },
  );
  assert.equal(outcome, "done");
});

test("a response may have no body", async () => {
  const client = async () => http.ensureOk(await fetch(URL));
  const { outcome } = await exchange(client, () => new Response(null, { status: 204 }));
  assert.equal(outcome, "done");
});

test("a packed body is unpacked, unless one of its codings is unknown", async () => {
  const text = "naïve ".repeat(1000);
  for (const [coding, body, expected] of [
    ["gzip", gzipSync(text), text],
    ["X-Gzip", gzipSync(text), text],
    ["deflate", deflateSync(text), text],
    ["deflate, identity,gzip", gzipSync(deflateSync(text)), text],
    ["gzip", "", ""],
    ["br", "as it is", "as it is"],
    ["br, gzip", "as it is", "as it is"],
  ] as const) {
    const { outcome } = await exchange(
      async () => {
        assert.equal(await (await fetch(URL)).text(), expected, coding);
      },
      () => new Response(body, { headers: { "content-encoding": coding } }),
    );
    assert.equal(outcome, "done", coding);
  }
});

test("a packed body that is damaged or cut short is a failure", async () => {
  for (const body of ["plain", gzipSync("text").subarray(0, -4)]) {
    const answer = new Response(body, { headers: { "content-encoding": "gzip" } });
    const { reason, message } = await exchange(
      () => fetch(URL),
      () => answer,
    );
    assert.deepEqual(
      [reason, message],
      ["InvalidResponse", "cannot unpack the server's answer (200): it is not valid gzip"],
    );
  }
});

test("what is not granted is not sent", async () => {
  for (const client of [
    () => fetch("https://cloud.test.elsewhere.test/"),
    () => fetch("http://api.cloud.test/"),
    () => fetch("https://api.cloud.test:8443/"),
    () => http.fetch(URL, { skipTlsVerification: true }),
    () => http.fetch(URL, { serverName: "elsewhere.test" }),
  ]) {
    assert.equal((await exchange(client, () => assert.fail("sent"))).reason, "NotGranted");
  }
});

test("TLS options reach the server unless they contradict each other", async () => {
  const pinnedCertificate = "ab".repeat(32);
  const clientCertificate = { chain: "chain", key: "key" };
  const client = async () => {
    const options = { pinnedCertificate, clientCertificate, serverName: "Inner.cloud.test" };
    const response = await http.fetch(URL, options);
    assert.deepEqual(await response.json(), options);
  };
  assert.equal((await exchange(client, (_, tls) => Response.json(tls))).outcome, "done");
  for (const refused of [
    () => http.fetch("http://api.cloud.test", { clientCertificate }),
    () => http.fetch(URL, { serverName: "inner.cloud.test:443" }),
    () => http.fetch(URL, { pinnedCertificate, trustedCa: "ca" }),
    () => http.fetch(URL, { pinnedCertificate, skipTlsVerification: true }),
  ]) {
    assert.equal((await exchange(refused, () => assert.fail("sent"))).reason, "InvalidCall");
  }
});

test("an invalid request fails without quoting its credentials", async () => {
  for (const [client, problem] of [
    [() => fetch("cloud.test/?key=s3cret"), "its URL is"],
    [() => fetch(URL, { headers: { key: "s3c\nret" } }), "its method, a header or its body is"],
  ] as const) {
    const { reason, message } = await exchange(client, () => assert.fail("sent"));
    assert.deepEqual(
      [reason, message],
      ["InvalidCall", `cannot send a request: ${problem} invalid`],
    );
  }
});

test("bad answers fail with a reason, and without their bodies", async () => {
  const client = async () => http.readJson(http.ensureOk(await fetch(URL)), schemaOf<string[]>());
  const undecodable = "cannot decode the server's answer (200)";
  for (const [answer, reason, message] of [
    [new Response("s3cret", { status: 503 }), "HTTPError", "the server answered 503"],
    [new Response("<s3cret>"), "InvalidResponse", `${undecodable}: it is not JSON`],
    [Response.json(["s3cret", 1]), "InvalidResponse", `${undecodable}: 1: expected a string`],
    ["not-sent", "Unreachable", "the request was not sent"],
  ] as const) {
    const report = await exchange(client, () => answer);
    assert.deepEqual([report.reason, report.message, report.retry], [reason, message, true]);
  }
});
