/** Runs all tests in one process, because each process has to load the compiler. */

import "./api.test.ts";
import "./bundle.test.ts";
import "./controller.test.ts";
import "./http.test.ts";
import "./json.test.ts";
import "./owners.test.ts";
import "./ownership.test.ts";
import "./provider.test.ts";
import "./schema.test.ts";
import "./settings.test.ts";
import "./sharing.test.ts";
