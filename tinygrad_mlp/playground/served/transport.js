// Carries messages to the Python that serves this page.

const tab = crypto.randomUUID();

export async function ask(message) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`ask/${tab}`, { method: "POST", headers, body: JSON.stringify(message) }).catch(() => {
    throw new Error("The server does not answer. Run tinygrad-mlp playground again.");
  });
  return response.ok ? response.json() : { error: `The server refused that: ${response.statusText}.` };
}
