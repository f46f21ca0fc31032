// Runs DBOS workflows of trivial steps in this process, and prints the steps a second.
// usage: node dbos.js DATABASE_URL STEPS AT_ONCE SECONDS

import { DBOS } from "@dbos-inc/dbos-sdk";

const [url, ...numbers] = process.argv.slice(2);
const [steps, atOnce, seconds] = numbers.map(Number);

const workflow = DBOS.registerWorkflow(
  async (count: number): Promise<number> => {
    for (let index = 0; index < count; index++) {
      await DBOS.runStep(async () => index, { name: `${index}` });
    }
    return count;
  },
  { name: "steps" },
);

async function stepsPerSecond(duration: number): Promise<number> {
  const began = performance.now();
  let done = 0;
  const caller = async (): Promise<void> => {
    while (performance.now() - began < duration * 1000) {
      const count = await workflow(steps);
      done += count;
    }
  };
  await Promise.all(Array.from({ length: atOnce }, caller));
  return done / ((performance.now() - began) / 1000);
}

DBOS.setConfig({ name: "bench", systemDatabaseUrl: url, logLevel: "error" });
await DBOS.launch();
await stepsPerSecond(1);
console.log(await stepsPerSecond(seconds));
await DBOS.shutdown();
