/** Converts a TypeScript type to the structural subset of OpenAPI v3 that a CRD may use. */

import type { Node, Symbol, Type, TypeChecker } from "typescript";

import type { Shape } from "../src/schema.ts";
import { annotate, annotateProperty } from "./jsdoc.ts";
import { BuildError } from "./build-error.ts";
import { ts } from "./typescript.ts";

const { TypeFlags, SymbolFlags } = ts;
const PRESERVE = "x-kubernetes-preserve-unknown-fields";

/** The deepest nesting that is checked. Only an infinitely expanding generic type reaches it. */
const MAX_DEPTH = 32;

interface Context {
  checker: TypeChecker;
  /** The node at which an error is reported. */
  node: Node;
  /** The object and array types that are being derived. */
  outer: Type[];
}

export function derive(checker: TypeChecker, type: Type, node: Node): Shape {
  return shapeOf([type], { checker, node, outer: [] });
}

/**
 * Returns one shape that accepts all the types, because a structural schema cannot distinguish
 * them.
 */
function shapeOf(types: Type[], context: Context): Shape {
  const all = [...new Set(types.flatMap((type) => (type.isUnion() ? type.types : [type])))];
  const variants = all.filter((type) => !(type.flags & (TypeFlags.Null | TypeFlags.Undefined)));
  const shape = shapeOfVariants(variants, context);
  if (all.some((type) => type.flags & TypeFlags.Null)) shape.nullable = true;
  return shape;
}

function shapeOfVariants(variants: Type[], context: Context): Shape {
  const { checker, outer } = context;
  const categories = [...new Set(variants.map((type) => categoryOf(type, context)))];
  const [category] = categories;
  // A CRD cannot express recursion, so values below the first level of it are kept unchecked.
  const recurs = outer.length > MAX_DEPTH || variants.some((type) => outer.includes(type));
  if (categories.length !== 1 || category === undefined || recurs) {
    const mixed =
      categories.length === 2 && categories.includes("string") && categories.includes("number");
    return { [mixed ? "x-kubernetes-int-or-string" : PRESERVE]: true };
  }
  const inner = { ...context, outer: [...outer, ...variants] };
  switch (category) {
    case "bigint":
      return { type: "integer", format: "int64", bigint: true };
    case "array": {
      const items = variants.flatMap((type) => type.getNumberIndexType() ?? []);
      return { type: "array", items: shapeOf(items, inner) };
    }
    case "object": {
      const shape = shapeOfObjects(variants, inner);
      const named = variants.length === 1 ? variants[0] : undefined;
      const symbol = named?.aliasSymbol ?? named?.getSymbol();
      if (symbol && !isBuiltIn(symbol)) annotate(shape, symbol, checker);
      return shape;
    }
    default: {
      if (!variants.every((type) => type.isLiteral())) return { type: category };
      // The compiler's own order depends on what else the program holds.
      const values = variants.map(({ value }) => value).sort();
      return { type: values.every(Number.isInteger) ? "integer" : category, enum: values };
    }
  }
}

/** Returns the JSON category of a type, or undefined if the type accepts any value. */
function categoryOf(type: Type, { checker, node }: Context) {
  const parts = type.isIntersection() ? type.types : [type];
  const is = (flags: number) => parts.some((part) => part.flags & flags);
  const name = () => checker.typeToString(type);
  if (is(TypeFlags.Any) && name() !== "any")
    throw BuildError.at(node, `cannot find type ${name()}`);
  if (is(TypeFlags.Any | TypeFlags.Unknown | TypeFlags.NonPrimitive)) return undefined;
  if (is(TypeFlags.StringLike)) return "string";
  if (is(TypeFlags.NumberLike)) return "number";
  if (is(TypeFlags.BigIntLike)) return "bigint";
  if (is(TypeFlags.BooleanLike)) return "boolean";
  if (checker.isArrayType(type)) return "array";
  if (is(TypeFlags.Instantiable)) {
    throw BuildError.at(node, `schemaOf needs a concrete type, and ${name()} is a parameter`);
  }
  const hasBehaviour =
    type.getCallSignatures().length > 0 ||
    type.getProperties().some((property) => property.flags & SymbolFlags.Method);
  if (!is(TypeFlags.Object) || hasBehaviour) {
    throw BuildError.at(node, `${name()} has no schema; use a type that JSON can hold`);
  }
  return "object";
}

/**
 * Reports whether a type is built in, like `Record`. Its comments do not describe the plugin's
 * data.
 */
function isBuiltIn(symbol: Symbol): boolean {
  return symbol.declarations?.some((node) => node.getSourceFile().hasNoDefaultLib) ?? false;
}

function shapeOfObjects(variants: Type[], context: Context): Shape {
  const shape: Shape = { type: "object" };
  const declared = variants.flatMap((type) => type.getProperties());
  const values = variants.flatMap((type) => type.getStringIndexType() ?? []);
  if (values.length && !declared.length) {
    const additionalProperties = shapeOf(values, context);
    return {
      ...shape,
      ...(additionalProperties[PRESERVE] ? { [PRESERVE]: true } : { additionalProperties }),
    };
  }
  if (values.length) shape[PRESERVE] = true;

  const required: string[] = [];
  const properties = [...new Set(declared.map(({ name }) => name))].map((name) => {
    const symbols = declared.filter((symbol) => symbol.name === name);
    const types = symbols.map((symbol) => context.checker.getTypeOfSymbol(symbol));
    const node = symbols[0]?.declarations?.[0] ?? context.node;
    const property = shapeOf(types, { ...context, node });
    for (const symbol of symbols) annotateProperty(property, symbol, context.checker);
    const isOptional = symbols.length < variants.length || types.some(admitsUndefined);
    if (!isOptional && property.default === undefined) required.push(name);
    return [name, property] as const;
  });
  shape.properties = Object.fromEntries(properties);
  if (required.length) shape.required = required;
  return shape;

  function admitsUndefined(type: Type): boolean {
    return context.checker.isTypeAssignableTo(context.checker.getUndefinedType(), type);
  }
}
