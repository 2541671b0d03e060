import { relative } from "node:path";
import type ts from "typescript";

/** An error in the plugin's project, which the command shows without a stack trace. */
export class BuildError extends Error {
  static at(node: ts.Node, message: string): BuildError {
    const file = node.getSourceFile();
    const { line } = file.getLineAndCharacterOfPosition(node.getStart());
    return new BuildError(`${relative(".", file.fileName)}:${line + 1}: ${message}`);
  }
}
