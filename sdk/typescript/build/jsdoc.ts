/** Adds the descriptions and constraints of doc comments to shapes. */

import type { Node, Symbol, TypeChecker } from "typescript";

import { decode, Mismatch } from "../src/decode.ts";
import { parse } from "../src/json.ts";
import type { Shape } from "../src/schema.ts";
import { BuildError } from "./build-error.ts";
import { ts } from "./typescript.ts";

const NUMBERS = ["number", "integer"];

/** The tags that take a number, with the types that each applies to. */
const LIMITS = new Map([
  ["minimum", NUMBERS],
  ["maximum", NUMBERS],
  ["multipleOf", NUMBERS],
  ["minLength", ["string"]],
  ["maxLength", ["string"]],
  ["minItems", ["array"]],
  ["maxItems", ["array"]],
  ["minProperties", ["object"]],
  ["maxProperties", ["object"]],
]);

/** Likely misspellings of supported tags, which are errors. Other unknown tags are ignored. */
const MISSPELLED_TAGS = new Map([
  ["min", "minimum"],
  ["max", "maximum"],
  ["int", "integer"],
  ["defaultValue", "default"],
]);

/** Applies the comments of a property, after those of the aliases in its type. */
export function annotateProperty(shape: Shape, property: Symbol, checker: TypeChecker): void {
  const declaration = property.declarations?.find(ts.isPropertySignature);
  if (declaration) rejectTrailingTags(declaration);
  if (declaration?.type) annotateFromAliases(shape, declaration.type, checker);
  annotate(shape, property, checker);
}

/**
 * Rejects tags in a doc comment that follows code on its line, because the compiler would ignore
 * them.
 */
function rejectTrailingTags(property: Node): void {
  const { text } = property.getSourceFile();
  const comments = ts.getTrailingCommentRanges(text, property.pos) ?? [];
  if (comments.some(({ pos, end }) => /^\/\*\*.*@/s.test(text.slice(pos, end)))) {
    throw BuildError.at(property, "a comment with tags must begin a line, above its field");
  }
}

/** The compiler forgets that a `number` was written as `Port`, so this follows the syntax. */
function annotateFromAliases(shape: Shape, node: Node, checker: TypeChecker): void {
  if (ts.isArrayTypeNode(node) && shape.items) {
    annotateFromAliases(shape.items, node.elementType, checker);
  } else if (ts.isUnionTypeNode(node)) {
    const named = node.types.filter(ts.isTypeReferenceNode);
    if (named.length === 1 && named[0]) annotateFromAliases(shape, named[0], checker);
  } else if (ts.isTypeReferenceNode(node)) {
    let symbol = checker.getSymbolAtLocation(node.typeName);
    if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
    const alias = symbol?.declarations?.find(ts.isTypeAliasDeclaration);
    if (symbol && alias && !alias.getSourceFile().hasNoDefaultLib) {
      annotateFromAliases(shape, alias.type, checker);
      annotate(shape, symbol, checker);
      return;
    }
    // Such as `Array<Port>` and `Record<string, Port>`.
    const inner = shape.items ?? shape.additionalProperties;
    const argument = node.typeArguments?.at(-1);
    if (inner && argument) annotateFromAliases(inner, argument, checker);
  }
}

export function annotate(shape: Shape, symbol: Symbol, checker: TypeChecker): void {
  const comment = ts.displayPartsToString(symbol.getDocumentationComment(checker));
  if (comment) shape.description = unwrap(comment);
  const fail = (message: string): never => {
    const [node] = symbol.declarations ?? [];
    throw node ? BuildError.at(node, `${symbol.name}: ${message}`) : new BuildError(message);
  };
  for (const { name, text } of symbol.getJsDocTags(checker)) {
    applyTag(shape, name, ts.displayPartsToString(text).trim(), fail);
  }
  if (shape.default === undefined) return;
  try {
    decode(structuredClone(shape.default), shape);
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    fail(`its @default does not fit: ${error.explain()}`);
  }
}

function applyTag(shape: Shape, tag: string, text: string, fail: (why: string) => never): void {
  const json = () => {
    try {
      return parse(text);
    } catch {
      return fail(`@${tag} takes JSON, not \`${text}\``);
    }
  };
  const needs = (types: string[], { type }: Shape = shape) => {
    if (!type || !types.includes(type)) fail(`@${tag} suits only ${types.join(" and ")} types`);
  };

  const suited = LIMITS.get(tag);
  if (suited) {
    needs(suited);
    shape[tag] = json();
    if (!["number", "bigint"].includes(typeof shape[tag])) fail(`@${tag} takes a number`);
  } else if (tag === "integer") {
    const target = shape.items ?? shape.additionalProperties ?? shape;
    needs(NUMBERS, target);
    target.type = "integer";
  } else if (tag === "pattern" || tag === "format") {
    if (tag === "pattern") needs(["string"]);
    shape[tag] = text;
  } else if (tag === "default") {
    shape.default = shape.type === "string" && !text.startsWith('"') ? text : json();
  } else if (tag.startsWith("x-kubernetes-")) {
    shape[tag] = json();
  } else if (MISSPELLED_TAGS.has(tag)) {
    fail(`there is no @${tag}; use @${String(MISSPELLED_TAGS.get(tag))}`);
  }
}

/** Undoes the wrapping of a comment, and keeps its paragraphs. */
function unwrap(comment: string): string {
  const paragraphs = comment.trim().split(/\s*\n\s*\n\s*/);
  return paragraphs.map((paragraph) => paragraph.replace(/\s*\n\s*/g, " ")).join("\n\n");
}
