/** Stack traces in terms of the author's files. */

/** The build appends this: for each line of the bundle, the file and line that it came from. */
declare const capwasmOrigins: string[];

const FRAME = /^(.*)@.*bundle\.js:(\d+):\d+$/gm;

/** Such as `provision (plugin.ts:12)`, innermost first. */
export function framesOf(error: unknown): string[] {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return Array.from(stack.matchAll(FRAME), ([, name, line]) => {
    const origin = capwasmOrigins[Number(line) - 1] ?? "";
    return name ? `${name} (${origin})` : origin;
  });
}
