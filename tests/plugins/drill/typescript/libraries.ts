/** The actions that only the TypeScript drill has, for `libraries_typescript.rs`. */

import { pass } from "capwasm-sdk";

import type { Action } from "./plugin.ts";

export const libraries: Record<string, Action> = {
  /** Posts a request that is built and cloned first, as libraries do. The text is `MODE URL`. */
  async post(text) {
    const [redirect, url] = text.split(" ") as [Request["redirect"], string];
    const headers = { authorization: "Bearer open-sesame", "x-drill": "sent" };
    const request = new Request(url, { method: "POST", headers, body: "sent", redirect });
    const response = await fetch(request.clone());
    const { status, redirected } = response;
    return [String(status), response.url, String(redirected), await response.text()];
  },

  /** Makes the SDK throw an error that is no `Failure`. */
  misuse() {
    pass.requeueAfter(NaN);
    return [];
  },
};
