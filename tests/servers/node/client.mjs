// A client that is not ours: the TypeScript SDK lists a server's tools, makes the given calls and prints it all as JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const { server, calls, headers, sampling } = JSON.parse(process.argv[2]);
const client = new Client({ name: "typescript", version: "1" }, { capabilities: sampling ? { sampling: {} } : {} });
if (sampling) {
  const reply = { role: "assistant", model: "scripted", content: { type: "text", text: sampling } };
  client.setRequestHandler(CreateMessageRequestSchema, async () => reply);
}
await client.connect(
  Array.isArray(server)
    ? new StdioClientTransport({ command: server[0], args: server.slice(1), env: process.env })
    : new StreamableHTTPClientTransport(new URL(server), { requestInit: { headers } }),
);
const { tools } = await client.listTools();
const results = [];
const progress = [];
for (const [name, args] of calls) {
  // "$plan" stands for the id that an earlier call returned.
  const plan = results.find((result) => result.structuredContent?.plan_id)?.structuredContent.plan_id;
  const filled = JSON.parse(JSON.stringify(args).replaceAll("$plan", plan));
  results.push(await client.callTool({ name, arguments: filled }, undefined, { onprogress: (p) => progress.push(p) }));
}
await client.close();
console.log(JSON.stringify({ tools, results, progress }));
