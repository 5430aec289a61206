// A `fetch` for an SDK's `fetch` option, which appends each model call to a request log.
// It keeps no header, hands streams on as they arrive, and never breaks a call.
import { appendFileSync } from "node:fs";

const MODEL_CALL = /\/(messages|chat\/completions|responses)$/;

export function recordingFetch(file: string, session?: () => string | undefined): typeof fetch {
  return async (input, init) => {
    const timestamp = new Date();
    const response = await fetch(input, init);
    const sent = init?.body;
    if (!response.ok || !response.body || typeof sent !== "string") return response;
    // A URL's query may hold a key.
    const url = response.url.split("?")[0];
    if (!MODEL_CALL.test(url)) return response;

    const reader = response.body.getReader();
    const chunks: Uint8Array[] = [];
    let name: string | undefined, first_token: Date | undefined, isLogged = false;
    harmless(() => (name = session?.()));
    const log = () => {
      if (isLogged) return;
      isLogged = true;
      harmless(() => {
        const text = Buffer.concat(chunks).toString();
        const call = { timestamp, first_token, end: new Date(), session: name, url };
        const line = JSON.stringify({ ...call, request: JSON.parse(sent), response: text });
        appendFileSync(file, line + "\n", { mode: 0o600 });
      });
    };
    // An aborted call was billed all the same.
    reader.closed.catch(log);

    const body = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const { done, value } = await reader.read();
        if (done) {
          log();
          return controller.close();
        }
        first_token ??= new Date();
        chunks.push(value);
        controller.enqueue(value);
      },
      cancel(reason) {
        log();
        return reader.cancel(reason);
      },
    });
    return Object.defineProperty(new Response(body, response), "url", { value: response.url });
  };
}

function harmless(step: () => void): void {
  try {
    step();
  } catch (error) {
    console.warn(`cachereplay: could not record a call: ${error}`);
  }
}
