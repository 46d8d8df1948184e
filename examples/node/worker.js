// A worker built from the proto alone, for Node.js 26. With a file from `asktell invite`:
//   npm install && node worker.js worker.json
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const protoPath = `${import.meta.dirname}/../../proto/asktell/v1/asktell.proto`;
const packageDefinition = loader.loadSync(protoPath, { longs: Number, arrays: true, oneofs: true });
const { AskTell } = grpc.loadPackageDefinition(packageDefinition).asktell.v1;

const { target, token, certificate, server_name } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const client = new AskTell(
  target.replace("grpcs://", "").split(",")[0],
  grpc.credentials.createSsl(certificate ? Buffer.from(certificate) : null),
  server_name ? { "grpc.ssl_target_name_override": server_name } : {},
);
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${token}`);

// requestId is the idempotency key: a retried call takes effect once.
async function callRpc(method, fields) {
  const request = { study: "node", requestId: randomUUID(), ...fields };
  for (;;) {
    try {
      return await promisify(client[method]).call(client, request, metadata);
    } catch (error) {
      if (error.code !== grpc.status.UNAVAILABLE) throw error;
      console.error(`${error.details}; retrying`);
      await sleep(1000);
    }
  }
}

// A Param's `value` names the field that is set.
const decodeParams = (params) => Object.fromEntries(params.map((param) => [param.name, param[param.value] ?? null]));

// Your experiment goes here.
const evaluate = async ({ temperature, solvent }) => 90 - (temperature - 95) ** 2 / 20 - (solvent === "DMF" ? 0 : 8);

await callRpc("OpenStudy", {
  definition: {
    space: [
      { name: "temperature", type: "float", low: 60, high: 120 },
      { name: "solvent", type: "choice", values: [{ text: "DMF" }, { text: "toluene" }] },
    ],
    maximize: ["yield"],
    budget: 12,
  },
});

for (;;) {
  const { trials, wait } = await callRpc("Ask", { leased: true });
  if (!trials.length && !wait) break;
  if (!trials.length) await sleep(1000);
  for (const { uid, handout, lease, params } of trials) {
    // If this process dies, the renewals stop and another worker gets the point.
    const renewLease = () => callRpc("Renew", { trialUids: [uid] }).catch(console.error);
    using heartbeat = setInterval(renewLease, (lease * 1000) / 3);
    const value = await evaluate(decodeParams(params));
    await callRpc("Tell", { trialUid: uid, handout, value });
  }
}

const { trial } = await callRpc("Best");
console.log(JSON.stringify({ params: decodeParams(trial.params), value: trial.value }));
client.close();
