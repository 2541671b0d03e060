import { relative } from "node:path";
import type ts from "typescript";

/** A mistake in the author's project, to be shown without a stack. */
export class Problem extends Error {
  static at(node: ts.Node, message: string): Problem {
    const file = node.getSourceFile();
    const { line } = file.getLineAndCharacterOfPosition(node.getStart());
    return new Problem(`${relative(".", file.fileName)}:${line + 1}: ${message}`);
  }
}
