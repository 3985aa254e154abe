// Plays OpenCode's documented plugin protocol. Each line of input is one call of a hook, and each line of output is
// what that hook left in its output, or a prompt that the plugin has made.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const print = (message) => console.log(JSON.stringify(message));
const client = {
  session: {
    get: async ({ path }) => ({ data: { id: path.id, parentID: path.id.split("/").slice(0, -1).join("/") || undefined } }),
    promptAsync: async ({ path, body }) => print({ prompted: path.id, parts: body.parts }),
  },
};

async function main() {
  const plugin = await import(pathToFileURL(process.argv[2]).href);
  const [start] = Object.values(plugin);
  const hooks = await start({ client, directory: process.cwd() });
  for await (const line of createInterface({ input: process.stdin })) {
    const { hook, input, output } = JSON.parse(line);
    print(await hooks[hook](input, output).then(() => ({ output }), (error) => ({ output: { thrown: error.message } })));
  }
}

main();
