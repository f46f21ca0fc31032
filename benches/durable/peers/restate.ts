// The service that Restate runs: a number of trivial steps, one after another.
// usage: node restate.js PORT

import { createServer } from "node:http2";
import * as restate from "@restatedev/restate-sdk";

const steps = restate.service({
  name: "steps",
  handlers: {
    run: async (context: restate.Context, count: number): Promise<number> => {
      for (let index = 0; index < count; index++) {
        await context.run(`${index}`, () => index);
      }
      return count;
    },
  },
});

const handler = restate.createEndpointHandler({ services: [steps] });
createServer(handler).listen(Number(process.argv[2]), "127.0.0.1");
