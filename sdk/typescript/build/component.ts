/** Compiles a JavaScript module to a component of the plugin world. */

import { componentize } from "@bytecodealliance/componentize-js";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { BuildError } from "./build-error.ts";

const WIT = new URL("../wit/", import.meta.url);

export async function toComponent(code: string): Promise<Uint8Array> {
  const folder = await mkdtemp(join(tmpdir(), "capwasm-"));
  try {
    const sourcePath = join(folder, "bundle.js");
    const engine = join(folder, "engine.wasm");
    await writeFile(sourcePath, code);
    await writeFile(engine, await engineWithLargerHeap());
    const options = {
      sourcePath,
      engine,
      // componentize-js cannot open a `witPath`, but takes the text under this undeclared name.
      witWorld: await readWit(),
      worldName: "plugin",
      disableFeatures: ["http" as const, "fetch-event" as const],
    };
    const { component } = await componentize(options).catch(explain);
    return component;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/**
 * Turns an error of componentize-js into advice. The build runs the plugin's top level, and every
 * pass starts from a snapshot of the result.
 */
function explain(error: unknown): never {
  const text = error instanceof Error ? error.message : String(error);
  if (!text.includes("unknown imported function: 'wasi:random/")) throw new BuildError(text);
  throw new BuildError(
    "the plugin draws a random number at its top level, which runs once, at build time; " +
      "draw it in a pass, and load a library that does so with `await import(...)` there",
  );
}

/** Returns all WIT files as one text, which must begin with the package's name. */
async function readWit(): Promise<string> {
  const others = (await readdir(WIT)).filter((name) => /(?<!^world)\.wit$/.test(name)).sort();
  const texts = ["world.wit", ...others].map((name) => readFile(new URL(name, WIT), "utf8"));
  return (await Promise.all(texts)).join("\n");
}

/**
 * The engine caps its heap of objects at 32 MiB, which a list of 10 MB can fill, and has no
 * option for it. This raises the cap to 128 MiB, the most that fits the same instruction.
 */
async function engineWithLargerHeap(): Promise<Buffer> {
  const library = import.meta.resolve("@bytecodealliance/componentize-js");
  const engine = await readFile(new URL("../lib/starlingmonkey_embedding.wasm", library));
  // `i32.const CAP` and `i32.store`.
  const original = Buffer.from("4180808010360200", "hex");
  const patched = Buffer.from("41ffffff3f", "hex");
  const offset = engine.indexOf(original);
  if (offset < 0 || offset !== engine.lastIndexOf(original)) {
    throw new BuildError("this is not the version of componentize-js that capwasm-sdk depends on");
  }
  patched.copy(engine, offset);
  return engine;
}
