/** The commands that open the store, or a provider, themselves. */
export { doctor } from "./doctor.js";
export { init } from "./init.js";
export { backup, migrate, restore } from "./storage.js";
