/** Runs all tests in one process, because each process has to load the compiler. */

import "./addresses.test.ts";
import "./api.test.ts";
import "./bundle.test.ts";
import "./controller.test.ts";
import "./http.test.ts";
import "./json.test.ts";
import "./nodes.test.ts";
import "./operation.test.ts";
import "./owners.test.ts";
import "./ownership.test.ts";
import "./provider.test.ts";
import "./redirects.test.ts";
import "./schema.test.ts";
import "./settings.test.ts";
import "./shared.test.ts";
import "./sharing.test.ts";
import "./state.test.ts";
