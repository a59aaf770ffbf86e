// Carries messages, one at a time, to a Python that runs in this browser.

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const broken = new Promise((resolve) => {
  worker.onerror = () => resolve({ crash: "its files did not load" });
});

export async function ask(message) {
  const answered = new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
  worker.postMessage(JSON.stringify(message));
  const { reply, crash } = await Promise.race([answered, broken]);
  if (crash) throw new Error(`Python could not run in this browser: ${crash}`);
  return JSON.parse(reply);
}
