/** A plugin, and what its two exports make of it. */

import { internals, type Controller } from "./controller.ts";
import { describeCrd, type Crd } from "./crd.ts";
import { decodeSettings } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, millis } from "./host.ts";
import { qualifiedName } from "./kube/kind.ts";
import { unite, type Permissions } from "./permissions.ts";
import { shapeOf, type Schema } from "./schema.ts";

/** A set of controllers, with what they need. */
export interface PluginDefinition {
  /** The default name of the plugin's ConfigMap. */
  name: string;
  version: string;
  controllers: Controller[];
  /** CRDs beside those of providers. */
  crds?: Crd[];
  /** Without these, the host refuses to load the plugin. */
  permissions?: Permissions;
  /** A site may withhold these. */
  optionalPermissions?: Permissions;
  /** Finalizers of an earlier revision that another controller goes on releasing. */
  cededFinalizers?: string[];
  /** Leader Leases, as `NAME` or `NAMESPACE/NAME`. It stays idle while one is being renewed. */
  rivals?: string[];
}

/** The default export of `plugin.ts`. It is opaque. */
export interface Plugin {
  readonly [internals]: (settings: string) => PluginDefinition;
}

/** A plugin that takes no settings. */
export function definePlugin(definition: PluginDefinition): Plugin;
/**
 * A plugin with settings. `define` runs when it loads and before each pass, and cannot call the
 * host. It throws a `Failure` to refuse the settings.
 *
 * `"false"` and `"8080"` read as a boolean and a number, the reverse holds too, and a string of
 * JSON reads as a list or an object. A key that `S` lacks is an error.
 */
export function definePlugin<S>(
  settings: Schema<S>,
  define: (settings: S) => PluginDefinition,
): Plugin;
export function definePlugin(
  first: PluginDefinition | Schema<unknown>,
  define?: (settings: unknown) => PluginDefinition,
): Plugin {
  const shape = define ? shapeOf(first as Schema<unknown>) : NO_SETTINGS;
  return {
    [internals]: (text) => {
      const settings = decodeSettings(text, shape);
      return define ? define(settings) : (first as PluginDefinition);
    },
  };
}

const NO_SETTINGS = { type: "object", properties: {} } as const;

/** The document of `docs/reference/interface.md`. */
export function describePlugin(plugin: Plugin, settings: string) {
  const definition = plugin[internals](settings);
  const controllers = definition.controllers.map((controller) => controller[internals]);
  const bootstrapData = controllers.some(({ needsBootstrapData }) => needsBootstrapData);
  const crds = [...controllers.flatMap(({ crd }) => crd ?? []), ...(definition.crds ?? [])];
  return {
    format: 1,
    name: definition.name,
    version: definition.version,
    controllers: controllers.map(({ description }) => description),
    permissions: unite(definition.permissions, { bootstrapData }),
    optionalPermissions: unite(definition.optionalPermissions),
    cededFinalizers: definition.cededFinalizers ?? [],
    rivals: definition.rivals ?? [],
    kinds: crds.map(describeCrd),
  };
}

/** The interface's `outcome`. */
export type Outcome =
  | { tag: "done" }
  | { tag: "wait"; val: { reason: string; message: string; delayMs?: bigint } }
  | { tag: "failure"; val: { reason: string; message: string; retry: boolean } };

/** Runs one pass. It rejects with any exception that is no `Failure`. */
export async function runPass(plugin: Plugin, controllerName: string): Promise<Outcome> {
  try {
    const { name, controllers } = plugin[internals](host().settings());
    const controller = controllers
      .map((controller) => controller[internals])
      .find(({ description }) => qualifiedName(description) === controllerName);
    if (!controller) {
      const message = `plugin ${name} has no controller for ${controllerName}`;
      throw new Failure("UnknownController", message, { retry: false });
    }
    const wait = await controller.run();
    if (!wait) return { tag: "done" };
    const delayMs = wait.delayMs === undefined ? undefined : millis(wait.delayMs);
    return { tag: "wait", val: { reason: wait.reason, message: wait.message, delayMs } };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const { reason, message, retry } = error;
    return { tag: "failure", val: { reason, message, retry } };
  }
}
