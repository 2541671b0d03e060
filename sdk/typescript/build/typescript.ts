/** Loads the TypeScript compiler and the project's configuration. */

import { createRequire } from "node:module";
import { dirname } from "node:path";
import type TypeScript from "typescript";

import { BuildError } from "./build-error.ts";

// An import would have the loader scan all of its nine megabytes for exports first.
export const ts = createRequire(import.meta.url)("typescript") as typeof TypeScript;

/**
 * Returns the options of the `tsconfig.json` nearest to a file, and the `.d.ts` files that it
 * names.
 */
export function configFor(file: string): {
  options: TypeScript.CompilerOptions;
  declarations: string[];
} {
  const path = ts.findConfigFile(dirname(file), (name) => ts.sys.fileExists(name));
  if (!path) {
    throw new BuildError(
      'there is no tsconfig.json; write {"extends": "capwasm-sdk/tsconfig.json"}',
    );
  }
  const config = ts.getParsedCommandLineOfConfigFile(path, undefined, {
    ...ts.sys,
    onUnRecoverableConfigFileDiagnostic: (diagnostic) => {
      throwIfErrors([diagnostic]);
    },
  });
  if (!config) throw new BuildError(`cannot read ${path}`);
  throwIfErrors(ts.getConfigFileParsingDiagnostics(config));
  return {
    // Without this, the compiler would hide a `null` in a type from its schema.
    options: { ...config.options, strictNullChecks: true },
    declarations: config.fileNames.filter((name) => name.endsWith(".d.ts")),
  };
}

/** Throws the diagnostics, if there are any, formatted as `tsc` prints them. */
export function throwIfErrors(diagnostics: readonly TypeScript.Diagnostic[]): void {
  if (!diagnostics.length) return;
  const text = ts.formatDiagnostics(diagnostics, {
    getCanonicalFileName: (name) => name,
    getCurrentDirectory: () => process.cwd(),
    getNewLine: () => "\n",
  });
  throw new BuildError(text.trimEnd());
}
