// The example plugin, but the process dies whenever it is about to send the word "poison".
import postbox from "../../examples/postbox-plugin.js";

export default {
  ...postbox,
  connect: (...args) => ({
    ...postbox.connect(...args),
    async prepare({ text }) {
      if (text === "poison") process.kill(process.pid, "SIGKILL");
      return { outcome: "ready" };
    },
  }),
};
