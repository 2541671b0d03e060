/** The fake host's way of giving a Node its provider ID. */

import { Failure, hostFailure } from "../failure.ts";
import { member, parse, stringify } from "../json.ts";
import { conditionOf } from "../kube/object.ts";
import type { KubeObject } from "../kube/types.ts";
import { NODES } from "../kube/well-known.ts";
import type { NodeSelector } from "../pass.ts";
import { invalid, pending, type PassContext } from "./context.ts";

const WAITING = "WaitingForNode";
const QUERY = { ...NODES, workload: true, fields: ["spec.providerID"] };

export function setNodeProviderId(context: PassContext, text: string, id: string): void {
  const selector = parse(text) as NodeSelector;
  if ("labels" in selector && !Object.keys(selector.labels).length) {
    throw invalid("a Node needs a name or a label");
  }
  if (!id || Array.from(id).length > 512) throw invalid("a provider ID has 1 to 512 characters");

  const found = find(context, selector).map((node) => parse(node) as KubeObject);
  const [node, another] = found;
  if (!node) throw pending(WAITING, `no Node has ${describe(selector)}`);
  if (another) {
    const names = found.map(({ metadata }) => metadata.name).join(", ");
    throw pending(WAITING, `several Nodes have ${describe(selector)}: ${names}`);
  }
  const { name } = node.metadata;
  const current = member(node.spec, "providerID") as string | undefined;
  if (!current) {
    context.kube.patch({ ...QUERY, name }, stringify({ spec: { providerID: id } }));
  } else if (current !== id) {
    const message = `Node ${name} has the provider ID ${current}, which cannot be changed to ${id}`;
    throw hostFailure("not-owner", message);
  }
}

function find(context: PassContext, selector: NodeSelector): string[] {
  try {
    if ("name" in selector) return [context.kube.get({ ...QUERY, ...selector }) ?? []].flat();
    const labelFilters = Object.entries(selector.labels).map(([key, value]) => ({
      key,
      operator: "in" as const,
      values: [value],
    }));
    return context.kube.list({ ...QUERY, labelFilters }).items;
  } catch (error) {
    if (!(error instanceof Failure) || error.code !== "not-sent") throw error;
    // A machine that is ready gets no wait, so that it keeps its last known state.
    if (conditionOf(context.stored() as KubeObject, "Ready")?.status !== "True") {
      throw pending(WAITING, `cannot read the workload cluster's Nodes: ${error.message}`);
    }
    context.reportBackendUnavailable();
    throw error;
  }
}

function describe(selector: NodeSelector): string {
  if ("name" in selector) return `the name ${selector.name}`;
  const pairs = Object.entries(selector.labels).map(([key, value]) => `${key}=${value}`);
  return `the label ${pairs.sort().join(" and ")}`;
}
