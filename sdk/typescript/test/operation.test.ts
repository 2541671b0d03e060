import assert from "node:assert/strict";
import { test } from "node:test";

import { controller, definePlugin, done, Failure, gone, http, operation } from "capwasm-sdk";
import { runtime, wait, type Job, type OperationTiming, type Subject } from "capwasm-sdk";
import { FakeHost, type Fault } from "capwasm-sdk/testing";

import { rack, racks, type Rack } from "./rack.ts";

const URL = "https://api.cloud.test/jobs";
const ANNOTATION = "capwasm.cluster.x-k8s.io/operation";
const HOLD_MS = 120_000;

type Body = (subject: Subject<Rack>) => unknown;

/** Returns a host whose server gives these answers in turn, and then the job `j1`. */
function backend(answers: (number | Fault)[] = [], operations?: OperationTiming) {
  let body: Body;
  const racker = controller(racks, {
    finalizer: true,
    async reconcile(subject) {
      await body(subject);
      return done;
    },
    async delete(subject) {
      await body(subject);
      return gone;
    },
  });
  const permissions = { http: [URL] };
  const host = new FakeHost(
    definePlugin({ name: "racks", version: "1", controllers: [racker], permissions, operations }),
  );
  host.management.insert(rack("r1"));
  const stored = () => host.management.get("Rack", "dc/r1");
  const record = () => {
    const text = stored().metadata.annotations?.[ANNOTATION];
    return text === undefined ? undefined : (JSON.parse(text) as Partial<operation.Operation>);
  };
  /** What was stored at each request. */
  const requests: unknown[] = [];
  host.serve(() => {
    requests.push([record()?.state, stored().status]);
    const answer = answers.shift() ?? 200;
    return typeof answer === "number" ? new Response("j1", { status: answer }) : answer;
  });
  const run = (next: Body) => {
    body = next;
    return host.reconcile("Rack", "dc/r1");
  };
  return { host, run, record, requests, stored };
}

const post = async () => http.ensureOk(await fetch(URL, { method: "POST" })).text();
const create = (options?: operation.Options) => () => operation.start("create it", post, options);
const follow = (job: Job) => () => operation.follow(() => job);

test("an operation and the edits before it are stored before the request", async () => {
  const { run, record, requests, stored } = backend();
  const { outcome, reason, message, requeueAfterMs } = await run(async ({ status }) => {
    status.tags = ["before"];
    await operation.start("create it", () => (status.tags?.push("during"), post()));
  });
  assert.deepEqual(requests, [["unanswered", { tags: ["before"] }]]);
  assert.deepEqual(
    [outcome, reason, message, requeueAfterMs],
    ["wait", "WaitingForJob", "the job to create it is running", 1000],
  );
  assert.deepEqual([record()?.job, stored().status], ["j1", { tags: ["before", "during"] }]);
});

test("a job is polled ever less often, and its success is told once", async () => {
  const { host, run, record } = backend([], { pollMs: 4000 });
  await run(create());
  for (const [elapsed, delay] of [
    [0, 400],
    [1500, 1500],
    [60_000, 4000],
  ] as const) {
    host.advance(elapsed);
    assert.equal((await run(follow("running"))).requeueAfterMs, delay);
  }
  assert.equal((await run(() => operation.start("another", post))).reason, "WaitingForJob");
  const { reason } = await run(async () => {
    const last = await operation.follow((id) => (id === "j1" ? "succeeded" : "unknown"));
    assert.equal(last?.state, "succeeded");
    throw wait("Booting");
  });
  assert.deepEqual([reason, record()], ["Booting", undefined]);
  await run(() => operation.follow(() => assert.fail("no job is running")));
});

test("only a request that may have taken effect is held back", async () => {
  for (const [answer, options, isHeld] of [
    ["reply-lost", {}, true],
    [503, {}, true],
    [408, {}, true],
    [422, {}, false],
    ["not-sent", {}, false],
    ["reply-lost", { repeatable: true }, false],
    [
      503,
      { refusedIf: (error: unknown) => error instanceof Failure && error.status === 503 },
      false,
    ],
    [422, { refusedIf: () => false }, true],
  ] as const) {
    const { host, run, requests } = backend([answer]);
    assert.equal((await run(create(options))).outcome, "failure");
    host.advance(HOLD_MS - 1);
    const { reason } = await run(create(options));
    const expected = isHeld ? ["UnknownOutcome", 1] : ["WaitingForJob", 2];
    assert.deepEqual([reason, requests.length], expected, String(answer));
    host.advance(1);
    assert.deepEqual([(await run(create(options))).reason, requests.length], ["WaitingForJob", 2]);
  }
});

