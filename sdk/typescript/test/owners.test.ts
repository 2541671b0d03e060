import assert from "node:assert/strict";
import { test } from "node:test";

import { adopt } from "../src/index.ts";
import { readObject } from "../src/kube/object.ts";

test("an adopted child has one controller, and its owner's Cluster and host", () => {
  const inherited = {
    "cluster.x-k8s.io/cluster-name": "c",
    "cluster.x-k8s.io/watch-filter": "blue",
  };
  const heading = { apiVersion: "acme.test/v1", kind: "Rack" };
  const metadata = { name: "r", uid: "1", labels: { ...inherited, own: "x" } };
  const owner = readObject(JSON.stringify({ ...heading, metadata }), undefined);
  const otherOwner = { ...heading, name: "k", uid: "2" };
  const ownerReferences = [otherOwner, { ...otherOwner, uid: "3", controller: true }];
  assert.deepEqual(adopt(owner, adopt(owner, { name: "child", ownerReferences })), {
    name: "child",
    labels: inherited,
    ownerReferences: [otherOwner, { ...heading, name: "r", uid: "1", controller: true }],
  });
});
