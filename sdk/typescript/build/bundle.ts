/**
 * Type-checks `plugin.ts` and bundles it into one JavaScript module with the component's exports.
 */

import { build, type BuildFailure, type Plugin } from "esbuild";
import { SourceMap, type SourceMapPayload } from "node:module";
import { dirname, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { Diagnostic, Program } from "typescript";

import { inlineSchemas } from "./inline.ts";
import { BuildError } from "./build-error.ts";
import { configFor, throwIfErrors, ts } from "./typescript.ts";

const SDK = fileURLToPath(new URL("../src/", import.meta.url));
const EXPORTS = resolve(SDK, "wasm/exports.ts");

export async function bundle(entry: string): Promise<string> {
  const path = resolve(entry);
  if (!ts.sys.fileExists(path)) throw new BuildError(`there is no ${entry}`);
  const { options, declarations } = configFor(path);
  const program = ts.createProgram([path, ...declarations], options);
  throwIfErrors(diagnose(program));

  const contents = `
    import { exportsOf } from ${JSON.stringify(EXPORTS)};
    import plugin from ${JSON.stringify(path)};
    export const { describe, reconcile } = exportsOf(plugin);`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: dirname(path) },
    absWorkingDir: dirname(path),
    bundle: true,
    format: "esm",
    target: "es2023",
    // Libraries' builds for browsers use `fetch`, and none of Node's modules.
    platform: "browser",
    external: ["capwasm:*"],
    plugins: [schemas(program)],
    outfile: "bundle.js",
    sourcemap: "external",
    sourcesContent: false,
    write: false,
    logLevel: "silent",
  }).catch(explain);

  const output = (suffix: string) => outputFiles.find((file) => file.path.endsWith(suffix))?.text;
  const code = output(".js") ?? "";
  const map = JSON.parse(output(".map") ?? "") as SourceMapPayload;
  const ownFiles = map.sources.filter(
    (source) => source !== "<stdin>" && isOwn(resolve(dirname(path), source)),
  );
  return `${code}var capwasmOrigins = ${JSON.stringify(origins(code, map))};
var capwasmOwnFiles = ${JSON.stringify(ownFiles.map(shortened))};
`;
}

/** Returns the program's errors, without checking the SDK's own files again. */
function diagnose(program: Program): readonly Diagnostic[] {
  const files = program.getSourceFiles().filter(({ fileName }) => !isInSdk(resolve(fileName)));
  return ts.sortAndDeduplicateDiagnostics([
    ...program.getOptionsDiagnostics(),
    ...program.getSyntacticDiagnostics(),
    ...program.getGlobalDiagnostics(),
    ...files.flatMap((file) => program.getSemanticDiagnostics(file)),
  ]);
}

function isInSdk(path: string): boolean {
  return path.startsWith(SDK);
}

function isOwn(path: string): boolean {
  return !isInSdk(path) && !path.split(sep).includes("node_modules");
}

function schemas(program: Program): Plugin {
  return {
    name: "schemas",
    setup(build) {
      build.onLoad({ filter: /\.m?ts$/ }, ({ path }) => {
        const file = program.getSourceFile(path);
        return file && { contents: inlineSchemas(program, file), loader: "ts" };
      });
      build.onResolve({ filter: /^node:/ }, ({ path }) => ({
        errors: [{ text: `a plugin has none of Node's modules, and cannot import ${path}` }],
      }));
    },
  };
}

function explain(failure: unknown): never {
  const { errors } = failure as Partial<BuildFailure>;
  if (!errors) throw failure;
  const lines = errors.map(({ text, location, detail }) => {
    if (detail instanceof BuildError || !location) return text;
    if (location.file === "<stdin>") return `${text}; write export default definePlugin(...)`;
    return `${location.file}:${location.line}: ${text}`;
  });
  throw new BuildError(lines.join("\n"));
}

/** Returns the source file and line of each line of the bundle, for `src/wasm/stack.ts`. */
function origins(code: string, map: SourceMapPayload): string[] {
  const sourceMap = new SourceMap(map);
  return code.split("\n").map((text, line) => {
    const entry = sourceMap.findEntry(line, Math.max(text.search(/\S/), 0));
    if (!("originalSource" in entry)) return "";
    return `${shortened(entry.originalSource)}:${entry.originalLine + 1}`;
  });
}

function shortened(source: string): string {
  return source.replace(/^(\.\.\/)+/, "");
}
