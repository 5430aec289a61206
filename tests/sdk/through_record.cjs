// Six calls with the vendors' TypeScript SDKs, which know nothing of the recorder. Each prints its reply.

const { Anthropic } = require("@anthropic-ai/sdk");
const { OpenAI } = require("openai");

const messages = [{ role: "user", content: "Say hello. ".repeat(50) }];

async function joined(stream, textOf) {
  let text = "";
  for await (const event of await stream) text += textOf(event) ?? "";
  return text;
}

async function main() {
  const claude = new Anthropic({ maxRetries: 0 });
  const request = { model: "claude-sonnet-4-6", max_tokens: 64, messages };
  console.log((await claude.messages.create(request)).content[0].text);
  console.log(await claude.messages.stream(request).finalText());

  const gpt = new OpenAI({ maxRetries: 0 });
  const model = "gpt-4.1";
  console.log((await gpt.chat.completions.create({ model, messages })).choices[0].message.content);
  const chunks = gpt.chat.completions.create({ model, messages, stream: true, stream_options: { include_usage: true } });
  console.log(await joined(chunks, (chunk) => chunk.choices[0]?.delta.content));
  console.log((await gpt.responses.create({ model, input: messages })).output_text);
  console.log(await joined(gpt.responses.create({ model, input: messages, stream: true }), (event) => event.delta));
}

main();
