/** Inserts the derived schema into each call of `schemaOf`. */

import { fileURLToPath } from "node:url";
import { resolve } from "node:path";
import type { CallExpression, Node, Program, SourceFile, TypeChecker } from "typescript";

import { stringify } from "../src/json.ts";
import { derive } from "./derive.ts";
import { BuildError } from "./build-error.ts";
import { ts } from "./typescript.ts";

const SCHEMA_MODULE = fileURLToPath(new URL("../src/schema.ts", import.meta.url));

/**
 * Returns the file's text with each schema as an argument of its call. Line numbers do not change.
 */
export function inlineSchemas(program: Program, file: SourceFile): string {
  const checker = program.getTypeChecker();
  const pieces: string[] = [];
  let copied = 0;
  const visit = (node: Node): void => {
    ts.forEachChild(node, visit);
    if (!ts.isCallExpression(node) || !callsSchemaOf(node, checker)) return;
    const [type] = node.typeArguments ?? [];
    if (!type) throw BuildError.at(node, "schemaOf needs a type, as in schemaOf<Spec>()");
    const shape = derive(checker, checker.getTypeFromTypeNode(type), node);
    pieces.push(file.text.slice(copied, node.end - 1), JSON.stringify(stringify(shape)));
    copied = node.end - 1;
  };
  visit(file);
  return pieces.join("") + file.text.slice(copied);
}

function callsSchemaOf(call: CallExpression, checker: TypeChecker): boolean {
  const { expression } = call;
  const name = ts.isPropertyAccessExpression(expression) ? expression.name : expression;
  // Resolving a method would check the types of all that precedes it.
  if (!ts.isIdentifier(name) || (name !== expression && name.text !== "schemaOf")) return false;
  let symbol = checker.getSymbolAtLocation(name);
  if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
  const declaredIn = symbol?.valueDeclaration?.getSourceFile().fileName;
  return (
    symbol?.name === "schemaOf" && declaredIn !== undefined && resolve(declaredIn) === SCHEMA_MODULE
  );
}
