/** The compiler, and the project that it works on. */

import { createRequire } from "node:module";
import { dirname } from "node:path";
import type TypeScript from "typescript";

import { Problem } from "./problem.ts";

// An import would have the loader scan all of its nine megabytes for exports first.
export const ts = createRequire(import.meta.url)("typescript") as typeof TypeScript;

/** The options of the `tsconfig.json` that is nearest to a file, and the `.d.ts` files it names. */
export function configFor(file: string): {
  options: TypeScript.CompilerOptions;
  declarations: string[];
} {
  const path = ts.findConfigFile(dirname(file), (name) => ts.sys.fileExists(name));
  if (!path) {
    throw new Problem('there is no tsconfig.json; write {"extends": "capwasm-sdk/tsconfig.json"}');
  }
  const config = ts.getParsedCommandLineOfConfigFile(path, undefined, {
    ...ts.sys,
    onUnRecoverableConfigFileDiagnostic: (diagnostic) => {
      refuse([diagnostic]);
    },
  });
  if (!config) throw new Problem(`cannot read ${path}`);
  refuse(ts.getConfigFileParsingDiagnostics(config));
  return {
    // Without this, the compiler would hide a `null` in a type from its schema.
    options: { ...config.options, strictNullChecks: true },
    declarations: config.fileNames.filter((name) => name.endsWith(".d.ts")),
  };
}

/** Throws the diagnostics, if there are any, in the words of `tsc`. */
export function refuse(diagnostics: readonly TypeScript.Diagnostic[]): void {
  if (!diagnostics.length) return;
  const text = ts.formatDiagnostics(diagnostics, {
    getCanonicalFileName: (name) => name,
    getCurrentDirectory: () => process.cwd(),
    getNewLine: () => "\n",
  });
  throw new Problem(text.trimEnd());
}
