/** A kind and a host that the tests share. */

import { controller, definePlugin, done, schemaOf } from "capwasm-sdk";
import type { Kind, Permissions, Reconciler, Subject } from "capwasm-sdk";
import { FakeHost, type Manifest } from "capwasm-sdk/testing";

export interface Rack {
  /** @default {} */
  spec: {
    /** @integer @default 42 */
    units: number;
    owner?: string;
    serial?: bigint;
    slots?: {
      name: string;
      /** @default 1 */
      height: number;
      load?: number;
    }[];
  };
  /** @default {} */
  status: { note?: string; tags?: string[] };
}

export const racks: Kind<Rack> = {
  group: "dc.test",
  version: "v1",
  kind: "Rack",
  schema: schemaOf<Rack>(),
};

export function rack(name: string, body: object = {}, metadata: object = {}): Manifest {
  return {
    apiVersion: "dc.test/v1",
    kind: "Rack",
    metadata: { namespace: "dc", name, ...metadata },
    ...body,
  };
}

/** Returns a host with the Rack `dc/r1`. */
export function hostOf(reconciler: Reconciler<Rack>, permissions?: Permissions): FakeHost {
  const controllers = [controller(racks, reconciler)];
  const host = new FakeHost(
    definePlugin({ name: "racks", version: "1", controllers, permissions }),
  );
  host.management.insert(rack("r1"));
  return host;
}

/** Returns a host whose passes run `body`, and a function that runs one pass. */
export function passOf(body: (subject: Subject<Rack>) => unknown, permissions?: Permissions) {
  const reconcile = async (subject: Subject<Rack>) => {
    await body(subject);
    return done;
  };
  const host = hostOf({ reconcile }, permissions);
  return {
    host,
    run: () => host.reconcile("Rack", "dc/r1"),
    stored: (name = "r1") => host.management.get("Rack", `dc/${name}`),
  };
}
