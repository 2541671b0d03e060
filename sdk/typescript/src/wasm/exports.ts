/**
 * The component's exports. The build evaluates this module before the plugin's own, so that even
 * a library which keeps `fetch` or `Math.random` for itself gets the ones that are set here.
 */

import { Failure } from "../failure.ts";
import { locateHostWith } from "../host.ts";
import { fetch } from "../http.ts";
import { stringify } from "../json.ts";
import { describePlugin, runPass, type Outcome, type Plugin } from "../plugin.ts";
import { imports } from "./imports.ts";
import { framesOf } from "./stack.ts";

type Description = { tag: "ok" | "err"; val: string };

/** False while the build runs the plugin's top level, to take a snapshot of its memory. */
let running = false;

// The engine's own needs `wasi:http`, which the host lacks.
globalThis.fetch = fetch;

// The engine seeds its own on first use. If that is in the snapshot, all passes draw alike.
const seeded = Math.random;
const words = new Uint32Array(2);
Math.random = () => {
  if (!running) return seeded();
  const [high = 0, low = 0] = crypto.getRandomValues(words);
  return ((high >>> 11) * 2 ** 32 + low) / 2 ** 53;
};

export function exportsOf(plugin: Plugin) {
  return {
    describe(settings: string): Description {
      running = true;
      try {
        return { tag: "ok", val: stringify(describePlugin(plugin, settings)) };
      } catch (error) {
        return { tag: "err", val: error instanceof Failure ? error.message : summary(error) };
      }
    },

    async reconcile(controller: string): Promise<Outcome> {
      running = true;
      locateHostWith(() => imports);
      try {
        return await runPass(plugin, controller);
      } catch (error) {
        // Only a trap discards what is staged. The host shows the last logged error with it.
        imports.log("error", [String(error), ...framesOf(error)].join("\n    at "));
        imports.log("error", summary(error));
        // eslint-disable-next-line @typescript-eslint/only-throw-error -- it has no stack to print
        throw "the pass ended in an uncaught exception";
      }
    },
  };
}

function summary(error: unknown): string {
  const [place] = framesOf(error);
  return `uncaught ${String(error)}${place ? `, at ${place}` : ""}`;
}
