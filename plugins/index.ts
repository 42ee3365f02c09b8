import type { ProviderPlugin } from "../src/provider/index.js";
import bluebubbles from "./bluebubbles/index.js";
import imsg from "./imsg/index.js";
import photon from "./photon/index.js";

export const builtInPlugins: ProviderPlugin[] = [bluebubbles, photon, imsg];
