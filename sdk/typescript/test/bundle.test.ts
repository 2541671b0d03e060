import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";

import { bundle } from "../build/bundle.ts";
import { inlineSchemas } from "../build/inline.ts";
import { configFor, ts } from "../build/typescript.ts";

/**
 * The folder for test projects. It is inside the package, so that they can import `capwasm-sdk`.
 */
const SCRATCH = fileURLToPath(new URL("../.capwasm/", import.meta.url));
const IMPORT = 'import { definePlugin, schemaOf } from "capwasm-sdk";\n';

/** Writes a project, and returns the paths of its files. */
function project(context: TestContext, ...sources: string[]): string[] {
  mkdirSync(SCRATCH, { recursive: true });
  const folder = mkdtempSync(join(SCRATCH, "with space "));
  context.after(() => {
    rmSync(folder, { recursive: true });
  });
  writeFileSync(join(folder, "tsconfig.json"), '\ufeff{"extends": "capwasm-sdk/tsconfig.json"}');
  return sources.map((source, index) => {
    const path = join(folder, `plugin${index}.ts`);
    writeFileSync(path, source);
    return path;
  });
}

test("a type that has no schema is refused, with its place", (context) => {
  const cases = [
    ["schemaOf<{ when: Date }>()", "Date has no schema"],
    ["schemaOf<{ pair: [string, number] }>()", "[string, number] has no schema"],
    ["schemaOf<{ call: () => void }>()", "() => void has no schema"],
    ["schemaOf<{ what: Unheard }>()", "cannot find type Unheard"],
    ["<T>() => schemaOf<T[]>()", "schemaOf needs a concrete type"],
    ["schemaOf()", "schemaOf needs a type"],
    ["schemaOf<{\na: 1; /** @default 1 */ b: 1 }>()", "a comment with tags must begin a line"],
    ["schemaOf<{/** @min 1 */ n: number}>()", "n: there is no @min; use @minimum"],
    ["schemaOf<{/** @minimum one */ n: number}>()", "n: @minimum takes JSON"],
    ["schemaOf<{/** @minimum 1 */ s: string}>()", "s: @minimum suits only number and integer"],
    ["schemaOf<{/** @default 1.5 @integer */ n: number}>()", "n: its @default does not fit"],
  ] as const;
  const sources = cases.map(([code]) => IMPORT + code.replace("{/**", "{\n/**"));
  const paths = project(context, ...sources);
  const program = ts.createProgram(paths, { ...configFor(paths[0] ?? "").options, types: [] });
  for (const [index, [code, problem]] of cases.entries()) {
    const file = program.getSourceFile(paths[index] ?? "") ?? assert.fail(code);
    const place = `plugin${index}.ts:${code.includes("/**") ? 3 : 2}`;
    const named = (error: Error) => error.message.includes(`${place}: ${problem}`);
    assert.throws(() => inlineSchemas(program, file), named, code);
  }
});

test("a file with a BOM and CRLF is bundled like a clean one", async (context) => {
  const source = `\ufeff${IMPORT}
    interface Settings {
      /**
       * Two
       * lines.
       * @default north
       */
      region: string;
    }
    export default definePlugin(schemaOf<Settings>(), ({ region }) => ({
      name: region, version: "1", controllers: [],
    }));`;
  const [path = ""] = project(context, source.replaceAll("\n", "\r\n"));
  const code = await bundle(path);
  assert.match(code, /"description":"Two lines\.","default":"north"/);
  assert.match(code, /capwasmOrigins = .*"plugin0\.ts:12"/);
  assert.match(code, /capwasmOwnFiles = \["plugin0\.ts"\];/);
});

test("a type error stops the build", async (context) => {
  const [path = ""] = project(context, 'export const cpus: number = "two";');
  await assert.rejects(bundle(path), /plugin0\.ts\(1,14\): error TS2322/);
});

test("one of Node's modules and a missing export stop the build", async (context) => {
  const [withNode = "", empty = ""] = project(context, 'import "node:fs";', "export {};");
  await assert.rejects(bundle(withNode), /plugin0\.ts:1: a plugin has none of Node's modules/);
  await assert.rejects(bundle(empty), /write export default definePlugin/);
});
