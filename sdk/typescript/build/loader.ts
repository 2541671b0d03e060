/** A Node module hook that inserts schemas for native tests, as the build does for a component. */

import { transform } from "esbuild";
import { readFile } from "node:fs/promises";
import type { LoadHook } from "node:module";
import { fileURLToPath } from "node:url";
import type { Program, SourceFile } from "typescript";

import { inlineSchemas } from "./inline.ts";
import { configFor, ts } from "./typescript.ts";

let program: Program | undefined;

export const load: LoadHook = async (url, context, next) => {
  const path = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!/\.m?ts$/.test(path) || !(await readFile(path, "utf8")).includes("schemaOf")) {
    return next(url, context);
  }
  const { code } = await transform(inlineSchemas(...compiled(path)), {
    loader: "ts",
    target: "es2023",
    sourcefile: url,
    sourcemap: "inline",
  });
  return { format: "module", source: code, shortCircuit: true };
};

/** Returns the program and the parsed file. A program is reused for every file that it imports. */
function compiled(path: string): [Program, SourceFile] {
  if (!program?.getSourceFile(path)) {
    const { options, declarations } = configFor(path);
    // No schema needs Node's own types, which take a second to read.
    program = ts.createProgram([path, ...declarations], { ...options, types: [] });
  }
  const file = program.getSourceFile(path);
  if (!file) throw new Error(`TypeScript cannot read ${path}`);
  return [program, file];
}
