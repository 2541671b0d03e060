import assert from "node:assert/strict";
import { test } from "node:test";

import { http, type TlsOptions } from "capwasm-sdk";
import type { Fault } from "capwasm-sdk/testing";

import { passOf } from "./rack.ts";

const HOME = "https://api.cloud.test";
const OTHER = "https://other.cloud.test";

interface Visit {
  line: string;
  headers: string[];
  tls: TlsOptions;
}

const to = (location: string, status = 302) =>
  new Response(null, { status, headers: { location } });

/** Fetches `/start` from a server that gives these answers in turn, and then 200. */
async function fetchFrom(answers: (Response | Fault)[], options: http.FetchOptions = {}) {
  const visits: Visit[] = [];
  let response: Response | undefined;
  const client = async () => (response = await http.fetch(`${HOME}/start#part`, options));
  const { host, run } = passOf(client, { http: ["https://*.cloud.test", "http://api.cloud.test"] });
  host.serve(async (request, tls) => {
    const line = `${request.method} ${request.url} ${await request.text()}`.trim();
    visits.push({ line, headers: [...request.headers.keys()], tls });
    return answers.shift() ?? new Response("arrived");
  });
  return { ...(await run()), visits, response };
}

test("a response says where it came from", async () => {
  const direct = (await fetchFrom([])).response;
  assert.deepEqual([direct?.url, direct?.redirected], [`${HOME}/start`, false]);
  const { response } = await fetchFrom([to(`${OTHER}/a/b`), to("../c?d=1#e")]);
  assert.deepEqual(
    [response?.url, response?.redirected, await response?.text()],
    [`${OTHER}/c?d=1`, true, "arrived"],
  );
});

test("the status decides whether the method and the body are kept", async () => {
  for (const [method, changedBy] of [
    ["POST", [301, 302, 303]],
    ["PUT", [303]],
    ["DELETE", [303]],
  ] as [string, number[]][]) {
    for (const status of [301, 302, 303, 307, 308]) {
      const { visits } = await fetchFrom([to("/next", status)], { method, body: "text" });
      const expected = changedBy.includes(status)
        ? [`GET ${HOME}/next`, []]
        : [`${method} ${HOME}/next text`, ["content-type"]];
      assert.deepEqual([visits[1]?.line, visits[1]?.headers], expected, `${method} ${status}`);
    }
  }
  const { visits } = await fetchFrom([to("/next", 303)], { method: "HEAD" });
  assert.equal(visits[1]?.line, `HEAD ${HOME}/next`);
});

test("credentials and TLS options stay with their origin, and do not come back", async () => {
  const credentials = [
    "authorization",
    "cookie",
    "proxy-authorization",
    "x-api-key",
    "x-auth-token",
  ];
  const all = ["accept", ...credentials];
  const headers = Object.fromEntries(all.map((name) => [name, "value"]));
  const tls = { clientCertificate: { chain: "chain", key: "key" }, pinnedCertificate: "pin" };
  for (const elsewhere of [OTHER, "http://api.cloud.test"]) {
    const { visits } = await fetchFrom([to("/same"), to(elsewhere), to(HOME)], { headers, ...tls });
    assert.deepEqual(
      visits.map((visit) => [visit.headers, Object.values(visit.tls).filter(Boolean).length]),
      [
        [all, 2],
        [all, 2],
        [["accept"], 0],
        [["accept"], 0],
      ],
    );
  }
});

test("a hop outside the grants is refused, and not sent", async () => {
  const { reason, message, visits } = await fetchFrom([to("https://elsewhere.test/")]);
  assert.deepEqual([reason, visits.length], ["NotGranted", 1]);
  assert.match(message ?? "", /https:\/\/elsewhere\.test/);
});

test("twenty redirects are followed, and no more", async () => {
  const loop = (length: number) => fetchFrom(Array.from({ length }, () => to("/again")));
  assert.equal((await loop(20)).response?.status, 200);
  const { reason, visits } = await loop(21);
  assert.deepEqual([reason, visits.length], ["InvalidRedirect", 21]);
});

test("manual returns the redirect, and error refuses it", async () => {
  const { response } = await fetchFrom([to("/next")], { redirect: "manual" });
  assert.deepEqual([response?.status, response?.headers.get("location")], [302, "/next"]);
  const { reason, visits } = await fetchFrom([to("/next")], { redirect: "error" });
  assert.deepEqual([reason, visits.length], ["InvalidRedirect", 1]);
});

test("a redirect without a location, and another status with one, are responses", async () => {
  for (const answer of [new Response(null, { status: 302 }), to("/made", 201), to("/any", 300)]) {
    assert.equal((await fetchFrom([answer])).response?.status, answer.status);
  }
});

test("an unusable location is a failure that does not quote it", async () => {
  for (const [location, problem] of [
    ["https://[s3cret", "is no URL"],
    ["file:///s3cret", "is neither http nor https"],
    ["https://me:s3cret@api.cloud.test/", "has credentials"],
  ] as const) {
    const { message } = await fetchFrom([to(location)]);
    assert.equal(message, `cannot follow the server's redirect (302): its location ${problem}`);
  }
});

test("an unreachable hop does not claim that the POST before it had no effect", async () => {
  const reasonOf = async (method: string) =>
    (await fetchFrom([to("/result", 303), "not-sent"], { method })).reason;
  assert.deepEqual(
    [await reasonOf("GET"), await reasonOf("POST")],
    ["Unreachable", "UnknownOutcome"],
  );
});
