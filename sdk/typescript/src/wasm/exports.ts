/**
 * The component's exports. The build evaluates this module before the plugin's own, so that even
 * a library which keeps `fetch` for itself gets the one that is set here.
 */

import { Failure } from "../failure.ts";
import { locateHostWith } from "../host.ts";
import { fetch } from "../http.ts";
import { stringify } from "../json.ts";
import { describePlugin, runPass, type Outcome, type Plugin } from "../plugin.ts";
import { imports } from "./imports.ts";
import { RequestWithRedirect } from "./request.ts";
import { framesOf, placeOf } from "./stack.ts";

type Description = { tag: "ok" | "err"; val: string };

// The engine's own `fetch` has no TLS options, follows no redirect and unpacks nothing.
globalThis.fetch = fetch;
globalThis.Request = RequestWithRedirect;

export function exportsOf(plugin: Plugin) {
  return {
    describe(settings: string): Description {
      try {
        return { tag: "ok", val: stringify(describePlugin(plugin, settings)) };
      } catch (error) {
        return { tag: "err", val: error instanceof Failure ? error.message : summary(error) };
      }
    },

    async reconcile(controller: string): Promise<Outcome> {
      locateHostWith(() => imports);
      try {
        return await runPass(plugin, controller);
      } catch (error) {
        // Only a trap discards the staged changes. The host reports the last logged error with it.
        imports.log("error", [String(error), ...framesOf(error)].join("\n    at "));
        imports.log("error", summary(error));
        // eslint-disable-next-line @typescript-eslint/only-throw-error -- it has no stack to print
        throw "the pass ended in an uncaught exception";
      }
    },
  };
}

function summary(error: unknown): string {
  const place = placeOf(error);
  return `uncaught ${String(error)}${place ? `, at ${place}` : ""}`;
}
