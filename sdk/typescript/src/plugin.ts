/** Defines a plugin, describes it to the host, and dispatches each pass to a controller. */

import { internals, type Controller } from "./controller.ts";
import { describeCrd, type Crd } from "./crd.ts";
import { decodeSettings } from "./decode.ts";
import { Failure } from "./failure.ts";
import { host, millis } from "./host.ts";
import { qualifiedName } from "./kube/kind.ts";
import { mergePermissions, type Permissions } from "./permissions.ts";
import { Wait } from "./progress.ts";
import { shapeOf, type Schema } from "./schema.ts";
import { stageEditsAtEnd } from "./subject.ts";

/** A set of controllers, with their permissions and CRDs. */
export interface PluginDefinition {
  /** The default name of the plugin's ConfigMap. */
  name: string;
  version: string;
  controllers: Controller[];
  /** The CRDs to print in addition to those of the providers. */
  crds?: Crd[];
  /** The permissions without which the host refuses to load the plugin. */
  permissions?: Permissions;
  /** The permissions that an administrator may withhold. The plugin loads without them. */
  optionalPermissions?: Permissions;
  /** The finalizers that an earlier revision may have added, and another controller now removes. */
  cededFinalizers?: string[];
  /**
   * The leader Leases, as `NAME` or `NAMESPACE/NAME`, of the controllers that this plugin replaces.
   * The plugin stays idle while any of them is being renewed.
   */
  rivals?: string[];
  /** The pace of the plugin's operations. */
  operations?: OperationTiming;
}

/** How often a job is asked for, and how long an operation is held back. */
export interface OperationTiming {
  /** The longest time between two questions about a job. The default is ten seconds. */
  pollMs?: number;
  /**
   * How long an operation that failed or got no answer is not started again. The default is two
   * minutes. Make it longer than it can take for the effect of a request to show in the backend.
   */
  holdMs?: number;
}

/** The default export of `plugin.ts`. It is opaque. */
export interface Plugin {
  readonly [internals]: (settings: string) => PluginDefinition;
}

/** Defines a plugin that takes no settings. */
export function definePlugin(definition: PluginDefinition): Plugin;
/**
 * Defines a plugin with settings. `define` runs when the plugin loads and before each pass, and
 * cannot call the host. To reject the settings, throw a `Failure`.
 *
 * Values are converted to the type of their field. `"false"` and `"8080"` can be read as a boolean
 * and a number, a boolean or a number as a string, and a string of JSON as a list or an object. A
 * key that `S` lacks is an error.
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

/** Returns the plugin's description, which `docs/reference/interface.md` documents. */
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
    permissions: mergePermissions(definition.permissions, { bootstrapData }),
    optionalPermissions: mergePermissions(definition.optionalPermissions),
    cededFinalizers: definition.cededFinalizers ?? [],
    rivals: definition.rivals ?? [],
    operations: definition.operations,
    kinds: crds.map(describeCrd),
  };
}

/** The type `outcome` of the WIT interface. */
export type Outcome =
  | { tag: "done" }
  | { tag: "wait"; val: { reason: string; message: string; delayMs?: bigint } }
  | { tag: "failure"; val: { reason: string; message: string; retry: boolean } };

/** Runs one pass. It rejects with any exception that is neither a `Failure` nor a `Wait`. */
export async function runPass(plugin: Plugin, controllerName: string): Promise<Outcome> {
  const ending = stageEditsAtEnd(await runController(plugin, controllerName).catch(asEnding));
  if (!ending) return { tag: "done" };
  const { reason, message } = ending;
  if (ending instanceof Failure) {
    return { tag: "failure", val: { reason, message, retry: ending.retry } };
  }
  const delayMs = ending.delayMs === undefined ? undefined : millis(ending.delayMs);
  return { tag: "wait", val: { reason, message, delayMs } };
}

async function runController(plugin: Plugin, controllerName: string): Promise<Wait | undefined> {
  const { name, controllers } = plugin[internals](host().settings());
  const controller = controllers
    .map((controller) => controller[internals])
    .find(({ description }) => qualifiedName(description) === controllerName);
  if (controller) return controller.run();
  const message = `plugin ${name} has no controller for ${controllerName}`;
  throw new Failure("UnknownController", message, { retry: false });
}

function asEnding(error: unknown): Failure | Wait {
  if (error instanceof Failure || error instanceof Wait) return error;
  throw error;
}
