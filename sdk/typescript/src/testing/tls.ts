/** Refuses the combinations of TLS options that the real host refuses. */

import { hostFailure } from "../failure.ts";
import type { HttpRequest } from "../host.ts";

export function checkTlsOptions({ url, tls }: HttpRequest): void {
  const needsTls = [tls.clientCertificate, tls.serverName, tls.pinnedCertificate].some(Boolean);
  if (needsTls && !url.startsWith("https:")) {
    throw hostFailure(
      "invalid",
      "a client certificate, a server name or a pinned certificate needs an https URL",
    );
  }
  if (tls.pinnedCertificate && (tls.trustedCa || tls.skipTlsVerification)) {
    throw hostFailure(
      "invalid",
      "a request with a pinned certificate cannot also trust a CA or skip verification",
    );
  }
}
