// The official TypeScript client: makes one call through the server that it is given, and prints the result.
const [version, call, command, ...args] = process.argv.slice(2);
const isOld = version === "1";
const { Client } = require(isOld ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = require(isOld ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

(async () => {
  const client = new Client({ name: "test", version: "1" }, isOld ? {} : { versionNegotiation: { mode: "auto" } });
  await client.connect(new StdioClientTransport({ command, args }));
  await client.listTools();
  console.log(JSON.stringify(await client.callTool(JSON.parse(call))));
  await client.close();
})();
