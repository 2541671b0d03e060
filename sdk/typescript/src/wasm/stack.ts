/** Maps stack traces back to the plugin's source files. */

/** The build appends this: for each line of the bundle, the file and line that it came from. */
declare const capwasmOrigins: string[];
/** The build appends this too: the author's own files, without the SDK's and those of libraries. */
declare const capwasmOwnFiles: string[];

const FRAME = /^(.*)@.*bundle\.js:(\d+):\d+$/gm;

/** Returns an error's frames, innermost first, in the form `provision (plugin.ts:12)`. */
export function framesOf(error: unknown): string[] {
  return parseStack(error).map(({ text }) => text);
}

/** Returns the innermost frame in the author's own code, or else the innermost of all. */
export function placeOf(error: unknown): string | undefined {
  const frames = parseStack(error);
  return (frames.find(({ file }) => capwasmOwnFiles.includes(file)) ?? frames[0])?.text;
}

function parseStack(error: unknown): { text: string; file: string }[] {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return Array.from(stack.matchAll(FRAME), ([, name, line]) => {
    const origin = capwasmOrigins[Number(line) - 1] ?? "";
    return { text: name ? `${name} (${origin})` : origin, file: origin.replace(/:\d+$/, "") };
  });
}
