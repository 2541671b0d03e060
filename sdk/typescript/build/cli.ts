/** The command `capwasm-componentize`. */

import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { parseArgs } from "node:util";

import { BuildError } from "./build-error.ts";
import { tuneV8 } from "./tune-v8.ts";

const USAGE = `usage: capwasm-componentize -o FILE.wasm [SOURCE]

Checks the types of SOURCE (plugin.ts by default), bundles it and writes a component.`;

async function main(): Promise<void> {
  const { values, positionals } = parseArguments();
  if (values.help) {
    console.log(USAGE);
    return;
  }
  const [entry = "plugin.ts", ...extra] = positionals;
  if (!values.output || extra.length) throw new BuildError(USAGE);

  // These take seconds to load.
  const code = await (await import("./bundle.ts")).bundle(entry);
  tuneV8();
  const component = await (await import("./component.ts")).toComponent(code);
  try {
    await mkdir(dirname(values.output), { recursive: true });
    await writeFile(values.output, component);
  } catch (error) {
    throw new BuildError(`cannot write ${values.output}: ${(error as Error).message}`);
  }
}

function parseArguments() {
  try {
    return parseArgs({
      options: { output: { type: "string", short: "o" }, help: { type: "boolean", short: "h" } },
      allowPositionals: true,
    });
  } catch (error) {
    throw new BuildError(`${(error as Error).message}\n${USAGE}`);
  }
}

try {
  await main();
} catch (error) {
  console.error(error instanceof BuildError ? error.message : error);
  process.exitCode = 1;
}
