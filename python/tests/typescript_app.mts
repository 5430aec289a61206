// Calls the stand-in server through the real TypeScript SDKs, and the wrapper that the docs give.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { recordingFetch } from "./recording-fetch.mjs";

const [url, file, scenario] = process.argv.slice(2);
const options = { apiKey: "sk-dummy-key", fetch: recordingFetch(file, () => "chat-1") };
const claude = new Anthropic({ ...options, baseURL: url, defaultQuery: { key: "dummy-key" } });
const gpt = new OpenAI({ ...options, baseURL: `${url}/v1` });
const messages = [{ role: "user" as const, content: "Where is my refund?" }];
const call = { model: "claude-sonnet-4-6", max_tokens: 100, messages };
const reply = "Refunds take five days.";

async function count(stream: AsyncIterable<unknown>): Promise<number> {
  let events = 0;
  for await (const _ of stream) events += 1;
  return events;
}

if (scenario === "hang-up") {
  for await (const _ of await claude.messages.create({ ...call, stream: true })) break;
} else if (scenario === "timeout") {
  await assert.rejects(claude.messages.create(call, { timeout: 100, maxRetries: 0 }), /timed out/);
} else if (scenario === "unread") {
  const mcp_servers = [{ type: "url" as const, name: "desk", url: new URL(url).origin, authorization_token: "dummy-token" }];
  await claude.beta.messages.create({ ...call, mcp_servers, stream: true });
} else {
  await claude.models.list();
  await claude.messages.countTokens({ model: call.model, messages });
  assert.deepEqual((await claude.messages.create(call)).content, [{ type: "text", text: reply }]);
  assert.equal(await claude.messages.stream(call).finalText(), reply);
  const model = "gpt-4o";
  assert.equal(await count(await gpt.chat.completions.create({ model, messages, stream: true })), 2);
  assert.equal(await count(await gpt.responses.create({ model, input: messages, stream: true })), 2);
  assert.equal((await gpt.responses.create({ model, input: messages })).output_text, reply);
  assert.equal((await gpt.chat.completions.create({ model, messages })).choices.length, 1);
  // The last call must be in the log by the time that its answer is here.
  process.exit();
}
