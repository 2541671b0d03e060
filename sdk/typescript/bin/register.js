// For `node --import capwasm-sdk/register`: runs TypeScript, and gives `schemaOf` its schemas.

import { register } from "node:module";
import { register as registerTsx } from "tsx/esm/api";

registerTsx();
register("../build/loader.ts", import.meta.url);
process.setSourceMapsEnabled(true);
