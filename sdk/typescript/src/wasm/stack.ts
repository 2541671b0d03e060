/** Maps stack traces back to the plugin's source files. */

/** The build appends this: for each line of the bundle, the file and line that it came from. */
declare const capwasmOrigins: string[];

const FRAME = /^(.*)@.*bundle\.js:(\d+):\d+$/gm;

/** Returns an error's frames, innermost first, in the form `provision (plugin.ts:12)`. */
export function framesOf(error: unknown): string[] {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return Array.from(stack.matchAll(FRAME), ([, name, line]) => {
    const origin = capwasmOrigins[Number(line) - 1] ?? "";
    return name ? `${name} (${origin})` : origin;
  });
}
