/** Undoes the `Content-Encoding` of a response. */

import { Failure } from "../failure.ts";
import type { HttpResponse } from "../host.ts";

const KNOWN = ["gzip", "x-gzip", "deflate"];
/** The length of gzip's header, an empty block and the trailer. */
const SHORTEST_GZIP = 20;

/** Returns the unpacked body. A body with an unknown coding, such as `br`, stays as it is. */
export async function unpack({ status, headers, body }: HttpResponse): Promise<Uint8Array> {
  const codings = headers
    .filter(([name]) => name === "content-encoding")
    .flatMap(([, value]) => value.toLowerCase().split(/[\s,]+/))
    .filter((coding) => coding && coding !== "identity");
  if (!body.length || !codings.every((coding) => KNOWN.includes(coding))) return body;
  for (const coding of codings.reverse()) {
    try {
      body = await (coding === "deflate" ? inflate(body) : gunzip(body));
    } catch (cause) {
      const message = `cannot unpack the server's answer (${status}): it is not valid ${coding}`;
      throw new Failure("InvalidResponse", message, { cause });
    }
  }
  return body;
}

// The engine's `DecompressionStream` accepts data that is cut short. So these two functions check
// that it ends with the right length or checksum.

async function gunzip(packed: Uint8Array): Promise<Uint8Array> {
  const plain = await transform(packed, new DecompressionStream("gzip"));
  if (packed.length >= SHORTEST_GZIP && lastWord(packed) === plain.length) return plain;
  throw new Error("the length at its end is wrong");
}

async function inflate(packed: Uint8Array): Promise<Uint8Array> {
  const plain = await transform(packed, new DecompressionStream("deflate"));
  // Packing it again gives the checksum much faster than interpreted code could.
  const repacked = await transform(plain, new CompressionStream("deflate"));
  if (lastWord(packed) === lastWord(repacked)) return plain;
  throw new Error("the checksum at its end is wrong");
}

async function transform(bytes: Uint8Array, step: CompressionStream): Promise<Uint8Array> {
  const stream = new Blob([bytes]).stream().pipeThrough(step);
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Returns the last four bytes, as a little-endian number. */
function lastWord(bytes: Uint8Array): number {
  return new DataView(Uint8Array.from(bytes.subarray(-4)).buffer).getUint32(0, true);
}
