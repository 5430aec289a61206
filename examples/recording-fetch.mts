// A `fetch` for an SDK's `fetch` option, which appends each model call to a request log.
// It keeps no header, hands streams on as they arrive, and never breaks a call.
import { appendFileSync } from "node:fs";

const MODEL_CALL = /\/(messages|chat\/completions|responses)$/;
// The events that bring a stream's last usage.
const ENDING = /"type": ?"(message_delta|response\.(completed|incomplete|failed))"|"completion_tokens":|\ndata: ?\[DONE\]/;
// A long part of a path may be a key, unless the part before it says that it is a name.
const KEY_IN_PATH = /(?<!\/(?:models?|deployments|projects|locations))\/(?=[^/]*[0-9A-Z])[^/]{20,}/g;
const SECRETS = ["api_key", "authorization", "authorization_token", "authentication", "headers", "extra_headers"];

export function recordingFetch(file: string, session?: () => string | undefined): typeof fetch {
  return async (input, init) => {
    const timestamp = new Date();
    const sent = init?.body;
    const address = (input instanceof Request ? input.url : String(input)).split(/[?#]/)[0];
    if (typeof sent !== "string" || !MODEL_CALL.test(address)) return fetch(input, init);
    const response = await fetch(input, init).catch((error) => {
      console.warn("cachereplay: a call got no response, so it is not in the log, though it may have been billed");
      throw error;
    });
    if (!response.ok || !response.body) return response;

    const reader = response.body.getReader();
    const chunks: Uint8Array[] = [];
    let name: string | undefined, first_token: Date | undefined, isLogged = false;
    harmless(() => (name = session?.()));
    const log = (isReadToEnd: boolean) => {
      if (isLogged) return;
      isLogged = true;
      harmless(() => {
        const text = Buffer.concat(chunks).toString();
        const { origin, pathname } = new URL(response.url || address);
        const url = origin + pathname.replace(KEY_IN_PATH, "/-");
        const call = { timestamp, first_token, end: new Date(), session: name, url };
        const line = JSON.stringify({ ...call, request: withoutSecrets(sent), response: text });
        appendFileSync(file, line + "\n", { mode: 0o600 });
        const isStream = response.headers.get("content-type")?.includes("event-stream");
        if (isStream ? ENDING.test(text) : isReadToEnd) return;
        console.warn("cachereplay: a response was cut off before its last usage, so the log's bill for the call is too low");
      });
    };
    // An aborted call was billed all the same.
    reader.closed.catch(() => log(false));

    // It reads ahead without limit, so that a response which nobody reads is logged too.
    const body = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const { done, value } = await reader.read();
        if (done) {
          log(true);
          return controller.close();
        }
        first_token ??= new Date();
        chunks.push(value);
        controller.enqueue(value);
      },
      cancel(reason) {
        log(false);
        return reader.cancel(reason);
      },
    }, { highWaterMark: Infinity });
    return Object.defineProperty(new Response(body, response), "url", { value: response.url });
  };
}

// A body can carry credentials for a gateway, an MCP server or a search index.
function withoutSecrets(json: string): unknown {
  const body = JSON.parse(json);
  const sources = [body.data_sources].flat().flatMap((source) => [source, source?.parameters]);
  for (const holder of [body, body.mcp_servers, body.tools, sources].flat()) {
    for (const key of SECRETS) delete holder?.[key];
  }
  return body;
}

function harmless(step: () => void): void {
  try {
    step();
  } catch (error) {
    console.warn(`cachereplay: could not record a call: ${error}`);
  }
}