test("a failed job fails the pass without a retry, until its hold is over", async () => {
  const { host, run } = backend();
  await run(create());
  const { reason, message, retry, requeueAfterMs } = await run(async () => {
    const last = await follow(new Failure("NoSpace", "the disk is full"))();
    assert.deepEqual(
      [last?.failure?.message, last?.expired],
      ["cannot create it: the disk is full", false],
    );
    operation.check("another");
    operation.check("create it");
  });
  assert.deepEqual(
    [reason, message, retry, requeueAfterMs],
    ["NoSpace", "cannot create it: the disk is full", false, HOLD_MS],
  );
  host.advance(HOLD_MS);
  const again = await run(() => (assert.ok(operation.last()?.expired), create()()));
  assert.equal(again.reason, "WaitingForJob");
});

test("a job that the backend does not know counts as unanswered", async () => {
  const { run } = backend();
  await run(create());
  assert.equal((await run(() => follow("unknown")().then(create()))).reason, "UnknownOutcome");
});

test("a bug after the request leaves the operation unanswered", async () => {
  for (const [request, problem] of [
    [() => post().then(() => Promise.reject(new Error("a bug"))), /a bug/],
    [() => post().then(() => undefined as unknown as string), /returned no ID of a job/],
    [() => Promise.race([post(), operation.start("more", post)]), /during another operation/],
  ] as const) {
    const { run, record } = backend();
    await assert.rejects(
      run(() => operation.start("create it", request)),
      problem,
    );
    assert.deepEqual([record()?.name, record()?.state], ["create it", "unanswered"]);
  }
});

test("the finalizer stays while a request may yet take effect", async () => {
  const { host, run } = backend(["reply-lost"]);
  await run(create());
  host.management.delete("Rack", "dc/r1");
  assert.equal((await run(() => undefined)).reason, "UnknownOutcome");
  host.advance(HOLD_MS);
  await run(() => undefined);
  assert.deepEqual(host.management.keys("Rack"), []);
});

test("a request without a job succeeds at once, and keeps its data", async () => {
  const { run, record } = backend();
  for (const [accepted, data] of [
    [{}, "before"],
    [{ data: "after" }, "after"],
  ] as const) {
    const { outcome } = await run(async () => {
      await operation.send("tag it", () => accepted, { data: "before" });
      assert.deepEqual([operation.last()?.state, operation.last()?.data], ["succeeded", data]);
    });
    assert.deepEqual([outcome, record()], ["done", undefined]);
  }
});

test("another controller's job is taken over, and forgotten on request", async () => {
  const { run, record } = backend();
  await run(() => {
    operation.restore({ name: "create it", job: "old", startedMs: runtime.now() - 5000 });
  });
  assert.deepEqual([record()?.job, (await run(create())).requeueAfterMs], ["old", 5000]);
  await run(operation.forget);
  assert.equal(record(), undefined);
});

test("what the host would refuse is refused, with its cause", async () => {
  for (const [body, message] of [
    [
      () => operation.start("", post),
      "an operation needs a name, and a running one the ID of its job",
    ],
    [() => operation.start("é".repeat(129), post), "the name of the operation is past 256 bytes"],
    [() => operation.start("it", () => "j".repeat(513)), "the ID of the job is past 512 bytes"],
    [create({ data: "d".repeat(4097) }), "the data of the operation is past 4096 bytes"],
  ] as const) {
    assert.equal((await backend().run(body)).message, message);
  }
  assert.throws(() => backend([], { pollMs: 1 }), /pollMs must be from 10 ms/);
});

test("a damaged record stops all but forgetting it", async () => {
  const { host, run, stored } = backend();
  host.management.patch("Rack", "dc/r1", { metadata: { annotations: { [ANNOTATION]: "{}" } } });
  assert.match((await run(create())).message ?? "", /operation is damaged/);
  await run(operation.forget);
  assert.deepEqual(stored().metadata.annotations, {});
});
