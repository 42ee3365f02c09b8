/** The commands that need more than the admin API. */
export { connect } from "./connect.js";
export { doctor } from "./doctor.js";
export { init } from "./init.js";
export { printManifests } from "./manifests.js";
export { serve } from "./serve.js";
export { backup, migrate, restore } from "./storage.js";
